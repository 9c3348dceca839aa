"""Drives headless Chromium over its DevTools pipe."""
import json
import os
import select

import pytest

from harness import require_tool
from harness.support import PATIENCE


class Browser:
    def __init__(self, host, profile):
        commands, self._commands = os.pipe()
        self._answers, answers = os.pipe()
        # Chromium wants the pipe on descriptors 3 and 4. Its sandbox refuses to run as root.
        host.spawn("bash", "-c", f'exec "$@" 3<&{commands} 4>&{answers}', "bash",
                   require_tool("chromium"), "--headless", "--no-sandbox", "--disable-gpu",
                   "--disable-background-networking", "--disable-dev-shm-usage", "--no-first-run",
                   "--remote-debugging-pipe", f"--user-data-dir={profile}", "about:blank",
                   pass_fds=(commands, answers))
        os.close(commands)
        os.close(answers)
        self._unread, self._serial, self._session, self.events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=1200, height=720,
                  deviceScaleFactor=1, mobile=False)

    def close(self):
        os.close(self._commands)
        os.close(self._answers)

    def _next(self):
        while b"\0" not in self._unread:
            ready, _, _ = select.select([self._answers], [], [], 2 * PATIENCE)
            self._unread += (ready and os.read(self._answers, 1 << 20)
                             or pytest.fail("Chromium has ended, or says nothing"))
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self._serial += 1
        command = {"id": self._serial, "method": method, "params": params, **self._session}
        os.write(self._commands, json.dumps(command).encode() + b"\0")
        while (message := self._next()).get("id") != self._serial:
            pass
        assert "error" not in message, message
        return message["result"]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not (self.seen("Page.loadEventFired") and self.value("location.protocol") == "file:"
                   and self.value("document.readyState") == "complete"):
            self._next()

    def value(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                           awaitPromise=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll('{selector}')].map(n => n.textContent)")

    def follow(self, link):
        """Clicks the link that the JavaScript expression gives, and waits for the page to react."""
        self.value(f"new Promise(done => {{ onhashchange = () => done(); {link}.click(); }})")

    def place(self, selector, dx=0):
        """The middle of an element, on the screen."""
        box = self.value(f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")
        return {"x": box["x"] + box["width"] / 2 + dx, "y": box["y"] + box["height"] / 2}

    def drag(self, start, end):
        for kind, place in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def click(self, place):
        self.drag(place, place)

    def _until(self, event, act):
        self.value(f"window.done = new Promise(go => addEventListener('{event}', () => go())); 0")
        act()
        self.value("window.done")

    def click_link(self, place):
        self._until("hashchange", lambda: self.click(place))

    def scroll(self, place, distance):
        self._until("wheel", lambda: self.call("Input.dispatchMouseEvent", type="mouseWheel",
                                               deltaX=0, deltaY=distance, **place))

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def complaints(self):
        return self.seen("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")

    def requests(self):
        urls = [sent["request"]["url"] for sent in self.seen("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]
