"""Firefox, driven over WebDriver BiDi. Playwright drives only a build of its own."""

import json
import shutil
import subprocess
from contextlib import contextmanager, suppress

from websockets.sync.client import connect

from tests.support.harness import eventually

FIREFOX = shutil.which("firefox-esr")
ENTER = "\ue007"
# Fewer processes, and no pages of its own to start.
_LEAN = {
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    "browser.startup.page": 0,
    "browser.startup.homepage_override.mstone": "ignore",
    "extensions.webextensions.remote": False,
    "network.process.enabled": False,
    "layout.frame_rate": 5,
    "ui.prefersReducedMotion": 1,
}


class Tab:
    def __init__(self, socket):
        self._socket = socket
        # What the page threw, or logged as an error.
        self.errors = []
        self._ask("session.new", capabilities={})
        self._ask("session.subscribe", events=["log.entryAdded"])
        self._context = self._ask("browsingContext.getTree")["contexts"][0]["context"]

    def _ask(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (reply := json.loads(self._socket.recv(120)))["type"] == "event":
            if reply["params"]["level"] == "error":
                self.errors.append(reply["params"]["text"])
        assert reply["type"] == "success", reply
        return reply["result"]

    def open(self, url):
        self._ask("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        target = {"context": self._context}
        reply = self._ask(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert reply["type"] == "success", reply
        return reply["result"].get("value")

    def text(self, selector):
        """Of the first element that matches, once there is one."""
        found = f"document.querySelector({json.dumps(selector)})"
        eventually(lambda: self.evaluate(f"Boolean({found})"), timeout=120, pause=0.2)
        return self.evaluate(f"{found}.textContent")

    def click(self, selector):
        self.text(selector)
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def type(self, text):
        keys = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        actions = [{"type": "key", "id": "keyboard", "actions": keys}]
        self._ask("input.performActions", context=self._context, actions=actions)


@contextmanager
def firefox(profile):
    profile.mkdir()
    lines = (
        f"user_pref({json.dumps(name)}, {json.dumps(value)});" for name, value in _LEAN.items()
    )
    (profile / "user.js").write_text("\n".join(lines))
    command = [FIREFOX, "--headless", "--remote-debugging-port=0", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **quiet) as process:
        try:
            port = eventually(lambda: _port(profile), timeout=120)
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None) as socket:
                yield Tab(socket)
        finally:
            process.kill()  # Its profile is thrown away, and its other processes follow it.


def _port(profile):
    with suppress(OSError, ValueError):
        return json.loads((profile / "WebDriverBiDiServer.json").read_text())["ws_port"]
    return None
