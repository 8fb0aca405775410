"""Changing lines: find the place, then set the message's value or take the model's rewrite."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from chi.features.scaffold.guided import dependencies, lists, values, versions
from chi.features.scaffold.guided.asking import fenced
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.locating import Hit
from chi.features.scaffold.guided.message import numbers_in
from chi.features.scaffold.guided.spans import Span, SpanEdit, read_span, rewritten
from chi.features.scaffold.guided.steps import GiveUpError
from chi.workspace.search.terms import root, terms

# In lines: the longest function and file that are rewritten whole, and a part of a longer one.
_WHOLE_FUNCTION, _WHOLE_FILE, _AROUND = 30, 80, 4
# Another place is tried only if it matches nearly as well as the best.
_RIVAL, _MAX_PLACES = 0.85, 3
_DEFINED = r"\b(?:def|class|function) ([\w$]+)"
# How much of a single line a rewrite must keep. With less, it is some other line.
_STILL_THE_LINE = 0.5


async def edit(job: Job) -> str:
    hits, message = await job.find_lines(), job.message
    if await _is_about_dependency(job, hits):
        return await dependencies.install(job)
    if await versions.is_about_version(job, hits):
        return await versions.bump(job)
    files = message.files or message.hinted_files
    close = [hit for hit in hits if hit.score >= _RIVAL * hits[0].score]
    places = [hit for hit in close if hit.path in files or is_singled_out(job, hit)]
    if (whole := _whole_place(job, files, places)) and (report := await _rewrite_at(job, *whole)):
        return report
    for hit in () if whole else places[:_MAX_PLACES]:
        if report := await _edit_at(job, hit, hits):
            return report
    raise no_change(job, places)


async def _is_about_dependency(job: Job, hits: Sequence[Hit]) -> bool:
    """A tool is often both a dependency and a table of settings, whose keys then decide."""
    if not (job.message.amounts and hits):
        return False
    names = await dependencies.declared_names(job)
    in_names = {root(term) for term in terms(" ".join(names))}
    return bool(names) and hits[0].in_key <= {*in_names, "version"}


def _whole_place(
    job: Job, files: Sequence[str], places: Sequence[Hit]
) -> tuple[str, int, int] | None:
    """Where no line stands out: the short file that is named, or the lines just edited."""
    if files and not any(hit.path in files for hit in places):
        size = len(job.project.lines(files[0]))
        if size <= _WHOLE_FILE and (job.message.files or not places):
            return files[0], 1, size
    return None if files or places else job.last_edit


def is_singled_out(job: Job, hit: Hit) -> bool:
    """Whether the message says enough to single out this line."""
    words = [word for word in hit.matched if not word[0].isdigit()]
    is_rare = any(job.project.is_rare(word) for word in words)
    is_quoted = any(each in hit.line.text for each in job.message.quotations)
    return len(hit.matched) > 1 or bool(hit.in_key) or is_rare or is_quoted


async def _edit_at(job: Job, hit: Hit, hits: Sequence[Hit]) -> str:
    line, message = hit.line, job.message
    is_quoted = any(len(each) > 2 and each in line.text for each in message.quotations)
    if line.role == "list" and not is_quoted and not _names_an_entry(job, hit):
        return await lists.add_entry(job, line)
    text = await _respelled(job, hit) or await values.with_new_value(job, hit)
    if text and text != line.text:
        return await job.replace(line, text)
    if line.is_function and not (is_quoted and line.key not in message.quotations):
        return await _rewrite_at(job, *_function_range(job, hit, hits))
    if report := await _rewrite_at(job, line.path, line.number, line.number):
        return report
    if line.role == "setting" and (text := await values.with_copied_text(job, hit)):
        return await job.replace(line, text)
    return ""


def _names_an_entry(job: Job, hit: Hit) -> bool:
    said = {*job.message.words, *numbers_in(job.message.text)}
    return any(value.text in said for value in hit.line.values)


async def _respelled(job: Job, hit: Hit) -> str:
    """For a message that points at a word of the line, and gives no other in its place.

    Asked for the whole line, a weak model copies the mistake.
    """
    text, message = hit.line.text, job.message
    rare = [word for word in message.words if job.project.is_rare(word)]
    words = [one for one in message.quotations or rare if re.search(rf"\b{re.escape(one)}\b", text)]
    if len(words) != 1 or len(message.quotations) > 1 or message.amounts:
        return ""
    if not (old := words[0]).isalpha() or old in hit.line.keys:
        return ""
    alike = [one for one in message.words if one != old and _likeness(one, old) > 0.75]
    new = alike[0] if alike else await job.asker.line("spelling", f"{text.strip()}\n{old}")
    is_a_spelling = new.isalpha() and _likeness(new, old) >= 0.6
    return re.sub(rf"\b{old}\b", new, text) if is_a_spelling else ""


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()


def _function_range(job: Job, hit: Hit, hits: Sequence[Hit]) -> tuple[str, int, int]:
    """All of a short function, or the part of a long one that matches best."""
    line = hit.line
    inside = job.project.outline(line.path)
    size = sum(one.role != "comment" for one in inside if line.number <= one.number <= line.last)
    if size <= _WHOLE_FUNCTION:
        return line.path, line.number, line.last
    within = (one.line for one in hits if line in one.line.parents and one.line.role != "comment")
    number = next(within, line).number
    return line.path, max(number - _AROUND, line.number), min(number + 2 * _AROUND, line.last)


async def _rewrite_at(job: Job, path: str, first: int, last: int) -> str:
    change = await rewrite(job, await read_span(job.steps, path, first, last))
    return await job.apply(change) if change else ""


async def rewrite(job: Job, span: Span, *, may_only_delete: bool = False) -> SpanEdit | None:
    """None if no reply is a change that parses and has what the message spells out."""
    for number, temperature in enumerate(job.temperatures, 1):
        # The last try shows a docstring too, in case that is what should change.
        shown = span.without_docstring() if number < len(job.temperatures) else span
        question = f"{span.path}\n{fenced(shown.shown)}\nRewrite this. {job.message.text}"
        reply = await job.asker.block("rewrite", question, room_for(span), temperature)
        change = rewritten(shown, _from_first_line(shown, reply or shown.shown))
        is_new = change.added or (may_only_delete and not change.is_empty)
        if is_new and _fits_message(job, change) and change.parses(job.project):
            return change
    return None


def _from_first_line(span: Span, reply: Sequence[str]) -> Sequence[str]:
    """Without the imports that a model puts before the code and that the new lines don't use."""
    new = "\n".join(line for line in reply if line not in span.shown)
    imports = [line for line in reply if re.match(r"(import|from) \w", line)]
    idle = [one for one in imports if one not in span.shown and new.count(one.split()[-1]) < 2]
    return [line for line in reply if line not in idle]


