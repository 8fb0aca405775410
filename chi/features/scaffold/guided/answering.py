"""Questions about the project. An answer rests on lines that were shown, or says that it can't."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence

from chi.core.text import one_line, plural
from chi.core.work import named
from chi.features.scaffold.guided.asking import fenced
from chi.features.scaffold.guided.commands import execute, shell_path
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.locating import Hit, key_of
from chi.features.scaffold.guided.spans import Span, read_spans
from chi.workspace.search.terms import terms

_PLACES, _BEFORE, _AFTER = 3, 2, 4
_DEFINITION_LINES, _LINE_CHARS = 24, 200
_ANSWER_TOKENS = 120
_LISTED_FILES, _SHOWN_GIT_LINES = 20, 20
# What can be checked against the lines: numbers, names of code and files, and quotations.
_CLAIM = re.compile(r"\d+(?:\.\d+)*|\w+(?:[_./]\w+)+|\b[A-Za-z]+[a-z][A-Z]\w*|(?<=`)[\w-]+(?=`)")
_LOG = "git log -{} --date=short --format='%h %s (%an, %ad)'"


async def look_up(job: Job) -> str:
    hits = await job.find_lines()
    spans = await read_spans(job.steps, ranges) if (ranges := _ranges(job, hits)) else []
    if not spans:
        return f"I don't know: nothing in the files matches that. There are: {job.project.map()}"
    # The best comes last, next to the question.
    excerpts = "\n".join(f"{span.path}\n{fenced(_short(span))}" for span in reversed(spans))
    question = f"{excerpts}\n{job.message.text}"
    for temperature in job.temperatures[:2]:
        answer = (await job.asker.text("answer", question, _ANSWER_TOKENS, temperature)).strip()
        answer = answer.partition("\n\n")[0].partition("```")[0].strip()
        if answer and all(claim in question for claim in _CLAIM.findall(answer)):
            return f"{answer}\n\n{_support(job, answer, spans, hits)}"
    return f"I don't know. The closest place is {_support(job, '', spans, hits)}"


def _ranges(job: Job, hits: Sequence[Hit]) -> list[tuple[str, int, int]]:
    ranges: list[tuple[str, int, int]] = []
    for hit in hits:
        if len(ranges) == _PLACES or hit.score < hits[0].score / 2:
            break
        if not any(path == hit.path and a <= hit.number <= b for path, a, b in ranges):
            is_asked_about = not ranges and key_of(hit.line) in job.message.names
            last = hit.number + (_DEFINITION_LINES if is_asked_about else _AFTER)
            first = max(hit.number - _BEFORE, hit.passage.first_line)
            ranges.append((hit.path, first, min(last, hit.passage.last_line)))
    if not ranges:  # "What does setup.py do?" has no word to look for.
        files = [file for file in job.message.files if file in job.project.texts][:1]
        return [(file, 1, min(len(job.project.lines(file)), 40)) for file in files]
    return ranges


def _short(span: Span) -> list[str]:
    return [line[:_LINE_CHARS] for line in span.shown if line.strip() and "```" not in line]


def _support(job: Job, answer: str, spans: Sequence[Span], hits: Sequence[Hit]) -> str:
    """The shown line that has most of what the answer adds to the question, with its place."""
    added = set(terms(" ".join(_CLAIM.findall(answer)) or answer)) - set(terms(job.message.text))
    scores = {(hit.path, hit.number): hit.score / hits[0].score for hit in hits}
    lines = [
        (span.path, number, line)
        for span in spans
        for number, line in enumerate(span.lines, span.first)
    ]
    counts = Counter(term for _, _, line in lines for term in set(terms(line)))

    def support(entry: tuple[str, int, str]) -> float:
        shared = sum(1 / counts[term] for term in added.intersection(terms(entry[2])))
        return min(shared, 2) + (2 if entry[0] in answer else 0) + 2 * scores.get(entry[:2], 0)

    path, number, line = max(lines, key=support)
    if not _CLAIM.search(answer):  # The answer says nothing exact, so its lines have to.
        near = [text for at, n, text in lines if at == path and abs(n - number) <= 1]
        return f"{path}:{number}:\n{fenced(_short(Span(path, number, tuple(near))))}"
    quoted = one_line(line, _LINE_CHARS)
    return f"{path}:{number}: " + (f"`` {quoted} ``" if "`" in quoted else f"`{quoted}`")


async def list_files(job: Job) -> str:
    """The model says which files are meant, and the host counts them."""
    folder = f"{job.message.folders[-1]}/" if job.message.folders else ""
    files = [file for file in job.project.files if file.startswith(folder)]
    endings = Counter(os.path.splitext(file)[1] for file in files)
    patterns = [folder or ".", *(f"{folder}*{end}" for end, _ in endings.most_common(30) if end)]
    commands = [f"ls {pattern}" for pattern in patterns]
    ending = (await job.asker.choose("look", job.message.text, commands)).partition("*")[2]
    await job.steps.call("glob", pattern=f"{folder}**/*{ending}")
    names = [file.removeprefix(folder) for file in files if file.endswith(ending)]
    count = plural(len(names), f"{ending} file".strip())
    direct = sum("/" not in name for name in names)
    nested = f" ({direct} outside its subfolders)" if 0 < direct < len(names) else ""
    return f"{count} in {folder or 'the project'}{nested}: {named(names, _LISTED_FILES)}"


async def git_log(job: Job) -> str:
    about = "".join(f" -- {shell_path(file)}" for file in job.message.files[:1])
    numbers = [word for word in job.message.words if word.isdigit() and len(word) < 3]
    count = numbers[0] if numbers else 1 if "-1" in job.topic.split() or about else 3
    files = " --name-only" if count == 1 and not about else ""
    return await _shown(job, _LOG.format(count) + files + about, "There is no commit.")


async def git_count(job: Job) -> str:
    return f"{await execute(job, 'git rev-list --count HEAD')} commits."


async def git_status(job: Job) -> str:
    return await _shown(job, "git status --short", "There are no uncommitted changes.")


async def git_branches(job: Job) -> str:
    return await _shown(job, "git branch", "There is no branch yet.")


async def git_tags(job: Job) -> str:
    return await _shown(job, "git tag --sort=-creatordate", "There are no tags.")


async def _shown(job: Job, command: str, if_empty: str) -> str:
    """git's own words, which a weak model could only garble."""
    if not (lines := (await execute(job, command)).replace("```", "` ` `").splitlines()):
        return if_empty
    more = len(lines) - _SHOWN_GIT_LINES
    shown = fenced([*lines[:_SHOWN_GIT_LINES], *([f"… and {more} more"] if more > 0 else [])])
    return f"From `{' '.join(command.split()[:2])}`:\n{shown}"
