"""Putting streamed tool calls together, whatever a server does with indexes and ids."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterable
from dataclasses import replace

from chi.core.messages import ToolCall
from chi.core.text import well_formed
from chi.models.faults import Fault
from chi.models.loose_json import parse_arguments

MAX_CALLS = 1000


class _Draft:
    def __init__(self, call_id: str, name: str, *, repeats_name: bool = False) -> None:
        self.id, self.name = call_id, name
        # True if this draft began by repeating the previous call's name. It counts as a new call
        # only if arguments follow.
        self.repeats_name = repeats_name
        self.extra: dict[str, object] = {}
        self.text = io.StringIO()
        self._scanned = self._depth = 0
        self._in_string = self._escaped = self._began = False

    @property
    def is_complete(self) -> bool:
        """Whether the arguments' JSON has closed. Each character is scanned only once."""
        self.text.seek(self._scanned)
        for token in re.findall(r'["\\{}]|[^"\\{}]+', self.text.read()):
            if self._escaped:
                self._escaped = False
            elif token == '"':
                self._in_string, self._began = not self._in_string, True
            elif self._in_string:
                self._escaped = token == "\\"
            elif token in ("{", "}"):
                self._depth, self._began = self._depth + (1 if token == "{" else -1), True
        self._scanned = self.text.tell()
        return self._began and self._depth <= 0 and not self._in_string


class CallPieces:
    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._by_index: dict[int | None, _Draft] = {}
        self._by_id: dict[tuple[int | None, str], _Draft] = {}

    def add(
        self, index: int | None, call_id: str, name: str, arguments: str, extra: object = None
    ) -> None:
        if not (call_id or name or arguments or extra):
            return
        draft = self._by_id.get((index, call_id)) or self._by_index.get(index)
        if draft is None and not (call_id or name):
            draft = self._by_index.get(None)
        if draft is None or _starts_another(draft, call_id, name):
            draft = self._open(_Draft(call_id, name))
        elif (name or arguments.startswith("{")) and draft.is_complete:
            # The `{}` so far was only a placeholder for the real arguments.
            if draft.text.tell() == 2 and arguments and not name:
                self._drafts.remove(draft)
            same = name in ("", draft.name)
            draft = self._open(_Draft(call_id or ("" if name else draft.id), name or draft.name))
            draft.repeats_name = same
        draft.id, draft.name = draft.id or call_id, draft.name or name
        if arguments != "null" or draft.text.tell():
            draft.text.write(arguments)
        if extra:
            draft.extra["extra_content"] = extra
        self._by_index[index] = self._by_index[None] = draft
        if draft.id:
            self._by_id[index, draft.id] = draft

    def _open(self, draft: _Draft) -> _Draft:
        if len(self._drafts) >= MAX_CALLS:
            raise Fault(f"sent more than the {MAX_CALLS} tool calls a reply may hold", "protocol")
        self._drafts.append(draft)
        return draft

    def calls(self, *, cut: bool) -> list[ToolCall]:
        """Return the calls. If the reply was `cut`, leave out those with unfinished arguments."""
        calls: list[ToolCall] = []
        for draft in self._drafts:
            text = draft.text.getvalue()
            if (cut and not draft.is_complete) or (
                not text and (draft.repeats_name or not draft.name)
            ):
                continue
            name = well_formed(draft.name.strip()) or "unnamed"
            call = ToolCall(well_formed(draft.id), name, parse_arguments(text), draft.extra)
            if not (call.id and call in calls):
                calls.append(call)
        return calls


def _starts_another(draft: _Draft, call_id: str, name: str) -> bool:
    if call_id and draft.id:
        # Some servers give every piece of one call a fresh id. Such a piece has no name.
        return call_id != draft.id and bool(name or draft.is_complete)
    return bool(name and draft.name and name != draft.name and not draft.text.tell())


def with_unique_ids(calls: Iterable[ToolCall], taken: set[str | None]) -> tuple[ToolCall, ...]:
    """Replace missing and reused ids. Mistral's templates accept only nine letters and digits."""
    unique: dict[str, ToolCall] = {}
    for call in calls:
        is_free = call.id and call.id not in taken and call.id not in unique
        call_id = call.id if is_free else "c" + os.urandom(4).hex()
        unique[call_id] = replace(call, id=call_id, extra={})
    return tuple(unique.values())
