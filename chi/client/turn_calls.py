"""Finds a session's turns in the checkpoint call log, and the calls missing from that log."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from chi.core.errors import ChiError
from chi.core.messages import TOOL_RESPONSE, Message
from chi.core.text import one_line
from chi.core.tool_results import facts_of, split_result
from chi.sessions import store
from chi.sessions.record import Record
from chi.sessions.sidecar import Sidecar
from chi.workspace.changes import changes_dir, log_key, turn_messages
from chi.workspace.checkpoints.calls import LoggedCall
from chi.workspace.checkpoints.history import TurnChanges
from chi.workspace.checkpoints.migration import WHOLE_TURN, migrate_turn
from chi.workspace.checkpoints.store import Checkpoints

_MAX_ANCESTORS = 20


class TurnCalls:
    def __init__(self, checkpoints: Checkpoints, record: Record) -> None:
        self._checkpoints, self._record = checkpoints, record
        self._turns = turn_messages(list(record.messages))
        self.keys = list(self._turns)

    def of(self, key: str) -> list[LoggedCall]:
        """Return a turn's calls, including its delegates' and those that undid or redid it."""
        log, turn = self._checkpoints.log, log_key(self._record.id, key)
        if found := log.of_turn(turn):
            return found
        inherits = turn == key and any(self._changing_calls(key))
        for session_id in (self._record.id, *(self._ancestors if inherits else ())):
            migrate_turn(self._checkpoints, changes_dir(Sidecar(session_id)) / key, turn)
        return log.of_turn(turn)

    def history(self, keys: Sequence[str]) -> TurnChanges:
        return TurnChanges(self._checkpoints.log, [self.of(key) for key in keys])

    def unknown(self, keys: Sequence[str]) -> list[str]:
        """Return a line for each call that may have changed files in a way that wasn't recorded."""
        lines = []
        for key in keys:
            calls, labels = self.of(key), dict(self._changing_calls(key))
            lines += [
                f"{labels.get(call.call_id, call.tool)}: {call.gap}" for call in calls if call.gap
            ]
            recorded = {call.call_id for call in calls}
            if WHOLE_TURN not in recorded:
                why = "there is no record of it, or that was pruned or damaged"
                lines += [f"{label}: {why}" for id_, label in labels.items() if id_ not in recorded]
        return list(dict.fromkeys(lines))

    def _changing_calls(self, key: str) -> Iterator[tuple[str, str]]:
        """Yield the id and a label of each call in the turn that may have changed files."""
        messages = self._turns.get(key, ())
        given = {call.id: call.arguments for message in messages for call in message.tool_calls}
        for message in messages:
            if message.role == TOOL_RESPONSE and facts_of(message).status == "ok":
                call_id = message.tool_call_id or ""
                if label := _label(message, message.chi.get("arguments") or given.get(call_id)):
                    yield call_id, label

    @cached_property
    def _ancestors(self) -> list[str]:
        """The ids of the ancestors, which hold a fork's undo records in the older format."""
        found, record = list[str](), self._record
        with suppress(ChiError):
            while record.parent_id and len(found) < _MAX_ANCESTORS:
                found.append(record.parent_id)
                record = store.load(Sidecar(record.parent_id))
        return found


def _label(result: Message, arguments: object) -> str | None:
    from chi.guardrails.readers import is_reader

    tool, fields = split_result(result.content)[0], arguments if isinstance(arguments, dict) else {}
    if tool in ("write", "edit"):
        return f"{tool} {fields.get('path', '')}".rstrip()
    command = str(fields.get("command", ""))
    if tool == "task_create" or (tool == "execute" and command and not is_reader(command)):
        return f"`{one_line(command, 60)}`"
    return None
