"""Changing and removing lines: find the place, show it, and take the model's rewrite."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from chi.features.scaffold.guided.asking import fenced
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.locating import Hit, key_of, numbers_in, opens_block
from chi.features.scaffold.guided.spans import Change, Span, read_span, rewritten
from chi.features.scaffold.guided.steps import GiveUpError
from chi.workspace.search.kinds import is_changelog, is_test
from chi.workspace.search.passages import Passage

_WHOLE_FUNCTION, _WHOLE_FILE, _AROUND = 30, 80, 4
# Another place is tried only if it matches nearly as well as the best.
_RIVAL, _MOST_PLACES = 0.85, 3
# Below this score, no line stands out.
_TELLING = 6
_FEW = 3
_FUNCTION = re.compile(r"\s*(?:export\s+)?(?:async\s+)?(?:def|function|func|fn)\b|.*(=>|\)\s*\{)")
_VERSION = re.compile(r"""["']\d+\.\d+\.[\w.+-]+["']""")


async def edit(job: Job) -> str:
    hits = await job.find_lines()
    for path, first, last in _places(job, hits):
        span = await read_span(job.steps, path, first, last)
        if change := _swap(job, span) or await _respell(job, span) or await rewrite(job, span):
            return "\n".join([await job.apply(change), *await _keep_in_step(job, change, hits)])
    raise no_change(job, hits)


def _swap(job: Job, span: Span) -> Change | None:
    """For a message with two quotations, of which the line has one: no model need copy the rest."""
    quotations = [each for each in job.message.quotations if each not in job.message.files]
    present = [each for each in quotations if span.lines[0].count(each) == 1]
    if len(span.lines) > 1 or len(quotations) != 2 or present != quotations[:1]:
        return None
    change = Change(span, (span.lines[0].replace(quotations[0], quotations[1]),))
    return change if change.parses(job.project) else None


async def _respell(job: Job, span: Span) -> Change | None:
    """For a message that points at a word of the line, and gives no other in its place.

    Asked for the whole line, a weak model copies the mistake.
    """
    line, message = span.lines[0], job.message
    words = [word for word in message.words if word.isalpha() and re.search(rf"\b{word}\b", line)]
    quoted = [word for word in words if message.quotations == [word]]
    if len(span.lines) > 1 or numbers_in(message.text) or not quoted:
        return None
    word = await job.asker.line("spelling", f"{line.strip()}\n{quoted[0]}")
    if (
        word == quoted[0]
        or not word.isalpha()
        or SequenceMatcher(None, word, quoted[0]).ratio() < 0.7
    ):
        return None
    return Change(span, (re.sub(rf"\b{quoted[0]}\b", word, line),))


async def rewrite(job: Job, span: Span, *, may_only_delete: bool = False) -> Change | None:
    """None if no reply is a change that parses and has what the message spells out."""
    for number, temperature in enumerate(job.temperatures, 1):
        # The last try shows a docstring too, in case that is what should change.
        shown = span.without_docstring() if number < len(job.temperatures) else span
        question = f"{span.path}\n{fenced(shown.shown)}\nRewrite this. {job.message.text}"
        reply = await job.asker.block("rewrite", question, room_for(span), temperature)
        change = rewritten(shown, reply or shown.shown)
        is_new = change.added or (may_only_delete and not change.is_empty)
        if (
            is_new
            and not job.message.is_echoed_in(change.added)
            and _has_new_values(job, change)
            and change.parses(job.project)
        ):
            return change
    return None


def room_for(span: Span) -> int:
    """Tokens enough for the span and a few more lines."""
    return len("\n".join(span.shown)) // 2 + 100


def no_change(job: Job, hits: Sequence[Hit]) -> GiveUpError:
    if not hits:
        return GiveUpError(
            f"found no place to change; name the file. There are: {job.project.map()}"
        )
    place = f"{hits[0].path}:{hits[0].number}"
    return GiveUpError(f"the model gave no usable change for {place}; say it in another way")


def _has_new_values(job: Job, change: Change) -> bool:
    """If the message has numbers or quotations that the span lacks, one must have gone in."""
    numbers = numbers_in(job.message.text)
    quotations = [each for each in job.message.quotations if each not in job.message.files]
    old, new = "\n".join(change.span.lines), "\n".join(change.lines)
    is_code = len(change.span.lines) > 1  # There they may only be examples of what it must do.
    wanted = [value for value in (*numbers, *quotations) if value not in old]
    return is_code or not wanted or any(value in new for value in wanted)


def _places(job: Job, hits: Sequence[Hit]) -> Iterator[tuple[str, int, int]]:
    files = job.message.files or job.message.hinted_files
    stands_out = any(hit.path in files for hit in hits[:1])
    if files and not stands_out and (size := len(job.project.lines(files[0]))) <= _WHOLE_FILE:
        yield files[0], 1, size
        return
    if job.last_edit and not files and not any(is_singled_out(job, hit) for hit in hits[:1]):
        yield job.last_edit
        return
    close = (hit for hit in hits if hit.score >= _RIVAL * hits[0].score)
    rivals = (hit for hit in close if hit.path in files or is_singled_out(job, hit))
    yield from list(dict.fromkeys(_range_of(job, hit, hits) for hit in rivals))[:_MOST_PLACES]


def is_singled_out(job: Job, hit: Hit) -> bool:
    """Whether the message says enough to single out this line."""
    words = [word for word in hit.matched if not word[0].isdigit()]
    in_key = any(word in key_of(hit.line).lower() for word in words)
    # A word that few lines have, such as a misspelled one, is as good as a quotation.
    is_rare = any(len(word) > 4 and job.project.count(word) <= _FEW for word in words)
    is_quoted = any(each in hit.line for each in job.message.quotations)
    return len(words) > 1 or in_key or is_rare or is_quoted


def _range_of(job: Job, hit: Hit, hits: Sequence[Hit]) -> tuple[str, int, int]:
    """One line where that will do, since a weak model spoils what it has to copy."""
    passage, number = hit.passage, hit.number
    if any(each in hit.line for each in job.message.quotations if len(each) > 2):
        return hit.path, number, number
    if _is_function(passage) and set(passage.defines) & set(job.message.names):
        if passage.last_line - passage.first_line < _WHOLE_FUNCTION + _docstring_lines(passage):
            return hit.path, passage.first_line, passage.last_line
        inside = (each for each in hits if each.passage == passage and len(each.matched) > 1)
        number = next(inside, hit).number
    elif not opens_block(hit.line):
        return hit.path, number, number
    first = number if number == hit.number else max(number - _AROUND, passage.first_line)
    return hit.path, first, min(number + _AROUND * 2, passage.last_line)


def _is_function(passage: Passage) -> bool:
    return any(_FUNCTION.match(line) for line in passage.text.split("\n")[:6])


def _is_entry(hit: Hit) -> bool:
    return not opens_block(hit.line)


def _docstring_lines(passage: Passage) -> int:
    return len(Span("", 0, tuple(passage.text.split("\n"))).without_docstring().hidden)


async def _keep_in_step(job: Job, change: Change, hits: Sequence[Hit]) -> list[str]:
    """A version is often declared twice, in the manifest and in the code."""
    old, new = (_VERSION.findall("\n".join(lines)) for lines in (change.span.lines, change.lines))
    if job.message.files or not (len(old) == len(new) == 1 and old != new):
        return []
    before, after, key = old[0][1:-1], new[0][1:-1], key_of(change.span.lines[0]).strip("_").lower()
    reports = []
    for hit in hits:
        is_copy = key and key_of(hit.line).strip("_").lower() == key and before in hit.line
        is_elsewhere = hit.path != change.span.path
        if is_copy and is_elsewhere and not (is_test(hit.path) or is_changelog(hit.path)):
            span = await read_span(job.steps, hit.path, hit.number, hit.number)
            reports.append(await job.apply(Change(span, (span.lines[0].replace(before, after),))))
    return reports


async def remove(job: Job) -> str:
    """A whole definition that the message names, or else the line that fits it best."""
    # The line that opens a list can't go without the list.
    hits = [one for one in await job.find_lines() if _is_function(one.passage) or _is_entry(one)]
    if not hits or hits[0].score < _TELLING:
        raise no_change(job, [])
    hit, passage = hits[0], hits[0].passage
    if _is_function(passage) and key_of(hit.line) in job.message.names:
        following = job.project.lines(hit.path)[passage.last_line :]
        blanks = next((at for at, line in enumerate(following) if line.strip()), 0)
        span = await read_span(job.steps, hit.path, passage.first_line, passage.last_line + blanks)
        return await job.apply(Change(span, ()))
    span = await read_span(job.steps, hit.path, hit.number, hit.number)
    if "," not in hit.line.strip().rstrip(","):  # It holds one entry.
        if (change := Change(span, ())).parses(job.project):
            return await job.apply(change)
        # The last entry of a JSON list leaves a comma behind.
        span = await read_span(job.steps, hit.path, max(hit.number - 1, 1), hit.number)
        if (change := Change(span, (span.lines[0].removesuffix(","),))).parses(job.project):
            return await job.apply(change)
    if rewritten_line := await rewrite(job, span, may_only_delete=True):
        return await job.apply(rewritten_line)
    raise no_change(job, hits)
