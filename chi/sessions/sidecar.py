"""The sidecar: the folder beside a session's record, which holds all its other files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from chi.core import paths
from chi.core.approval_mode import APPROVAL_MODES
from chi.core.errors import SessionNotFoundError
from chi.core.files import (
    is_locked,
    locked,
    make_dir,
    read_json_object,
    storing,
    write_atomic,
    write_json,
)
from chi.core.stamps import now

_ID_CHARACTERS = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-")


def is_valid_id(text: str) -> bool:
    return 0 < len(text) <= 128 and text[0] != "-" and _ID_CHARACTERS.issuperset(text)


class Owner(NamedTuple):
    pid: int | None
    # The kind is worker, or tui for a session hosted in a terminal's own process.
    kind: str
    # This is None for samagotchi, whose lock names no version.
    chi_version: str | None

    @property
    def foreign(self) -> bool:
        return self.pid is not None and self.chi_version is None

    def __str__(self) -> str:
        program = "samagotchi" if self.foreign else "chi"
        return f"a {program} {'REPL' if self.kind == 'tui' else 'worker'} (pid {self.pid or '?'})"


class Sidecar:
    """The paths of one session's files, and its small marker files. Creating it touches no file."""

    def __init__(self, session_id: str) -> None:
        if not is_valid_id(session_id):
            raise SessionNotFoundError(
                f"no session {session_id[:140]!r}: an id has only letters, digits, - and _"
            )
        self.id = session_id
        self.short_id = session_id[:8]
        self.path = paths.sessions_dir() / session_id
        # The worker sets this on its own `Sidecar` while one call must run as in read-only mode.
        self.read_only_for_call = False

    @property
    def record_path(self) -> Path:
        return self.path.with_name(f"{self.id}.json")

    @property
    def journal(self) -> Path:
        return self.path / "journal.jsonl"

    @property
    def lock(self) -> Path:
        return self.path / "owner.lock"

    @property
    def socket(self) -> Path:
        return self.path / "worker.sock"

    @property
    def input(self) -> Path:
        return self.path / "input"

    @property
    def notes(self) -> Path:
        return self.path / "notes"

    @property
    def output(self) -> Path:
        return self.path / "output"

    @property
    def images(self) -> Path:
        return self.path / "images"

    @property
    def children(self) -> Path:
        return self.path / "children"

    @property
    def tasks(self) -> Path:
        """A folder with a link to each background task that this session started."""
        return self.path / "tasks"

    @property
    def temp(self) -> Path:
        """The $TMPDIR of the session's commands. It lies outside, as sockets need short paths."""
        from tempfile import gettempdir

        return Path(os.path.realpath(gettempdir()), f"chi-{os.getuid()}", self.id[:13])

    @property
    def returned(self) -> Path:
        return self.path / "returned.json"

    @property
    def old_receipts(self) -> Path:
        return self.path / "receipts.jsonl"

    @property
    def attached_context(self) -> Path:
        return paths.state_dir() / "context" / "sessions" / self.id

    def owner(self) -> Owner | None:
        """Return whoever holds the lock now. The lock file's existence alone proves nothing."""
        if not is_locked(self.lock):
            return None
        body = read_json_object(self.lock)
        pid = body.get("pid")
        kind = str(body.get("kind", "worker"))
        return Owner(
            pid if isinstance(pid, int) and pid > 0 else None, kind, body.get("chi_version")
        )

    def starting(self) -> AbstractContextManager[None]:
        """A lock held while a worker starts, so only one starts and the session isn't deleted."""
        return locked(make_dir(self.path))

    @property
    def stopped(self) -> bool:
        return os.path.exists(self.path / "stopped")

    def set_stopped(self, on: bool) -> None:
        self._mark("stopped", on)

    @property
    def read_only(self) -> bool:
        """Whether the session is read-only.

        It is a marker file, so a save by samagotchi can't lift it.
        """
        return self.read_only_for_call or os.path.exists(self.path / "read_only")

    def set_read_only(self, on: bool) -> None:
        self._mark("read_only", on)

    @property
    def approval_mode(self) -> str | None:
        """The approval mode chosen for this session. Like `read_only`, it has a file of its own."""
        mode = read_json_object(self.path / "approve").get("mode")
        return mode if isinstance(mode, str) and mode in APPROVAL_MODES else None

    def set_approval_mode(self, mode: str | None) -> None:
        """Store the approval mode. None changes nothing."""
        if mode:
            write_json(self.path / "approve", {"mode": mode})

    @property
    def sandbox_mode(self) -> str | None:
        """`on` or `off`, if either was chosen for this session. A damaged file means on."""
        if not os.path.exists(self.path / "sandbox"):
            return None
        return "off" if read_json_object(self.path / "sandbox").get("mode") == "off" else "on"

    def set_sandbox_mode(self, mode: str | None) -> None:
        """Store the sandbox mode. None changes nothing."""
        if mode:
            write_json(self.path / "sandbox", {"mode": mode})

    @property
    def allowed_secrets(self) -> list[str]:
        """The names, masks and files that the user has let through in this session."""
        listed = read_json_object(self.path / "secrets").get("allow")
        return list(map(str, listed)) if isinstance(listed, list) else []

    def set_allowed_secrets(self, names: Sequence[str]) -> None:
        write_json(self.path / "secrets", {"allow": list(names)})

    @property
    def folders(self) -> list[str] | None:
        """The folders that the session's tools are restricted to, if any.

        A damaged file allows none.
        """
        if not os.path.exists(self.path / "folders"):
            return None
        listed = read_json_object(self.path / "folders").get("folders")
        return list(map(str, listed)) if isinstance(listed, list) else []

    def set_folders(self, folders: Sequence[str | Path] | None) -> None:
        """Store the allowed folders. None changes nothing."""
        if folders is not None:
            write_json(self.path / "folders", {"folders": list(map(str, folders))})

    @property
    def archived(self) -> bool:
        marker = self.path / "archived"
        return os.path.exists(marker) and self.unarchived_at is None

    @property
    def unarchived_at(self) -> str | None:
        return read_json_object(self.path / "archived").get("unarchived_at")

    def set_archived(self, on: bool) -> None:
        if on != self.archived:
            write_json(self.path / "archived", {"archived_at" if on else "unarchived_at": now()})

    def _mark(self, name: str, on: bool) -> None:
        marker = self.path / name
        if on:
            write_atomic(marker, b"")
        elif os.path.exists(marker):
            with storing(marker, "remove"):
                marker.unlink(missing_ok=True)


def names_in(folder: Path) -> list[str]:
    """The visible entries of a folder that may be missing, sorted."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError:
        return []


def resolve(prefix: str) -> Sidecar:
    """Find the session with exactly this id, or else the only one whose id starts with it."""
    exact = Sidecar(prefix)
    if os.path.exists(exact.record_path):
        return exact
    ids = (name[:-5] for name in names_in(paths.sessions_dir()) if name.endswith(".json"))
    matches = [one for one in ids if one.lower().startswith(prefix.lower()) and is_valid_id(one)]
    if not matches:
        raise SessionNotFoundError(f"no session {prefix}; see chi sessions list --scope all")
    if len(matches) > 1:
        listed = "".join(f"\n  {match}" for match in matches[:20])
        raise SessionNotFoundError(f"{prefix} is ambiguous: {len(matches)} sessions match{listed}")
    return Sidecar(matches[0])
