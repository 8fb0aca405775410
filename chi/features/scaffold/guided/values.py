"""Giving one line a new value. The value comes from the message, so no model has to copy it."""

from __future__ import annotations

import re

from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.locating import Hit
from chi.features.scaffold.guided.message import Amount, UserMessage, amounts_in, numbers_in
from chi.features.scaffold.guided.outline import Line, Value
from chi.workspace.search.terms import terms

_OPPOSITES = {"True": "False", "False": "True", "true": "false", "false": "true"}


def with_swapped_quotation(message: UserMessage, line: Line) -> str:
    """For a message with two quotations, of which the line has one. Else empty."""
    if len(message.quotations) != 2:
        return ""
    new, old = sorted(message.quotations, key=lambda one: (one in line.text, len(one)))
    if whole := [value for value in line.values if value.text == old]:
        return _with_text(line, whole[0], new)
    return line.text.replace(old, new) if line.text.count(old) == 1 else ""


async def with_new_value(job: Job, hit: Hit) -> str:
    """The line with the message's number, quotation or truth value in place. Else empty."""
    message, line = job.message, hit.line
    texts = [one for one in message.quotations if one not in (*line.keys, *line.scope)]
    if len(texts) == 2:
        return with_swapped_quotation(message, line)
    value = value_meant(job, hit)
    if len(texts) == 1 and texts[0] not in line.text and value and value.is_text:
        return _with_text(line, value, texts[0])
    if fresh := [one for one in message.amounts if one.number not in numbers_in(line.text)]:
        written = {one.text: one for one in fresh}
        new = written[await _ask_for_value(job, line, list(written))]
        return _with_amount(job, line, value, new)
    if value and value.text in _OPPOSITES:
        said = [word.lower() for word in message.words if word.lower() in _OPPOSITES]
        is_so_already = said == [value.text.lower()]
        return "" if is_so_already else _with_text(line, value, _OPPOSITES[value.text])
    return ""


async def with_copied_text(job: Job, hit: Hit) -> str:
    """The line with those words of the message that the model takes for its new text."""
    value, line = value_meant(job, hit), hit.line
    known = set(terms(" ".join([line.text, *line.scope, job.topic])))
    options = [one for one in job.message.excerpts if not known.issuperset(terms(one))]
    if not (value and value.is_text and options):
        return ""
    return _with_text(line, value, await _ask_for_value(job, line, options))


def value_meant(job: Job, hit: Hit) -> Value | None:
    """The value whose name or text the message has most of, else the only one."""

    def fit(value: Value) -> tuple[int, bool, int]:
        parts = terms(value.label)
        named = sum(part[:3] in {word[:3] for word in hit.in_key} for part in parts)
        description = hit.line.descriptions.get(value.label, "").lower()
        return named, value.text in job.message.words, sum(map(description.count, hit.matched))

    best = max(hit.line.values, key=fit, default=None)
    is_alone = len(hit.line.values) == 1 and hit.line.role != "definition"
    return best if best and (any(fit(best)) or is_alone) else None


async def _ask_for_value(job: Job, line: Line, options: list[str]) -> str:
    question = f"{job.message.text}\nThe new value of {line.key or 'it'}?"
    return await job.asker.copied("copy", question, options)


def _with_text(line: Line, value: Value, new: str) -> str:
    before, after = line.text[: value.start], line.text[value.end :]
    if (quote := after[:1]) in ('"', "'"):
        new = new.replace(quote, f"\\{quote}")
    return before + new + after


def _with_amount(job: Job, line: Line, value: Value | None, new: Amount) -> str:
    if value and value.text in ("None", "null"):
        return _with_text(line, value, new.number)
    said = numbers_in(job.message.text)

    def fit(old: Amount) -> tuple[bool | int, ...]:
        is_meant = value is not None and value.start <= old.start < value.end
        return (
            old.number in said,
            is_meant,
            bool(new.operator) and old.operator == new.operator,
            old.number.count(".") == new.number.count("."),
            len(old.number) == len(new.number) == 4,  # Of a range of years, the last.
            old.start if len(new.number) == 4 else -old.start,
        )

    code = re.split(r"\s(?:#|//) ", line.text)[0] if line.values else line.text
    if not (old := max(amounts_in(code), key=fit, default=None)):
        return ""
    if line.role == "definition" and not any(fit(old)[:2]):
        return ""
    if (years := f"{old.number}-{new.number}") in job.message.words and "-" not in line.text[
        old.end :
    ][:1]:
        return line.text[: old.start] + years + line.text[old.end :]
    as_written = line.text[old.start : old.end - len(old.number + old.unit)]
    operator = new.operator if old.operator and new.operator else as_written
    # A bare number takes no unit: in `60s` the unit is only the user's way of speaking.
    unit = new.unit if new.unit and (old.unit or "." in new.number) else old.unit
    return line.text[: old.start] + operator + new.number + unit + line.text[old.end :]
