"""Writing and removing the launcher's files. Their digests are kept, to detect the user's edits."""

from __future__ import annotations

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from chi.core import paths
from chi.core.errors import ChiError
from chi.core.files import read_json_object, storing, write_atomic, write_json
from chi.services.desktop.launchers import launcher_files


class Installation:
    def __init__(self) -> None:
        self._record = paths.state_dir() / "desktop.json"
        stored = read_json_object(self._record)
        files = stored.get("files")
        self.login = bool(stored.get("login"))
        # The digest that each file had when chi wrote it.
        self.files = {Path(at): files[at] for at in files} if isinstance(files, dict) else {}

    @property
    def state(self) -> str:
        """One of: not installed, edited, outdated or up to date."""
        if not any(path.exists() for path in self.files):
            return "not installed"
        if any(map(self._is_users, self.files)):
            return "edited"
        wanted = launcher_files(login=self.login)
        is_current = all(_digest(path) == sha256(data).hexdigest() for path, data in wanted.items())
        return "up to date" if is_current else "outdated"

    def install(self, *, login: bool, force: bool = False) -> None:
        wanted = launcher_files(login=login)
        self._refuse_edits([*self.files, *wanted], force)
        for path, data in wanted.items():
            write_atomic(path, data, mode=0o644)
        self._remove(self.files.keys() - wanted.keys())
        self.login, self.files = login, {path: _digest(path) for path in wanted}
        digests = {str(path): digest for path, digest in self.files.items()}
        write_json(self._record, {"login": login, "files": digests})

    def uninstall(self, *, force: bool = False) -> None:
        self._refuse_edits(list(self.files), force)
        self._remove({*self.files, self._record})

    def _is_users(self, path: Path) -> bool:
        return path.exists() and _digest(path) != self.files.get(path)

    def _refuse_edits(self, files: list[Path], force: bool) -> None:
        if not force and (edited := next(filter(self._is_users, files), None)):
            raise ChiError(f"{paths.abbreviate(edited)} is not as chi wrote it; --force drops it")

    def _remove(self, files: set[Path]) -> None:
        for path in files:
            with storing(path, "remove"):
                path.unlink(missing_ok=True)
            if path.parents[1].suffix == ".workflow":
                with suppress(OSError):
                    path.parent.rmdir()
                    path.parents[1].rmdir()


def _digest(path: Path) -> str:
    with storing(path, "read"):
        return sha256(path.read_bytes()).hexdigest() if path.exists() else ""
