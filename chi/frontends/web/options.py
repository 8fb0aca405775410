"""What a server is started with."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol


class Backing(Protocol):
    """What lies above `chi.client`, and so is handed in. A missing thing is a `NotThereError`."""

    def commands(self) -> list[dict[str, str]]: ...
    def sources(self, session_id: str, cwd: Path) -> list[dict[str, Any]]: ...
    def source_text(self, session_id: str, cwd: Path, name: str) -> str: ...
    def can_add_url(self, cwd: Path) -> bool: ...
    def add_url(self, session_id: str, cwd: Path, url: str, why: str) -> str: ...
    def detach(self, session_id: str, cwd: Path, name: str) -> str: ...
    def set_muted(self, session_id: str, cwd: Path, name: str, muted: bool) -> None: ...
    def stop_task(self, cwd: Path, task_id: str) -> dict[str, Any]: ...


class Options(NamedTuple):
    backing: Backing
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
