"""Questions about the project. An answer rests on lines that were shown, or says that it can't."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence

from chi.core.markdown import inline_code
from chi.core.text import one_line, plural
from chi.core.threads import in_thread
from chi.core.work import named
from chi.features.scaffold.guided.asking import fenced
from chi.features.scaffold.guided.commands import execute, shell_path
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.locating import Hit
from chi.features.scaffold.guided.manifests import is_manifest
from chi.features.scaffold.guided.outline import Line
from chi.features.scaffold.guided.spans import Span, read_span, read_spans
from chi.features.scaffold.guided.versions import declarations
from chi.workspace.search.terms import phrases, root, terms

# So many places are shown, of those that score this share of the best; less will do for a setting
# beside it.
_PLACES, _CLOSE, _SIBLING = 3, 0.8, 0.5
_AROUND, _BLOCK_LINES, _FILE_LINES, _CITED_LINES, _LINE_CHARS = 2, 20, 40, 8, 200
_ANSWER_TOKENS = 120
_LISTED_FILES, _SHOWN_GIT_LINES = 20, 20
# What can be checked against the lines: numbers, names of code and files, and quotations.
_CLAIM = re.compile(r"\d+(?:\.\d+)*|\w+(?:[_./]\w+)+|\b[A-Za-z]+[a-z][A-Z]\w*|(?<=`)[\w-]+(?=`)")
_LOG = "git log -{} --date=short --format='%h %s (%an, %ad)'"


async def look_up(job: Job) -> str:
    hits = await job.find_lines()
    if hits and hits[0].in_key == {"version"} and not hits[0].line.scope:
        own = [one.line for one in await in_thread(lambda: declarations(job.project))]
        hits = [hit for hit in hits if hit.line in own] or hits
    best = _best_places(job, hits)
    # "What does setup.py do?" has no word to look for.
    files = [file for file in job.message.files if file in job.project.texts][:1]
    whole = [(file, 1, min(len(job.project.lines(file)), _FILE_LINES)) for file in files]
    if not (spans := await _read(job, best, whole)):
        return f"I don't know: nothing in the files matches that. There are: {job.project.map()}"
    answer = await _answer_from(job, spans, best)
    if not _takes_words_from(job, answer, spans):
        others = _next_places(hits, spans)
        if more := await _read(job, others, []):
            second = await _answer_from(job, more, others)
            if _takes_words_from(job, second, more):
                answer, spans, best = second, more, others
    if answer:
        return f"{answer}\n\n{_support(job, answer, spans, best)}"
    return f"I don't know. The closest place is {_support(job, '', spans, best)}"


async def _read(job: Job, hits: Sequence[Hit], otherwise: list[tuple[str, int, int]]) -> list[Span]:
    ranges = [_range_of(job, hit, is_best=hit is hits[0]) for hit in hits] or otherwise
    return await read_spans(job.steps, ranges) if ranges else []


async def _answer_from(job: Job, spans: Sequence[Span], hits: Sequence[Hit]) -> str:
    """Empty if the model's answer has a number or a name that the lines lack."""
    # The best comes last, next to the question.
    excerpts = "\n".join(f"{_heading(one, hits)}\n{fenced(_short(one))}" for one in spans[::-1])
    question = f"{excerpts}\n{job.message.text}"
    answer = (await job.asker.text("answer", question, _ANSWER_TOKENS)).strip()
    answer = answer.partition("\n\n")[0].partition("```")[0].strip()
    return answer if all(_is_shown(claim, question) for claim in _CLAIM.findall(answer)) else ""


def _takes_words_from(job: Job, answer: str, spans: Sequence[Span]) -> bool:
    """An answer that adds nothing of the lines to the question says, in effect, that they fail."""
    shown = set(terms(" ".join(text for span in spans for text in (span.path, *span.lines))))
    telling = {term for phrase in phrases(answer) for term in phrase} if answer else set()
    added = (telling - set(terms(job.message.text))) & shown
    return bool(_CLAIM.search(answer) and added) or any(len(term) > 3 for term in added)


def _next_places(hits: Sequence[Hit], shown: Sequence[Span]) -> list[Hit]:
    places: list[Hit] = []
    for hit in hits:
        numbers = (
            range(one.first, one.first + len(one.lines)) for one in shown if one.path == hit.path
        )
        is_new = not any(hit.line.number in each for each in numbers)
        if is_new and not any(_are_alike(hit.line, one.line) for one in places):
            places.append(hit)
        if len(places) > _PLACES:
            break
    return places


async def is_in_project(job: Job) -> bool:
    """Whether a key of the project is what a question is about, though the model thought not."""
    if job.message.has_data or re.search(r"(?i)git|commit|chang", job.message.text):
        return False
    hits = (await job.find_lines())[:1]
    return any(len(hit.in_key) > (0 if is_manifest(hit.path) else 1) for hit in hits)


