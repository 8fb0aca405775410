"""Attached context on disk: outside text that chi keeps current for a session or a project."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from chi.core import paths
from chi.core.errors import ChiError, UsageError
from chi.core.files import locked, read_json_object, storing, write_atomic, write_json
from chi.core.stamps import now
from chi.core.text import one_line, plural, well_formed
from chi.features.attached import samagotchi_layout
from chi.memory.scopes import Scope
from chi.sessions.sidecar import names_in

MAX_BYTES = 1024 * 1024
MIN_EVERY_SECONDS = 30
_NAME = r"[a-z0-9][a-z0-9-]{0,39}"
_SHORT_CHARS = 200


def root() -> Path:
    return paths.state_dir() / "context"


def signal_change() -> None:
    """Tell workers that a source changed. They watch this one file rather than every folder."""
    write_atomic(root() / "changed", now(), sync=False)


class SourceSnapshot(NamedTuple):
    text: str = ""
    summary: str = ""
    hint: str = ""
    # `version` counts the texts so far. `wake_version` is the newest that asked to start a turn.
    version: int = 0
    wake_version: int = 0
    updated_at: str = ""
    checked_at: str = ""
    # Why the last refresh failed, if it did.
    error: str = ""


class SourceStore(NamedTuple):
    """The sources of one session or of one project."""

    # Either session or project.
    scope: str
    folder: Path

    @classmethod
    def of_session(cls, session_id: str) -> Self:
        return cls("session", root() / "sessions" / session_id)

    @classmethod
    def of_project(cls, cwd: Path) -> Self:
        return cls("project", root() / "projects" / Scope.project(cwd).folder.name)

    def sources(self, cwd: Path) -> dict[str, AttachedSource]:
        """Return the sources by name. Those that name no folder to run in get `cwd`."""
        files = (name for name in names_in(self.folder) if re.fullmatch(_NAME + r"\.json", name))
        stored = {name[:-5]: _definition(self.folder / name) for name in files}
        return {
            name: AttachedSource(
                self, name, **_typed(AttachedSource, {"cwd": self._place(cwd), **data})
            )
            for name, data in stored.items()
            if data
        }

    def _place(self, cwd: Path) -> str:
        return str((self.scope == "project" and paths.project_root(cwd)) or cwd)

    def add(
        self, name: str, cwd: Path, cmd: str, every: float | None, why: str, hint: str
    ) -> AttachedSource:
        """Add or replace a source. With an empty `cmd`, its text is pushed to it."""
        if not re.fullmatch(_NAME, name):
            raise UsageError(
                f"a source's name has up to 40 of a-z, 0-9 and -, and no leading dash; not {name!r}"
            )
        if every is not None and not MIN_EVERY_SECONDS <= every <= 10**9:
            raise UsageError(f"a source can be refreshed every {MIN_EVERY_SECONDS} s at the most")
        if name == samagotchi_layout.RESERVED and name not in self.sources(cwd):
            raise UsageError(f"the name {name} is reserved; choose another")
        why, hint = one_line(why, _SHORT_CHARS), one_line(hint, _SHORT_CHARS)
        source = AttachedSource(
            self, name, cmd, self._place(cwd), int(every or 0), why, hint, now()
        )
        if (old := self.sources(cwd).get(name)) and (old.cmd, old.cwd) == (cmd, source.cwd):
            source = source._replace(added_at=old.added_at)
        else:
            source.erase()
        _unlink(self.folder / "declined" / name)
        write_json(source.path, dict(zip(source._fields[2:], source[2:], strict=True)))
        signal_change()
        return source

    def is_muted(self, name: str) -> bool:
        return any(marker.exists() for marker in self._mute_markers(name))

    def is_declined(self, name: str) -> bool:
        """Whether the user removed this source, in which case no plugin may attach it again."""
        return (self.folder / "declined" / name).exists()

    def set_muted(self, name: str, muted: bool) -> None:
        if muted:
            write_atomic(self._mute_markers(name)[0], b"")
        else:
            _unlink(*self._mute_markers(name))
        signal_change()

    def _mute_markers(self, name: str) -> tuple[Path, Path]:
        """Return the paths of chi's mute marker and of samagotchi's."""
        return self.folder / f"{name}.muted", self.folder / "muted" / name


class AttachedSource(NamedTuple):
    store: SourceStore
    name: str
    cmd: str = ""
    cwd: str = ""
    # 0 means the setting `context.every_seconds`.
    every_seconds: int = 0
    why: str = ""
    hint: str = ""
    added_at: str = ""

    @property
    def path(self) -> Path:
        return self.store.folder / f"{self.name}.json"

    @property
    def snapshot_path(self) -> Path:
        return self.path.with_suffix(".snapshot.json")

    @property
    def lock_path(self) -> Path:
        return self.path.with_suffix(".lock")

    def snapshot(self) -> SourceSnapshot:
        stored = samagotchi_layout.snapshot_from(read_json_object(self.snapshot_path))
        return SourceSnapshot(**_typed(SourceSnapshot, stored))

    def take(self, output: str) -> bool:
        """Store a command's output, or pushed text. Return whether the text changed."""
        if len(output.encode(errors="replace")) > MAX_BYTES:
            raise ChiError("the text is over the limit of 1 MiB")
        fields = _parse(output)
        if not fields["text"].strip():
            raise ChiError("the text is empty")
        with locked(self.store.folder):
            old = self.snapshot()
            new = old._replace(checked_at=now(), error="")
            changed: bool = fields["text"] != old.text
            if changed:
                version = old.version + 1
                new = new._replace(
                    text=fields["text"],
                    summary=one_line(str(fields.get("summary") or ""), _SHORT_CHARS),
                    hint=one_line(str(fields.get("hint") or ""), _SHORT_CHARS),
                    version=version,
                    wake_version=version if fields.get("wake") is True else old.wake_version,
                    updated_at=new.checked_at,
                )
            self._save(new, noticeable=changed or bool(old.error))
        return changed

    def fail(self, problem: str) -> None:
        """Record a failed refresh. The last text is kept."""
        with locked(self.store.folder):
            old = self.snapshot()
            new = old._replace(checked_at=now(), error=one_line(problem, _SHORT_CHARS))
            self._save(new, noticeable=not old.error)

    def _save(self, snapshot: SourceSnapshot, noticeable: bool) -> None:
        # Save only if the source wasn't removed or replaced while its command ran.
        if (stored := _definition(self.path)).get("added_at") == self.added_at:
            fields = snapshot._asdict()
            if "created_at" in stored:
                fields = samagotchi_layout.snapshot_to(fields, read_json_object(self.snapshot_path))
            write_json(self.snapshot_path, fields)
            if noticeable:
                signal_change()

    def remove(self) -> None:
        """Remove the source at the user's request, and remember that they declined it."""
        if self.store.scope == "session":
            write_atomic(self.store.folder / "declined" / self.name, self.hint)
        self.erase()

    def erase(self) -> None:
        _unlink(self.path, self.snapshot_path, self.lock_path)


