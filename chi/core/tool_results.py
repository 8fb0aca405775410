"""A tool result's status, exit code and other facts.

This is the only module that may parse them out of a result's text.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from chi.core.messages import INTERRUPTED_RESULT, Message

_KEY = "result"
_ERROR = "Error:"
_STOPPED = (INTERRUPTED_RESULT, "Error: not run: the turn was stopped")
_BLOCKED = ("Error: denied by guardrail", "Error: the guardrails could not check")
_EXIT_LINE = r"(?m)^exit: (\d{1,9})\b"
_CUT_NOTE = r"\[cut: \d+ of \d+ chars[^\n]*\]\s*$"


class ResultFacts(NamedTuple):
    # ok, error, blocked or stopped. A command that ran is ok, whatever its exit code.
    status: str = "ok"
    seconds: float | None = None
    exit_code: int | None = None
    # True if the result that the model saw was cut short.
    cut: bool = False
    diff: str | None = None
    # How many lines a command wrote, and the files that hold what the model didn't see.
    lines: int | None = None
    saved: tuple[str, ...] = ()

    def to_stored(self) -> dict[str, Any]:
        """Return the facts in the form that a message keeps in its `chi` field."""
        facts = self._asdict() | {"cut": self.cut or None, "saved": list(self.saved) or None}
        return {_KEY: {name: fact for name, fact in facts.items() if fact is not None}}


def facts_of(message: Message, text: str | None = None, position: int = 0) -> ResultFacts:
    """Return a result's stored facts or, for a message that has none, infer them from its text.

    samagotchi's raw loop stored several results in one message. For one of those, pass its `text`
    and its `position` in the message.
    """
    stored = message.chi.get(_KEY)
    if isinstance(stored, Mapping) and isinstance(stored.get("status"), str):
        return ResultFacts(
            stored["status"],
            _typed(stored.get("seconds"), int, float),
            _typed(stored.get("exit_code"), int),
            stored.get("cut") is True,
            _typed(stored.get("diff"), str),
            _typed(stored.get("lines"), int),
            tuple(map(str, _typed(stored.get("saved"), list) or ())),
        )
    diff = message.extra.get("tool_diffs")
    if isinstance(diff, list):
        diff = diff[position] if position < len(diff) else None
    facts = infer_facts(*split_result(message.content if text is None else text))
    return facts._replace(diff=_typed(diff, str))


def infer_facts(tool: str, output: str) -> ResultFacts:
    """Infer the facts of a result that was stored without them, as samagotchi's are."""
    cut = is_preview(output) or bool(re.search(_CUT_NOTE, output[-400:]))
    if output.startswith(_ERROR):
        stopped, blocked = output.startswith(_STOPPED), output.startswith(_BLOCKED)
        return ResultFacts("stopped" if stopped else "blocked" if blocked else "error", cut=cut)
    # Use the last `exit:` line, because the command's own output may contain one too.
    codes = re.findall(_EXIT_LINE, output) if tool == "execute" else []
    return ResultFacts(exit_code=int(codes[-1]) if codes else None, cut=cut)


def split_result(text: str) -> tuple[str, str]:
    """Split a stored result into the tool named by its leading `[tool]`, and the output."""
    end = text.find("]", 0, 200)
    if end < 0 or not text.startswith("["):
        return "", text
    output = text[end + 1 :]
    return text[1:end], output[1:] if output.startswith(("\n", " ")) else output


def is_preview(output: str) -> bool:
    """Whether `output` shows only the start and the end of a longer text."""
    return output.find("[TRUNCATED_PREVIEW_HEAD]", 0, 2000) >= 0


def own_lines(output: str, status: str, exit_code: int | None) -> list[str]:
    """An output's lines, without the labels and the exit line that chi added for the model."""
    if status != "ok":
        output = output.removeprefix(_ERROR)
    lines = output.strip().splitlines()
    if exit_code is not None:
        exits = [at for at, line in enumerate(lines) if re.match(_EXIT_LINE, line)]
        del lines[max(exits, default=len(lines)) :]
    elif status == "ok":
        return lines
    return [line for line in lines if line not in ("stdout:", "stderr:")]


def _typed(value: Any, *kinds: type) -> Any:
    return value if type(value) in kinds else None
