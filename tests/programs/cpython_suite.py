"""Runs one of CPython's own regression tests, or some cases of it, and writes how each case ended.

It asks for a snapshot as each case begins, and in between at audited calls such as those that open, map and fork. With
no Stanch, the signal that asks is ignored."""

import contextlib
import ctypes
import fcntl
import glob
import json
import os
import signal
import sys
import threading
import time
import unittest

REQUEST_VALUE = 0x57A9C4
SECONDS_BETWEEN = 0.1


class Snapshots:
    """It binds what it needs, since the tests replace much of os and time."""

    def __init__(self):
        self.send = ctypes.PyDLL(None).pthread_sigqueue
        self.send.argtypes = [ctypes.c_ulong, ctypes.c_int, ctypes.c_void_p]
        self.thread, self.now, self.process, self.stat = threading.get_ident, time.monotonic, os.getpid, os.stat
        self.own_process = self.process()
        self.due = 0
        self.finished = set()
        self.ask()
        pattern = f"{os.environ.get('STANCH_RECORD', '.')}/*-{self.own_process}-*.timeline"
        self.graphs = [path.replace(".timeline", ".requested") for path in glob.glob(pattern)]

    def ask(self):
        self.due = self.now() + SECONDS_BETWEEN
        self.send(self.thread(), signal.SIGURG, REQUEST_VALUE)

    def count(self):
        for path in self.graphs:
            with contextlib.suppress(OSError):
                self.finished.add(self.stat(path).st_mtime_ns)

    def finish(self):
        """A new request ends the snapshot before it, so among quick cases few are finished."""
        self.due = float("inf")
        for path in self.graphs:
            for unfinished in glob.glob(path.replace(".requested", ".*.unfinished")):
                with contextlib.suppress(FileNotFoundError), open(unfinished) as file:
                    fcntl.flock(file, fcntl.LOCK_SH)
        self.count()

    def audit(self, event, arguments):
        if self.now() > self.due and self.process() == self.own_process:
            self.count()
            self.ask()


def module_of(name):
    """Some installations lack the packages that run multiprocessing's tests under each start method."""
    _, is_multiprocessing, method = name.partition("multiprocessing_")
    if not is_multiprocessing:
        return f"test.{name}"
    with open(f"{name}.py", "w") as file:
        file.write("from test._test_multiprocessing import install_tests_in_module_dict as install\n")
        file.write(f"install(globals(), {method!r})\n")
    sys.path.append(os.getcwd())
    return name


def main(output, name, *cases):
    from test import support

    support.use_resources = []
    support.verbose = 0
    # One case may sleep for so long in a thread that cannot be ended.
    support.LONG_TIMEOUT = 30
    snapshots = Snapshots()

    class Result(unittest.TestResult):
        def startTest(self, test):
            snapshots.count()
            snapshots.ask()
            endings[test.id()] = "passed"
            super().startTest(test)

    def flatten(suite):
        return [case for part in suite for case in (flatten(part) if isinstance(part, unittest.TestSuite) else [part])]

    endings = {}
    result = Result()
    suite = flatten(unittest.defaultTestLoader.loadTestsFromName(module_of(name)))
    sys.addaudithook(snapshots.audit)
    unittest.TestSuite(case for case in suite if not cases or case.id() in cases).run(result)
    snapshots.finish()
    details = {}
    for ending, listed in ("skipped", result.skipped), ("failed", result.failures + result.errors):
        for case, detail in listed:
            whole = getattr(case, "test_case", case).id()
            endings[whole], details[whole] = ending, detail
    with open(output, "w") as file:
        json.dump({"endings": endings, "details": details, "snapshots": len(snapshots.finished)}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
