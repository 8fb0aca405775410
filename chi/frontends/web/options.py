"""What a server is started with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class WebOptions(NamedTuple):
    cwd: str
    port: int
    # The loopback address to listen on, and the one on the LAN if there is one.
    host: str = "127.0.0.1"
    lan: str | None = None
    # Where a reverse proxy shows the page; it ends with a slash.
    public_url: str = ""
    trust_loopback: bool = False
    markdown: bool = True
    view: str = "stage"
    annotate_presets: Sequence[str] = ()

    @property
    def url(self) -> str:
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}/"
