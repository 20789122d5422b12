"""The programs that read Stanch's exports: Go's pprof, and the DevTools inside Chromium."""

import json
from contextlib import contextmanager
from functools import cache

from browser import Tab, chromium
from environments import create
from harness import TESTS, wait_until

# Later releases of Go ship no pprof binary, and take a minute to build one.
GO = "go-nocgo=1.23.12"


@cache
def pprof_program():
    prefix = create("go", [GO]).parents[1]
    (program,) = prefix.glob("go/pkg/tool/*/pprof")
    return program


def pprof(stanch, *arguments):
    result = stanch.execute(pprof_program(), *arguments)
    complaints = [line for line in result.err.splitlines() if not line.startswith("tagfocus:Interpreted")]
    assert (result.status, complaints) == (0, []), result.err
    return result.out


def pprof_top(stanch, *arguments):
    """The rows of `pprof -top`, largest first: each one's name, with its own value and that with its callees."""
    lines = pprof(stanch, "-top", "-unit=B", "-nodefraction=0", *arguments).partition("cum%\n")[2].splitlines()
    rows = [line.split(None, 5) for line in lines]
    return {row[5]: (int(row[0].rstrip("B")), int(row[3].rstrip("B"))) for row in rows}


class DevTools(Tab):
    """A DevTools window. devtools.js has its side."""

    def __init__(self, browser):
        super().__init__(browser)
        self.create("devtools://devtools/bundled/devtools_app.html")
        wait_until(lambda: self.evaluate("location.protocol") == "devtools:")
        self.evaluate((TESTS / "support/devtools.js").read_text())

    def __call__(self, function, *arguments):
        return self.evaluate(f"{function}(...{json.dumps(arguments)})")

    def load(self, path):
        assert self("load", path.read_text(encoding="utf-8")) == []


@contextmanager
def devtools(stanch):
    with chromium(stanch) as browser:
        yield DevTools(browser)
