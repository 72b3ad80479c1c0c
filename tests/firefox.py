"""An ordinary Firefox, driven through WebDriver BiDi with the few actions of Playwright's that the main tests use.

Playwright itself needs its own build of Firefox, or a newer one than Debian's.
"""

import itertools
import json
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from servers import eventually, running

_KEYS = {"Tab": 0x04, "Enter": 0x06, "Shift": 0x08, "Escape": 0x0C, "Space": 0x0D, "End": 0x10, "Home": 0x11}
_KEYS |= {"ArrowLeft": 0x12, "ArrowUp": 0x13, "ArrowRight": 0x14, "ArrowDown": 0x15}

_CENTRE = """selector => {
  const target = document.querySelector(selector);
  target.scrollIntoView({ block: "center", inline: "nearest" });
  const box = target.getClientRects()[0];
  return [box.left + box.width / 2, box.top + box.height / 2];
}"""

_SET = """([selector, value]) => {
  const control = document.querySelector(selector);
  control.focus();
  control.value = value;
  for (const type of ["input", "change"]) control.dispatchEvent(new Event(type));
}"""


@contextmanager
def firefox():
    client = pytest.importorskip("websockets.sync.client")
    program = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("Firefox is not installed")
    with tempfile.TemporaryDirectory() as name:
        profile, log = Path(name), Path(name, "firefox.log")
        (downloads := profile / "downloads").mkdir()
        # With no names resolved, it can reach only the loopback address that a test gives it.
        settings = {"network.dns.disabled": True, "browser.download.folderList": 2}
        settings |= {"browser.download.dir": str(downloads), "browser.download.alwaysOpenPanel": False}
        (profile / "user.js").write_text(
            "".join(f'user_pref("{key}", {json.dumps(value)});\n' for key, value in settings.items())
        )
        with running(Path(program), "--headless", "--remote-debugging-port=0", "--profile", profile, log=log):
            url = eventually(lambda: re.search(r"listening on (ws://\S+)\n", log.read_text()), 60, 0.1)[1]
            with client.connect(f"{url}/session", proxy=None, max_size=None, ping_interval=None) as socket:
                yield Firefox(socket, downloads)


class Firefox:
    def __init__(self, socket, downloads):
        self._socket, self._numbers, self.downloads, self.pages = socket, itertools.count(), downloads, {}
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"])

    def send(self, method, **params):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(120))).get("id") != number:
            event = message["params"]
            if page := self.pages.get(event.get("context") or event["source"].get("context")):
                page.note(event)
        assert message["type"] == "success", message
        return message["result"]


class FirefoxPage:
    def __init__(self, browser, size, density, script, faults, requests):
        self._browser, self._faults, self._requests = browser, faults, requests
        self._context = browser.send("browsingContext.create", type="window")["context"]
        browser.pages[self._context] = self
        self._send("browsingContext.setViewport", viewport=size, devicePixelRatio=density)
        browser.send("script.addPreloadScript", functionDeclaration=f"() => {{{script}}}", contexts=[self._context])
        self.keyboard = SimpleNamespace(press=self._press, type=lambda text: [self._press(key) for key in text])
        self.mouse = SimpleNamespace(
            move=lambda x, y: self._act("pointer", {"type": "pointerMove", "x": x, "y": y}),
            down=lambda: self._act("pointer", {"type": "pointerDown", "button": 0}),
            up=lambda: self._act("pointer", {"type": "pointerUp", "button": 0}),
        )

    def note(self, event):
        if "request" not in event:
            self._faults += [event["text"]] if event["level"] == "error" else []
        elif not event["request"]["url"].startswith(("data:", "blob:")):
            self._requests.append(event["request"]["url"])

    def close(self):
        self._send("browsingContext.close")

    def goto(self, url):
        self._send("browsingContext.navigate", url=url, wait="complete")

    def go_back(self):
        self.evaluate("() => new Promise((done) => { onpopstate = () => done(); history.back(); })")

    def evaluate(self, function, argument=None):
        call = f"(async () => JSON.stringify(await ({function})({json.dumps(argument)}) ?? null))()"
        answer = self._browser.send(
            "script.evaluate", expression=call, target={"context": self._context}, awaitPromise=True
        )
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def click(self, selector):
        self.mouse.move(*self.evaluate(_CENTRE, selector))
        self.mouse.down()
        self.mouse.up()

    def focus(self, selector):
        self.evaluate("selector => document.querySelector(selector).focus()", selector)

    def fill(self, selector, value):
        self.evaluate(_SET, [selector, value])

    select_option = fill

    def download(self, selector):
        self.click(selector)
        folder = self._browser.downloads
        (saved,) = eventually(
            lambda: not [*folder.glob("*.part")] and [each for each in folder.iterdir() if each.stat().st_size], 60, 0.1
        )
        content = saved.read_bytes()
        saved.unlink()
        return saved.name, content

    def _press(self, chord):
        keys = [chr(0xE000 + _KEYS[key]) if key in _KEYS else key for key in re.split(r"(?<=\w)\+", chord)]
        downs = [{"type": "keyDown", "value": key} for key in keys]
        self._act("key", *downs, *({"type": "keyUp", "value": key} for key in reversed(keys)))

    def _act(self, device, *actions):
        self._send("input.performActions", actions=[{"type": device, "id": device, "actions": actions}])

    def _send(self, method, **params):
        return self._browser.send(method, context=self._context, **params)
