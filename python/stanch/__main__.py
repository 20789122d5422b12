"""Hands over to the `stanch` executable, which is installed beside this file."""

from __future__ import annotations

import contextlib
import os
import signal
import sys


def original_environment() -> dict[bytes, bytes]:
    """The environment as it was before Python started, which may add LC_CTYPE to it."""
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as file:
        entries = (entry.partition(b"=") for entry in file.read().split(b"\0"))
        return {name: value for name, separator, value in entries if name and separator}
    return dict(os.environb)


def main() -> None:
    # Python ignores these two, and the job would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_stanch")
    environment = {**original_environment(), b"STANCH_PYTHON": os.fsencode(sys.executable)}
    try:
        os.execve(program, ["stanch", *sys.argv[1:]], environment)
    except OSError as error:
        print(f"stanch: cannot start {program}: {error.strerror}; reinstall Stanch", file=sys.stderr)
        sys.exit(125)


if __name__ == "__main__":
    main()