def _unlink(*files: Path) -> None:
    for path in files:
        with storing(path, "remove"):
            path.unlink(missing_ok=True)


def _definition(path: Path) -> dict[str, Any]:
    return samagotchi_layout.source_from(path.stem, read_json_object(path))


class SourceScope(NamedTuple):
    """The sources of a session or, with no id, of the project that `cwd` is in."""

    session_id: str | None
    cwd: Path

    def __str__(self) -> str:
        return f"session {self.session_id[:8]}" if self.session_id else "this project"

    @property
    def store(self) -> SourceStore:
        if self.session_id:
            return SourceStore.of_session(self.session_id)
        return SourceStore.of_project(self.cwd)

    def sources(self) -> dict[str, AttachedSource]:
        """A session sees its project's sources too, and its own win over those."""
        found = SourceStore.of_project(self.cwd).sources(self.cwd) | self.store.sources(self.cwd)
        return dict(sorted(found.items()))

    def source(self, name: str) -> AttachedSource:
        if name not in (sources := self.sources()):
            others = f"it has {', '.join(sources)}" if sources else "chi context add attaches one"
            others += "" if self.session_id else ". For a session's source, give the session's id"
            raise ChiError(f"{self} has no attached context {name!r}; {others}")
        return sources[name]

    def facts(self, source: AttachedSource) -> dict[str, Any]:
        """Describe a source without its text, for `chi context ls` and `ctx.context.list`."""
        snapshot = source.snapshot()
        return {
            "name": source.name,
            "scope": source.store.scope,
            "cmd": source.cmd or None,
            "every_seconds": source.every_seconds or None,
            "why": source.why,
            "hint": snapshot.hint or source.hint,
            "summary": snapshot.summary,
            "lines": len(snapshot.text.splitlines()),
            "updated_at": snapshot.updated_at or None,
            "checked_at": snapshot.checked_at or None,
            "error": snapshot.error or None,
            "muted": self.store.is_muted(source.name),
        }


def describe_source(about: Mapping[str, Any]) -> str:
    """Format the result of `facts` as one line."""
    updated = f"updated {about['updated_at'][:16].replace('T', ' ')}" if about["updated_at"] else ""
    state = [
        about["scope"],
        plural(about["lines"], "line") if updated else "no text yet",
        updated,
        "muted" if about["muted"] else "",
        f"couldn't refresh: {about['error']}" if about["error"] else "",
    ]
    purpose = " — ".join(filter(None, (about["why"], about["summary"])))
    return f"{about['name']} ({', '.join(filter(None, state))})" + (
        f": {purpose}" if purpose else ""
    )


def _parse(output: str) -> dict[str, Any]:
    """Parse a source's output. JSON that has no `text` key is treated as plain text."""
    try:
        data = json.loads(output)
    except (ValueError, RecursionError):
        data = None
    if not (isinstance(data, dict) and isinstance(data.get("text"), str)):
        data = {"text": output}
    return {**data, "text": well_formed(data["text"]).rstrip()}


def _typed(kind: type[AttachedSource | SourceSnapshot], data: Mapping[str, Any]) -> dict[str, Any]:
    defaults = kind._field_defaults
    return {key: data[key] for key in defaults if type(data.get(key)) is type(defaults[key])}
