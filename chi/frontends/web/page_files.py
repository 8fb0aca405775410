"""The page's files. Their paths name their version, so a browser asks for each only once."""

from __future__ import annotations

import re
from hashlib import sha256
from pathlib import Path
from posixpath import dirname, join, normpath

from starlette.requests import Request
from starlette.responses import Response

from chi.frontends.web.replies import no_route

_FOLDER = Path(__file__).with_name("page")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class PageFiles:
    """The files are read once, so that an upgrade can't change a running server's page."""

    def __init__(self) -> None:
        paths = sorted(path for path in _FOLDER.rglob("*") if path.suffix in _TYPES)
        self._files = {str(path.relative_to(_FOLDER)): path.read_bytes() for path in paths}
        html = (_FOLDER / "index.html").read_text()
        self._version = sha256(b"".join([html.encode(), *self._files.values()])).hexdigest()[:12]
        # Without preloading, each level of imports would cost a round trip.
        modules = self._imported_by("main.js")
        preloads = "".join(f'<link rel="modulepreload" href="page/{name}">' for name in modules)
        html = html.replace("</head>", f"{preloads}</head>")
        self._index = html.replace('"page/', f'"page/{self._version}/').encode()

    def _imported_by(self, first: str) -> list[str]:
        """The module, and all that must be loaded before it can run."""
        names = [first]
        for name in names:
            for path in re.findall(
                r'(?m)^(?:import|\}).* from "(.+)";', self._files[name].decode()
            ):
                if (imported := normpath(join(dirname(name), path))) not in names:
                    names.append(imported)
        return names

    async def index(self, request: Request) -> Response:
        return self._reply(request, self._index, "text/html", "no-cache")

    async def file(self, request: Request) -> Response:
        asked = request.path_params["name"]
        name = re.sub(r"^[0-9a-f]{12}/", "", asked)
        if name not in self._files:
            return await no_route(request)
        life = "max-age=31536000, immutable" if asked.startswith(self._version) else "no-cache"
        return self._reply(request, self._files[name], _TYPES[Path(name).suffix], life)

    def _reply(self, request: Request, content: bytes, kind: str, life: str) -> Response:
        headers = {"etag": f'"{self._version}"', "cache-control": life}
        if headers["etag"] in request.headers.get("if-none-match", ""):
            return Response(None, 304, headers)
        return Response(content, 200, headers, kind)
