"""What `chi web` shows of features and tools, which a front end may not import."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from chi.client.browsing.reading import NotThereError
from chi.config.load import load_config
from chi.core.errors import ToolError
from chi.features.attached.follower import TOLD
from chi.features.attached.sources import Source, SourceStore, facts, visible
from chi.sessions.sidecar import Sidecar
from chi.sessions.skim import skim

_SHOWN = ("name", "scope", "every_seconds", "why", "hint", "summary", "error", "muted")


class WebBacking:
    def commands(self) -> list[dict[str, str]]:
        """The built-in ones, for a session that has no worker to ask."""
        from chi.engine.agent import declared
        from chi.engine.commands import Command
        from chi.features.catalogue import catalogue
        from chi.worker.project_trust import ProjectTrust
        from chi.worker.session_commands import SessionCommands

        features = [one for one in catalogue(load_config()) if isinstance(one, type)]
        return [
            {"name": one.name, "usage": one.usage, "description": one.description}
            for feature in (*features, SessionCommands, ProjectTrust)
            for one in declared(feature, Command)
            if one.name.startswith("/")
        ]

    def sources(self, session_id: str, cwd: Path) -> list[dict[str, Any]]:
        """Without their commands, which may hold secrets."""
        own = SourceStore.of_session(session_id)
        rows = []
        for name, source in visible(session_id, cwd).items():
            one = facts(source, own.is_muted(name))
            told = skim(Sidecar(session_id)).kept(TOLD).get(name, {}).get("version", 0)
            row = {"kind": "cmd" if source.cmd else "push", "fetched_at": one["checked_at"]}
            row |= {"has_text": bool(one["lines"]), "unread": source.snapshot().version > told}
            rows.append({key: one[key] for key in _SHOWN} | row)
        return rows

    def source_text(self, session_id: str, cwd: Path, name: str) -> str:
        return _source(session_id, cwd, name).snapshot().text

    def can_add_url(self, cwd: Path) -> bool:
        from chi.plugin._catalog import enabled

        return any(bundle.manifest.providers and bundle.applies_in(cwd) for bundle in enabled())

    def add_url(self, session_id: str, cwd: Path, url: str, why: str) -> str:
        from chi.plugin._attached import add_url

        return add_url(SourceStore.of_session(session_id), url, cwd, None, why, "").name

    def detach(self, session_id: str, cwd: Path, name: str) -> str:
        """A project's source is only muted."""
        source = _source(session_id, cwd, name)
        is_shared = source.store.scope == "project"
        if not is_shared:
            source.remove()
        SourceStore.of_session(session_id).set_muted(name, is_shared)
        return "muted" if is_shared else "detached"

    def set_muted(self, session_id: str, cwd: Path, name: str, muted: bool) -> None:
        SourceStore.of_session(session_id).set_muted(_source(session_id, cwd, name).name, muted)

    def stop_task(self, cwd: Path, task_id: str) -> dict[str, Any]:
        from chi.workspace.tasks.store import TaskStore

        try:
            task = TaskStore(cwd).find(task_id)
        except ToolError as error:
            raise NotThereError(f"no task {task_id}") from error
        task.stop()
        state = task.state()
        return {"task_id": task_id, "stop_reason": None} | state


def _source(session_id: str, cwd: Path, name: str) -> Source:
    if (source := visible(session_id, cwd).get(name)) is None:
        raise NotThereError(f"the session has no attached context {name[:60]!r}")
    return source
