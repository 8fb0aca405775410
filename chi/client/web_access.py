"""The web page's token, its single-use links, and the address of its server."""

from __future__ import annotations

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from chi.core import paths
from chi.core.errors import ChiError, missing_extra
from chi.core.files import is_locked, locked, make_dir, read_json_object, to_json, write_atomic
from chi.core.version import VERSION
from chi.sessions.sidecar import names_in

_CODE_SECONDS = 24 * 3600
_START_SECONDS = 20


def require_extra() -> None:
    if not all(
        map(find_spec, ("starlette", "uvicorn", "websockets", "ifaddr", "segno", "linkify_it"))
    ):
        raise missing_extra("web", "the web page")


def token(*, renew: bool = False) -> str:
    """Return the token. It is read each time, so that a renewed one takes effect at once."""
    path = paths.web_token_file()
    if not renew and (known := _stored(path)):
        return known
    with locked(make_dir(path.parent)):
        if renew or not _stored(path):
            write_atomic(path, secrets.token_urlsafe(32) + "\n")
            _drop_codes(older_than=0)
    return _stored(path)


def _stored(path: Path) -> str:
    with suppress(FileNotFoundError):
        return path.read_text("utf-8-sig", "replace").strip()
    return ""


def _codes_dir() -> Path:
    return paths.state_dir() / "web" / "codes"


def _code_file(code: str) -> Path:
    return _codes_dir() / sha256(code.encode(errors="replace")).hexdigest()


def _drop_codes(older_than: float) -> None:
    for path in (_codes_dir() / name for name in names_in(_codes_dir())):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime >= older_than:
                path.unlink()


def new_code() -> str:
    token()
    _drop_codes(_CODE_SECONDS)
    code = secrets.token_urlsafe(18)
    write_atomic(_code_file(code), b"", sync=False)
    return code


def redeem(code: str) -> bool:
    """Use up a code. Only one caller can remove its file, so this is True only once."""
    _drop_codes(_CODE_SECONDS)
    try:
        _code_file(code).unlink()
    except OSError:
        return False
    return True


def link(url: str, *, folder: str | None = None, route: str = "/") -> str:
    """Return a login link. The code is in the fragment, which no server or proxy sees."""
    query = f"?{urlencode({'dir': folder}, safe='/')}" if folder else ""
    return f"{url}{query}#{route}?code={new_code()}"


def servers_dir() -> Path:
    """Return the folder in which each running server locks a file that holds its address."""
    return paths.state_dir() / "web" / "servers"


@contextmanager
def serving(url: str, port: int, lan: str | None) -> Iterator[None]:
    """Make this process known as a running server, until the block ends."""
    with locked(mark := servers_dir() / str(port)):
        mark.write_text(to_json({"url": url, "lan": lan, "pid": os.getpid(), "version": VERSION}))
        yield


def running_servers() -> list[dict[str, Any]]:
    """Return the `url`, `lan`, `pid` and `version` of each running server."""
    files = (servers_dir() / name for name in names_in(servers_dir()))
    return list(filter(None, (read_json_object(path) for path in files if is_locked(path))))


def running_server() -> dict[str, Any] | None:
    return next(iter(running_servers()), None)


def open_page(route: str, show: Callable[[str], bool] | None = None) -> str:
    """Open the page at `route`, starting a server if needed. Return a message for the user."""
    server, started = running_server(), ""
    if server is None:
        server = _start_server()
        started = f"started chi web in the background; kill {server['pid']} stops it\n"
    url = link(server["url"], route=route)
    is_shown = (show or open_browser)(url)
    return f"{started}opened {url.partition('?')[0]}" if is_shown else f"{started}{url}"


def open_browser(url: str) -> bool:
    """Open a browser only if there is a display, or a text browser would take the terminal."""
    import webbrowser

    graphical = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    return (graphical or sys.platform == "darwin") and webbrowser.open(url)


def _start_server() -> dict[str, Any]:
    import threading

    log = paths.state_dir() / "web" / "server.log"
    write_atomic(log, b"", sync=False)
    with log.open("ab") as errors:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "chi", "web", "--no-open"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    deadline = time.monotonic() + _START_SECONDS
    while (server := running_server()) is None:
        if process.returncode is not None or time.monotonic() > deadline:
            process.kill()
            raise ChiError(log.read_text(errors="replace").strip() or "chi web did not start")
        time.sleep(0.02)
    return server
