"""Headless Chromium, driven through its debugging pipe."""

import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager

from harness import PATIENCE, wait_until


class Tab:
    def __init__(self, browser):
        self.browser = browser
        self.received = b""
        self.calls = 0
        self.session = {}
        self.events = []

    def create(self, url):
        page = self.send("Target.createTarget", url=url)
        self.session = self.send("Target.attachToTarget", flatten=True, **page)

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
            self.events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def evaluate(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")


class Page(Tab):
    def __init__(self, browser):
        super().__init__(browser)
        self.create("about:blank")
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.send(f"{domain}.enable")
        self.look()

    def look(self, width=1200, scheme="light"):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def open(self, path):
        self.events.clear()
        self.url = path.as_uri()
        self.send("Page.navigate", url=self.url)
        wait_until(lambda: self.evaluate("[location.href, document.readyState]") == [self.url, "complete"])

    def each(self, selector, expression="it.innerText"):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(it => {expression})")

    def click(self, selector):
        box = self.each(selector, "(it.scrollIntoView(), it.getClientRects()[0].toJSON())")[0]
        place = {"x": box["x"] + 4, "y": box["y"] + box["height"] / 2}
        for motion in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=motion, button="left", clickCount=1, **place)

    def press(self, key):
        code, text = {"Tab": (9, ""), "Enter": (13, "\r")}[key]
        self.send("Input.dispatchKeyEvent", type="keyDown", key=key, windowsVirtualKeyCode=code, text=text)
        self.send("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)

    def complaints(self):
        """What the console has shown, and each request but the page's own."""
        self.evaluate("0")
        console = ("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled")
        requests = [
            event["params"]["request"] for event in self.events if event["method"] == "Network.requestWillBeSent"
        ]
        assert self.url in [request["url"] for request in requests]
        others = [request for request in requests if request["url"] not in (self.url, "data:,")]
        return others + [event for event in self.events if event["method"] in console]


@contextmanager
def chromium(stanch):
    browser = [shutil.which("chromium") or "chromium-browser", "--headless", "--remote-debugging-pipe"]
    offline = ["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
    # Its sandbox does not start as root. The pipe is descriptors 3 and 4.
    words = [*browser, *offline, "--no-sandbox", "--disable-gpu", f"--user-data-dir={stanch.folder / 'chromium'}"]
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >chromium.log 2>&1', "sh"]
    with stanch.spawn(*shell, *words, stdin=subprocess.PIPE) as process:
        yield process
