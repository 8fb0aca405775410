"""Keeps each turn's work in the record, and reminds the model after compaction or resuming."""

from __future__ import annotations

from typing import Any

from chi.core import paths
from chi.core.threads import in_thread
from chi.core.work import Work, named
from chi.engine.session_facts import git_state
from chi.runtime import Runtime
from chi.sessions.notes import turn_note
from chi.workspace.changes import last_turn_key

_KEY = "work"
_KEPT_TURNS, _KEPT_FILES = 50, 20


def check_command(runtime: Runtime) -> str:
    """Return the session's check, or else the setting's. It is empty if there is none."""
    record = runtime.session.record
    if record.check is not None:
        return record.check
    # A delegate does only part of the work, so the whole check would often fail.
    return "" if record.is_delegate else runtime.config.text("check")


class WorkLog:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._resumed = runtime.session.record.has_had_turn

    def add(self, work: Work) -> None:
        """Record work under the newest turn, so that it stops counting if that turn is undone."""
        session = self._runtime.session
        entry = work._replace(changed=work.changed[:_KEPT_FILES]).to_json()
        turns = [*self._entries(), entry | {"turn": last_turn_key(session.messages)}]
        session.keep(_KEY, {"turns": turns[-_KEPT_TURNS:]})

    async def remind_after_resume(self) -> None:
        """Remind the model of its work at a resumed session's first turn, and of changes in git."""
        resumed, self._resumed = self._resumed, False
        if not resumed:
            return
        cwd, record = self._runtime.cwd, self._runtime.session.record
        state = await in_thread(lambda: git_state(cwd)) if paths.work_tree(cwd) else ""
        told = record.kept("git_told").get("state") or record.kept("opening").get("text", "")
        if state and told and state not in told:
            self._runtime.session.keep("git_told", {"state": state})
            self.tell_model(f"git has changed since you were told of it, and is now: {state}.")
        else:
            self.tell_model()

    def tell_model(self, news: str = "") -> None:
        if text := f"{self._summary()} {news}".strip():
            self._runtime.session.append(turn_note(text))

    def _entries(self) -> list[dict[str, Any]]:
        turns = self._runtime.session.record.kept(_KEY).get("turns")
        return [each for each in turns if isinstance(each, dict)] if isinstance(turns, list) else []

    def _summary(self) -> str:
        if not (entries := self._entries()):
            return ""
        standing = {message.turn_id for message in self._runtime.session.messages}
        turns = [Work.from_json(entry) for entry in entries if entry.get("turn") in standing]
        parts = []
        if files := list(dict.fromkeys(path for work in turns[::-1] for path in work.changed)):
            parts.append(f"files changed in this session: {named(files, _KEPT_FILES)}")
        changed_since = False
        for work in reversed(turns):
            if work.check:
                verdict = "passed" if work.check["passed"] else "failed"
                if changed_since or work.changed_since_check:
                    verdict += ", and files have changed since"
                parts.append(f"the last check, `{work.check['command']}`, {verdict}")
                break
            changed_since = changed_since or bool(work.changed)
        if parts and (branch := paths.git_branch(self._runtime.cwd)):
            parts.append(f"branch {branch}")
        return f"work so far: {'; '.join(parts)}." if parts else ""
