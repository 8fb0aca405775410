"""The `forget` layer: which of the model's requests to forget or restore outputs are granted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice

from chi.core.errors import ToolError
from chi.core.stamps import now_utc
from chi.core.text import one_line, plural
from chi.core.tool_results import is_preview
from chi.window import file_calls
from chi.window.edits import FORGET, Edit, OutputEdit, edit_of, lines_of
from chi.window.entries import Output
from chi.window.history import History, output_number

_TOO_SHORT = 80
_KEEP = r"(t\d+)\s*[:=]\s*(\d{1,9})(?:\s*-\s*(\d{1,9}))?"


class _RefusedError(Exception):
    """A refused request. Its text is the reason that the model is given."""


def read_ids(given: object) -> list[str]:
    """Read ids from a list, a JSON string or plain words. `#t41` reads as `t41`."""
    return list(dict.fromkeys(re.findall(r"[\w.]+", _as_text(given).lower())))


def read_keep(given: object) -> dict[str, list[tuple[int, int]]]:
    """Read line ranges by id, from entries such as `t42:12-40` and `t42=7`."""
    text = _as_text(given).lower()
    if re.search(r"\w", re.sub(_KEEP, "", text)):
        raise ToolError(f'forget_outputs needs keep like "t42:12-40", not {one_line(text, 60)}')
    spans: dict[str, list[tuple[int, int]]] = {}
    for output_id, first, last in re.findall(_KEEP, text):
        low, high = sorted((int(first), int(last or first)))
        spans.setdefault(output_id, []).append((low, high))
    return spans


def _as_text(given: object) -> str:
    return " ".join(map(str, given)) if isinstance(given, list) else str(given or "")


class Forgetting:
    """Handles one call of `forget_outputs`, which is in the history's last step."""

    def __init__(self, history: History, protect_steps: int, cwd: str) -> None:
        self._history, self._cwd, self._protect_steps = history, cwd, protect_steps
        steps = list(islice(history.steps_backwards(), protect_steps + 1))
        self._recent = {output.id for step in steps for output in step.outputs}
        self._in_progress = file_calls.written_paths(steps if protect_steps else (), cwd)
        self._now = now_utc()
        self.forgotten: list[tuple[Output, Edit]] = []
        self.restored: list[OutputEdit] = []
        self.refusals: list[str] = []

    def forget(self, output_id: str, note: str, keep: Sequence[tuple[int, int]]) -> None:
        # This call's own result will have the next id, or a later one.
        edit = Edit(FORGET, note, self._now, cause=self._history.highest_output + 1)
        try:
            output = self._find(output_id)
            if output.id in output.message.edits:
                raise _RefusedError("already forgotten or stubbed")
            if output.id in self._recent:
                steps = plural(self._protect_steps, "step")
                raise _RefusedError(f"it is from the last {steps}, which stay")
            if keep:
                edit = _keeping(output, edit, keep)
            else:
                self._check_whole(output)
            self.forgotten.append((output, edit))
        except _RefusedError as refusal:
            self.refusals.append(f"- {output_id}: {refusal}")

    def restore(self, output_id: str) -> None:
        try:
            output = self._find(output_id)
            edit = edit_of(output)
            if edit and edit.applied_at and output.call.name == "read":
                raise _RefusedError("a read is not restored, as the file may differ: read it again")
            if not (edit and edit.kind == FORGET):
                raise _RefusedError("it is not forgotten")
            self.restored.append((output, None))
        except _RefusedError as refusal:
            self.refusals.append(f"- {output_id}: {refusal}")

    def _find(self, output_id: str) -> Output:
        history = self._history
        output = history.outputs.get(output_id)
        if not (output and output.named and output_number(output_id)):
            raise _RefusedError("unknown id")
        whole = history.entries[history.whole_from : history.whole_from + 1]
        if not whole or output.index < whole[0].index:
            raise _RefusedError("already dropped to save room")
        return output

    def _check_whole(self, output: Output) -> None:
        path = file_calls.path_of(output.call, self._cwd)
        if output.call.name == "read" and path in self._in_progress:
            raise _RefusedError("you are editing that file; keep the lines that you need")
        if len(output.body) <= _TOO_SHORT and not output.images:
            raise _RefusedError("too short to be worth forgetting")


def _keeping(output: Output, edit: Edit, keep: Sequence[tuple[int, int]]) -> Edit:
    if is_preview(output.text):
        raise _RefusedError("it is a preview, so its lines can't be kept by number")
    offset = file_calls.span_of(output.call).first - 1 if output.call.name == "read" else 0
    first, last = offset + 1, offset + len(lines_of(output))
    spans: list[tuple[int, int]] = []
    for low, high in sorted(keep):
        if high < first or low > last:
            raise _RefusedError(f"lines {low}-{high} are outside its lines {first}-{last}")
        if spans and low <= spans[-1][1] + 1:
            low, high = spans[-1][0], max(high, spans.pop()[1])
        spans.append((max(low, first), min(high, last)))
    if spans == [(first, last)]:
        raise _RefusedError("that keeps all of it")
    return edit._replace(keep=tuple(spans), keep_offset=offset)