def room_for(span: Span) -> int:
    """Tokens enough for the span and a few more lines."""
    return len("\n".join(span.shown)) // 2 + 100


def no_change(job: Job, hits: Sequence[Hit]) -> GiveUpError:
    if not hits:
        return GiveUpError(
            f"found no place to change; name the file. There are: {job.project.map()}"
        )
    place = f"{hits[0].path}:{hits[0].line.number}"
    return GiveUpError(f"the model gave no usable change for {place}; say it in another way")


def _fits_message(job: Job, change: SpanEdit) -> bool:
    """A single line must still be that line, and have gained any value that the message gives."""
    message = job.message
    old, new = "\n".join(change.span.lines), "\n".join(change.lines)
    if message.is_echoed_in(change.added) or _differ_in_style_alone(old, new):
        return False
    if len(change.span.lines) > 1:  # There the message's values may only be examples.
        return set(re.findall(_DEFINED, old)) <= set(re.findall(_DEFINED, new))
    wanted = [one for one in (*numbers_in(message.text), *message.quotations) if one not in old]
    has_value = not wanted or any(value in new for value in wanted)
    return has_value and len(change.lines) == 1 and _likeness(old, new) >= _STILL_THE_LINE


def _differ_in_style_alone(old: str, new: str) -> bool:
    return re.sub(r"[\s\"',]", "", old) == re.sub(r"[\s\"',]", "", new)
