"""Parses typed text as the answer to a question."""

from __future__ import annotations

from contextlib import suppress

from chi.core.errors import UsageError
from chi.core.questions import STOP, Answer, Question


def typed_answer(question: Question, text: str) -> Answer:
    """Parse `2`, `Deny`, `1,3` or `y`, with an optional `; reason`, or free text if allowed."""
    text = text.strip()
    if not text:
        return dismissal(question)
    with suppress(UsageError):
        return Answer(question.choose([text]))
    choice, _, reason = (part.strip() for part in text.partition(";"))
    try:
        choices = choice.split(",") if question.multi_select else [choice]
        return Answer(question.choose(choices), reason)
    except UsageError:
        if question.allow_freeform or not question.options:
            return Answer(text=text)
        raise


def dismissal(question: Question) -> Answer:
    return Answer((STOP,)) if question.kind == "continue" else Answer()
