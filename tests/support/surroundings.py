"""What the tests of hostile surroundings share."""

import ctypes.util
import subprocess
import sysconfig

from harness import TESTS, path_of

HOSTILE = TESTS / "hostile"
# The job's own command may put an allocator on either side of Stanch's library.
ORDERS = {"behind": "$LD_PRELOAD {}", "ahead": "{} $LD_PRELOAD"}


def with_allocator(name, order):
    library = ctypes.util.find_library(name)
    assert library, "`tools/get allocators` installs it"
    return ["sh", "-c", f'LD_PRELOAD="{ORDERS[order].format(library)}" exec "$@"', "sh"]


def job(*, before="", at_step=None, leaks=True, after=""):
    """Thirty steps, output, and a status of its own. `at_step` has statements to run at some of them."""
    events = "".join(f"    if step == {step}: {statement}\n" for step, statement in (at_step or {}).items())
    return (
        f"import os, resource, shutil, sys\n{before}\nkept = []\nfor step in range(30):\n{events}"
        f"    kept.append(bytearray(1 << 20))\n    {'len(kept)' if leaks else 'kept.clear()'}\n"
        f"{after}\nprint(step, len(kept))\nsys.exit(3)\n"
    )


def build_library(folder, name, *flags):
    library = folder / f"{name}.so"
    headers = f"-I{sysconfig.get_path('include')}"
    source = HOSTILE / f"{name}.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", headers, *flags, source, "-o", library], check=True)
    return library


def run_unharmed(stanch, *command, status=3, options=()):
    """Runs the command bare and then watched, and returns the second, which must have done the same."""
    bare = stanch.execute(*command)
    assert bare.status == status, bare.err
    watched = stanch.run_command(*command, options=options)
    assert (watched.status, watched.out) == (bare.status, bare.out), watched.err
    return watched


def assert_named(result):
    assert "kept" in path_of(result.only("growth"))


def assert_lost(result, code, cause):
    assert result.verdict == "inconclusive", result.err
    assert cause in result.notes[code], result.err
    assert not {"no-python", "too-few-steps"} & set(result.notes)


def under_limit(stanch, room, *command, oom_group=0):
    """Leaves so many MiB. The cgroup is a folder of plain files, which only the job's own mount namespace has."""
    stanch.write("cgroup/memory.max", str(10000 << 20))
    stanch.write("cgroup/memory.current", str(10000 - room << 20))
    stanch.write("cgroup/memory.oom.group", str(oom_group))
    # In a namespace of users, root could not pin much.
    plain = ["unshare", "--mount"]
    namespace = plain if stanch.execute(*plain, "true").status == 0 else stanch.namespace("--mount")
    mount = ["sh", "-c", 'mount --bind cgroup /sys/fs/cgroup && exec "$@"', "sh"]
    result = stanch.run_command(*namespace, *mount, *command)
    assert result.status == 0, result.err
    return result
