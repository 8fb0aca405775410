"""A real `chi web` on loopback, and Chromium to open its page."""

import json
import os
import shutil
import threading
from contextlib import contextmanager

import httpx

from chi.client import web_access
from chi.frontends.web.network import listen
from chi.frontends.web.options import WebOptions
from chi.frontends.web.server import WebServer
from tests.support.harness import eventually

# The first is the same engine without the browser around it, which costs less.
_BUILDS = ("chromium-headless-shell", "chromium", "chromium-browser")
CHROMIUM = next(filter(None, map(shutil.which, _BUILDS)), None)
DESK, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}


class Web:
    """The server runs on a thread of this process. `http` sends the token."""

    def __init__(self, cwd, **options):
        presets = {"annotate_presets": ["Explain this."]}
        self.options = WebOptions(str(cwd), 0, **presets | options)
        self.start()
        headers = {"authorization": f"Bearer {web_access.token()}"}
        self.http = httpx.Client(
            base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False
        )

    def start(self):
        listening = listen("127.0.0.1", self.options.port)
        self.options = self.options._replace(port=listening.getsockname()[1])
        self.url, self._server = self.options.url, WebServer(self.options)
        self._thread = threading.Thread(target=self._server.run, args=[[listening]], daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started)

    def stop(self):
        self._server.should_exit = True
        self._thread.join()

    def close(self):
        self.http.close()
        self.stop()

    def get(self, path, /, **query):
        response = self.http.get(f"/api/{path}", params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def post(self, path, **body):
        return self.http.post(f"/api/{path}", json=body)

    @contextmanager
    def events(self, path, **options):
        """Each frame's data, with its `id:` as `frame_id`."""

        def frames(lines):
            fields = {}
            for line in lines:
                name, _, value = line.partition(": ")
                fields[name] = value
                if name == "data":
                    assert json.loads(value)["type"] == fields["event"]
                    yield json.loads(value) | {"frame_id": fields.get("id")}

        with self.http.stream("GET", f"/api/{path}", **options) as response:
            assert response.status_code == 200
            yield frames(response.iter_lines())

    def link(self, route="/"):
        return web_access.link(self.url, route=route)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
    # It outlives any one test's HOME.
    environment = {name: value for name, value in os.environ.items() if name != "HOME"}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=quiet, env=environment)
        yield browser
        browser.close()
