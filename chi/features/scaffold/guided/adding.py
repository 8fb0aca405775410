"""Adding something: a file, a definition, an entry of a list, or a line of text."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Sequence

from chi.core.threads import in_thread
from chi.features.scaffold.guided import dependencies, lists
from chi.features.scaffold.guided.asking import fenced
from chi.features.scaffold.guided.defining import create, define, new_names
from chi.features.scaffold.guided.editing import edit, no_change
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.locating import Hit
from chi.features.scaffold.guided.manifests import is_manifest, lists_dependencies
from chi.features.scaffold.guided.outline import Line, indentation, is_requirements, is_structured
from chi.features.scaffold.guided.spans import new_lines, read_span
from chi.features.scaffold.guided.steps import GiveUpError
from chi.workspace.search.kinds import is_changelog, is_code

_SAMPLE_LINES, _SAMPLE_CHARS, _TEXT_TOKENS = 3, 100, 120
# A list is taken for the place if it scores at least this share of the best line.
_LIST_SHARE = 0.35
# A constant that the message spells out, as in `add LIMIT = 3 to Cart`.
_ASSIGNMENT = re.compile(r"""\b[A-Z][A-Z\d_]+ = (?:\(.*\)|\[.*\]|\{.*\}|".*?"|'.*?'|[\w.-]*\w)""")
_BULLET = re.compile(r"\s*[-*] +")


async def add(job: Job) -> str:
    message = job.message
    if message.new_paths and not message.files and _is_about_new_file(job):
        return await create(job)
    named = [file for file in message.files or message.hinted_files if not is_code(file)]
    path = await job.asker.choose("file", message.text, named[::-1]) if named else ""
    may_be_manifest = not path or is_manifest(path)
    if is_requirements(path) or (may_be_manifest and dependencies.is_mentioned(job)):
        return await dependencies.install(job)
    if os.path.basename(path) == ".gitignore":
        return await ignore(job, path)
    if path and not is_structured(path):
        return await _add_to_text(job, path)
    return await _add_to_structure(job, path)


async def _add_to_structure(job: Job, path: str) -> str:
    """To code or configuration. `path` is the file of configuration that is named, if one is."""
    message = job.message
    hits = [hit for hit in await job.find_lines() if hit.path == path or not path]
    starts = (line for file in message.files for line in job.project.outline(file))
    best = hits[0].line if hits else next(starts, None)
    if (statement := _ASSIGNMENT.search(message.text)) and best and is_code(best.path):
        return await _add_assignment(job, best, statement[0])
    texts = [one for one in message.quotations if " " in one]
    if len(texts) == 2 and best and texts[0] in best.text:
        return await edit(job)  # One text is to take the place of another.
    head = _list_meant(job, hits)
    is_into_a_list = head and (head.key in message.identifiers or not is_code(head.path))
    if _is_in_named_function(job, hits) and not is_into_a_list:
        return await edit(job)
    if not (path or is_into_a_list) and await in_thread(lambda: bool(new_names(job))):
        return await define(job)
    if head and lists_dependencies(head):
        return await dependencies.install(job)
    if head:
        return await lists.add_entry(job, head)
    if path:
        return await _add_to_text(job, path)
    if any(map(is_code, (*message.files, *message.hinted_modules))):
        return await define(job)
    raise no_change(job, [])


async def _add_assignment(job: Job, best: Line, statement: str) -> str:
    """After the last one in the class that is named, or else at the top level of the file."""
    parents = (*best.parents, best) if best.role == "definition" and not best.is_function else ()
    peers = [one for one in job.project.outline(best.path) if one.parents == parents]
    if not (settings := [one for one in peers if one.role in ("setting", "list")]):
        return await (edit(job) if parents else job.append(best.path, ["", statement]))
    last = next(one for one in job.project.outline(best.path) if one.number == settings[-1].last)
    margin = settings[-1].text[: indentation(settings[-1].text)]
    return await job.replace(last, last.text, margin + statement)


def _list_meant(job: Job, hits: Sequence[Hit]) -> Line | None:
    """The list that the message names, or that holds the entry which is most like it."""
    close = [hit for hit in hits if hit.score >= _LIST_SHARE * hits[0].score]
    # A manifest's lists are the ones that people add to by name.
    named = [
        hit for hit in close if hit.in_key and hit.line.role == "list" and is_manifest(hit.path)
    ]
    is_spelled_out = any(hit.line.key in job.message.identifiers for hit in close[:1])
    for hit in close if is_spelled_out or job.message.files else (*named, *close):
        line = hit.line
        if line.role == "definition" and line.key in job.message.identifiers:
            break
        if line.role == "list" and not line.is_local and hit.matched:
            return line
        if line.role == "entry" and len(hit.matched) > 1 and line.parents:
            return line.parents[-1]
    return None


def _is_in_named_function(job: Job, hits: Sequence[Hit]) -> bool:
    """Whether it goes into a function that is there, as a parameter or a docstring does."""
    calls = re.findall(r"([\w$]+)\(", job.message.text)
    functions = [hit.line.key for hit in hits[:3] if hit.line.is_function]
    is_named = any(name in job.message.identifiers for name in functions)
    return is_named and all(name in functions for name in calls[:1])


def _is_about_new_file(job: Job) -> bool:
    """A dotted word may also be a package or an entry, so the model must have named it too."""
    stem = os.path.splitext(os.path.basename(job.message.new_paths[0]).lstrip("."))[0]
    return not job.message.hinted_files and stem[:5].lower() in job.topic.lower()


async def ignore(job: Job, path: str = ".gitignore") -> str:
    message = job.message
    words = [word for word in (*message.quotations, *message.words) if not word.endswith(path)]
    if not (patterns := [word for word in dict.fromkeys(words) if re.search(r"[./*]", word)]):
        patterns = [await job.asker.copied("copy", f"{message.text}\nWhat is ignored?", words)]
    if new := [pattern for pattern in patterns if pattern not in job.project.lines(path)]:
        return await job.append(path, new)
    return f"{path} has {', '.join(patterns)} already."


async def _add_to_text(job: Job, path: str) -> str:
    lines = job.project.outline(path)
    if not lines:
        return await create(job, path)
    bullets = [line for line in lines if _BULLET.match(line.text)]
    if is_changelog(path) and bullets:  # Its newest entries are at the top.
        bullet = "".join(_BULLET.findall(bullets[0].text)[:1])
        return await job.replace(bullets[0], bullet + await _entry_text(job), bullets[0].text)
    if job.message.quotations:
        bullet = "".join(_BULLET.findall(lines[-1].text)[:1]) if lines[-1] in bullets else ""
        return await job.append(path, [bullet + await _entry_text(job)])
    return await job.append(path, await _written_lines(job, lines))


async def _entry_text(job: Job) -> str:
    message = job.message
    if message.quotations:
        return max(message.quotations, key=len)
    return message.text.partition(": ")[2] or await job.asker.line("note", message.text, 60)


async def _written_lines(job: Job, lines: Sequence[Line]) -> list[str]:
    """The model's new lines for the end of a file, having been shown the last few."""
    path = lines[0].path
    span = await read_span(job.steps, path, lines[-_SAMPLE_LINES:][0].number, lines[-1].number)
    question = (
        f"{path}\n{fenced([line[:_SAMPLE_CHARS] for line in span.shown])}\n{job.message.text}"
    )
    for temperature in job.temperatures:
        reply = await job.asker.block("entry", question, _TEXT_TOKENS, temperature)
        new = [line for line in new_lines(span, reply or ()) if re.search(r"\w", line)]
        if new and not job.message.is_echoed_in(new):
            new = textwrap.dedent("\n".join(new)).split("\n")
            if os.path.basename(path) == "Makefile":
                return ["", *(f"\t{one.strip()}" if indentation(one) else one for one in new)]
            return new
    raise GiveUpError(f"the model gave no usable line for {span.place}; put the text in quotes")