async def where(job: Job) -> str:
    """Where a name is defined is a fact, which a model could only garble."""
    hits = await job.find_lines()
    named = [
        hit.line for hit in hits if hit.line.key in job.message.names and not hit.line.is_local
    ]
    if not (named and named[0] is hits[0].line):
        return await look_up(job)
    line = named[0]
    span = await read_span(job.steps, line.path, line.number, line.number)
    return f"`{line.key}` is defined in {span.place}: {_as_code(span.lines[0])}"


def _best_places(job: Job, hits: Sequence[Hit]) -> list[Hit]:
    places: list[Hit] = []
    for hit in hits:
        if len(places) == _PLACES or hit.score < _SIBLING * hits[0].score:
            break
        is_sibling = hit.line.has_default and hit.line.parents == hits[0].line.parents != ()
        is_named = hit.line.is_function and hit.line.key in job.message.identifiers
        if hit.score < _CLOSE * hits[0].score and not (is_sibling or is_named):
            continue
        is_copy = any(_are_alike(hit.line, one.line) for one in places)
        is_beside = any(
            one.path == hit.path and abs(one.line.number - hit.line.number) <= _AROUND
            for one in places
        )
        if not (is_copy or (is_beside and hit.line.role != "setting")):
            places.append(hit)
    # A script that only runs another one says nothing by itself.
    scripts = re.findall(r"npm run ([\w:-]+)", places[0].line.text) if places else []
    return places + [hit for hit in hits if hit.line.key in scripts[:1] and hit not in places][:1]


def _are_alike(one: Line, other: Line) -> bool:
    is_namesake = one.is_function and other.is_function and one.key == other.key != "__init__"
    return is_namesake or one.text.strip() == other.text.strip()


def _range_of(job: Job, hit: Hit, *, is_best: bool) -> tuple[str, int, int]:
    """As few lines as will do: each one more takes time, and may be taken for the answer."""
    line = hit.line
    if line.role in ("definition", "list"):
        is_asked_about = is_best or line.key in job.message.identifiers
        length = _BLOCK_LINES if is_asked_about and not _has_named_value(hit) else _AROUND
        return line.path, line.number, min(line.last, line.number + length)
    if line.role in ("setting", "entry"):
        return line.path, line.number, line.number
    last = min(line.number + _AROUND, len(job.project.lines(line.path)))
    return line.path, max(line.number - 1, 1), last


def _has_named_value(hit: Hit) -> bool:
    labels = " ".join(value.label for value in hit.line.values).lower()
    return any(word[:3] in labels for word in hit.in_key)


def _heading(span: Span, hits: Sequence[Hit]) -> str:
    shown = (hit.line for hit in hits if hit.path == span.path and hit.line.number >= span.first)
    line = min(shown, key=lambda one: one.number, default=None)
    return f"{span.path}, in {'.'.join(line.scope)}" if line and line.scope else span.path


def _is_shown(claim: str, text: str) -> bool:
    return bool(re.search(rf"(?<!\d)(?<!\d\.){re.escape(claim)}(?!\.?\d)", text))


def _short(span: Span) -> list[str]:
    return [line[:_LINE_CHARS] for line in span.shown if line.strip() and "```" not in line]


def _as_code(line: str) -> str:
    return inline_code(one_line(line, _LINE_CHARS))


def _support(job: Job, answer: str, spans: Sequence[Span], hits: Sequence[Hit]) -> str:
    """The shown line that has most of what the answer adds to the question, with its place."""
    added = set(terms(" ".join(_CLAIM.findall(answer)) or answer)) - set(terms(job.message.text))
    scores = {(hit.path, hit.line.number): hit.score / hits[0].score for hit in hits}
    lines = [(span, *each) for span in spans for each in enumerate(span.lines, span.first)]
    counts = Counter(term for _, _, line in lines for term in set(terms(line)))

    def support(entry: tuple[Span, int, str]) -> float:
        span, number, line = entry
        shared = sum(1 / counts[term] for term in added.intersection(terms(line)))
        is_file_said = span.path in answer
        return min(shared, 2) + (2 if is_file_said else 0) + 2 * scores.get((span.path, number), 0)

    span, number, line = max(lines, key=support)
    if len(span.lines) > 1 and not (added and _CLAIM.search(answer)):
        # The answer says nothing exact, so its lines have to.
        return f"{span.place}:\n{fenced(_short(span)[:_CITED_LINES])}"
    return f"{span.path}:{number}: {_as_code(line)}"


async def list_files(job: Job) -> str:
    """The model says which files are meant, and the host counts them."""
    folder = _folder_meant(job)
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


def _folder_meant(job: Job) -> str:
    """The folder that is named, else one at the top for which the model and the message agree."""
    if job.message.folders:
        return f"{job.message.folders[-1]}/"
    said = {root(term) for term in terms(job.message.text)} & set(map(root, terms(job.topic)))
    tops = sorted(one for one in job.project.folders if "/" not in one and root(one) in said)
    return f"{tops[0]}/" if tops else ""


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
