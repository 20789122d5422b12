"""The programs that read Stanch's exports: Go's pprof, and the DevTools inside Chromium."""

import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache

from environments import create
from harness import PATIENCE, PROJECT, TESTS, wait_until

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


class DevTools:
    """A DevTools window, driven through the browser's debugging pipe. tests/devtools.js has its side."""

    def __init__(self, browser):
        self.browser = browser
        self.received = b""
        self.calls = 0
        self.session = {}
        page = self.send("Target.createTarget", url="devtools://devtools/bundled/devtools_app.html")
        self.session = self.send("Target.attachToTarget", flatten=True, **page)
        wait_until(lambda: self.evaluate("location.protocol") == "devtools:")
        self.evaluate((TESTS / "devtools.js").read_text())

    def receive(self):
        while b"\0" not in self.received:
            assert select.select([self.browser.stdout], [], [], PATIENCE)[0], "Chromium does not answer"
            chunk = os.read(self.browser.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium has ended"
            self.received += chunk
        message, _, self.received = self.received.partition(b"\0")
        return json.loads(message)

    def send(self, method, **parameters):
        self.calls += 1
        self.browser.stdin.write(json.dumps({"id": self.calls, "method": method, "params": parameters, **self.session}))
        self.browser.stdin.write("\0")
        self.browser.stdin.flush()
        while (answer := self.receive()).get("id") != self.calls:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def evaluate(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def __call__(self, function, *arguments):
        return self.evaluate(f"{function}(...{json.dumps(arguments)})")

    def load(self, path):
        assert self("load", path.read_text(encoding="utf-8")) == []


@contextmanager
def devtools(stanch):
    subprocess.run([PROJECT / "tools" / "get-chromium"], check=True)
    browser = [shutil.which("chromium") or "chromium-browser", "--headless", "--remote-debugging-pipe"]
    offline = ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
    # Its sandbox does not start as root. The pipe is descriptors 3 and 4.
    words = [*browser, *offline, "--no-sandbox", "--disable-gpu", f"--user-data-dir={stanch.folder / 'chromium'}"]
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >chromium.log 2>&1', "sh"]
    with stanch.spawn(*shell, *words, stdin=subprocess.PIPE) as process:
        yield DevTools(process)
