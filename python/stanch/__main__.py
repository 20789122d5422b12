"""Hands over to the `stanch` executable, which is installed beside this file.

Every job waits for this, so it imports only what Python starts with. `signal` would bring in `enum`, and much else.
"""

import _signal as signal  # type: ignore[import-not-found]
import os
import sys


def original_environment() -> dict[bytes, bytes]:
    """The environment as it was before Python started, which may add LC_CTYPE to it."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = (entry.partition(b"=") for entry in file.read().split(b"\0"))
    except OSError:
        return dict(os.environb)
    return {name: value for name, separator, value in entries if name and separator}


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
