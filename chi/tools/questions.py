"""`ask_user_question`."""

from __future__ import annotations

from chi.core.errors import ToolError
from chi.core.files import to_json
from chi.core.questions import Question
from chi.engine.tool import ToolContext, tool

_MIN_OPTIONS, _MAX_OPTIONS = 2, 8
_HOLD_OFF = "The user chose not to answer. Don't guess or ask again: end your turn and wait."


@tool(harmless=True)
async def ask_user_question(
    ctx: ToolContext,
    question: str,
    options: list[str],
    header: str | None = None,
    multi_select: bool = False,
    allow_freeform: bool = False,
) -> str:
    """Ask the user to choose among 2-8 options."""
    labels = tuple(dict.fromkeys(option.strip() for option in options if option.strip()))
    if not question.strip():
        raise ToolError("the question is empty")
    if not _MIN_OPTIONS <= len(labels) <= _MAX_OPTIONS:
        raise ToolError(
            f"give {_MIN_OPTIONS} to {_MAX_OPTIONS} different options, not {len(labels)}"
        )
    answer = await ctx.runtime.bus.ask(
        Question(
            question.strip(),
            labels,
            header=header or None,
            multi_select=multi_select,
            allow_freeform=allow_freeform,
        )
    )
    if answer is None:
        raise ToolError("nobody is there to answer; decide yourself and say what you assumed")
    reply = {"selected": list(answer.selected), "freeform": answer.text or None}
    return to_json(reply | {"dismissed": True, "note": _HOLD_OFF} if answer.dismissed else reply)
