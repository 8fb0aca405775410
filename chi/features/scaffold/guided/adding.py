"""Adding an entry, a function or a file. The model writes only what is new; the host places it."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Iterator, Sequence

from chi.core.threads import in_thread
from chi.features.scaffold.guided.asking import fenced
from chi.features.scaffold.guided.editing import edit, no_change, rewrite
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.locating import Hit, indentation, key_of, numbers_in, opens_block
from chi.features.scaffold.guided.spans import Change, Span, new_lines, read_span, read_spans
from chi.features.scaffold.guided.steps import GiveUpError
from chi.workspace.search.kinds import is_changelog, is_code, is_test
from chi.workspace.search.passages import Passage, split_passages
from chi.workspace.search.terms import root, terms

_SAMPLE_LINES, _SAMPLE_FUNCTION_LINES, _SAMPLE_CHARS = 3, 12, 100
_ENTRY_TOKENS, _FUNCTION_TOKENS, _FILE_TOKENS = 120, 400, 1200
_STRUCTURED = (".toml", ".json", ".yml", ".yaml", ".ini", ".cfg")
_BULLET = re.compile(r"\s*[-*] ")


async def add(job: Job) -> str:
    message = job.message
    if message.new_paths and not message.files and _is_about_new_file(job):
        return await create(job)
    if await in_thread(lambda: _names_new_function(job)):
        return await define(job)
    hits = await job.find_lines()
    # A source file that has none of the message's words is only mentioned, and not the place.
    named = [file for file in message.files or message.hinted_files if not is_code(file)]
    lists = [hit.path for hit in hits[:1] if is_code(hit.path) or hit.path.endswith(_STRUCTURED)]
    if not (paths := named or _requirements_file(job, hits) or lists):
        raise no_change(job, hits)
    path = await job.asker.choose("file", message.text, paths[::-1])
    hits = [hit for hit in hits if hit.path == path]
    if hits and is_code(path) and set(hits[0].passage.defines) & set(message.names):
        return await edit(job)  # It goes into a function that is there.
    if is_code(path) and not any(_opens_list(hit) or "[" in hit.line for hit in hits[:3]):
        return await define(job)
    if is_code(path) or path.endswith(_STRUCTURED):
        return await _add_to_list(job, path, hits)
    return await _add_to_text(job, path)


def _requirements_file(job: Job, hits: Sequence[Hit]) -> list[str]:
    """Such a file has no heading, so its name stands in, unless a list's heading fits better."""
    said = {root(term) for term in terms(f"{job.message.text} {job.topic}")}
    best = len(hits[0].matched) if hits and _opens_list(hits[0]) else 0
    fits = {}
    for path in job.project.texts:
        if re.search(r"requirements[^.]*\.(txt|in)$", path):
            name = {root(term) for term in terms(f"{os.path.splitext(path)[0]} dependencies")}
            fits[path] = len(name & said), -len(name)
    fitting = sorted((path for path in fits if fits[path][0] > best), key=fits.__getitem__)
    return fitting[-1:]


def _names_new_function(job: Job) -> bool:
    called = re.findall(r"([A-Za-z_$][\w$]*)\(", job.message.text)
    return bool(called) and not job.project.files_defining(called[0])


def _is_about_new_file(job: Job) -> bool:
    """A dotted word may also be a package or an entry, so the model must have named it too."""
    stem = os.path.splitext(os.path.basename(job.message.new_paths[0]).lstrip("."))[0]
    return not job.message.hinted_files and stem[:5].lower() in job.topic.lower()


async def _add_to_list(job: Job, path: str, hits: Sequence[Hit]) -> str:
    lines = job.project.lines(path)
    if not hits:
        return await _add_entry(job, path, len(lines), len(lines))
    best = hits[0]
    # The line that names the list says more than an entry of it that shares a word.
    heads = [hit for hit in hits if _opens_list(hit) and hit.score > best.score / 3]
    if "[" in best.line and best.line.rstrip(", ").endswith("]") and key_of(best.line):
        if change := await rewrite(job, await read_span(job.steps, path, best.number, best.number)):
            return await job.apply(change)
        raise no_change(job, hits)
    head = heads[0].number if heads else best.number
    return await _add_entry(job, path, head, _last_entry(lines, head) if heads else head)


def _opens_list(hit: Hit) -> bool:
    if is_code(hit.path):  # There most blocks hold statements.
        return bool(re.search(r"[=:]\s*[\[{(]\s*$", hit.line))
    return opens_block(hit.line)


def _last_entry(lines: Sequence[str], head: int) -> int:
    """The number of the last line in the list that line `head` opens."""
    opener, last = lines[head - 1], head
    is_table = opener.strip().startswith("[") and opener.strip().endswith("]")
    for number, line in enumerate(lines[head:], head + 1):
        is_outside = line.startswith("[") if is_table else indentation(line) <= indentation(opener)
        if line.strip() and is_outside and not (opener.endswith(":") and _BULLET.match(line)):
            break
        last = number if line.strip() else last
    return last


async def _add_to_text(job: Job, path: str) -> str:
    lines = job.project.lines(path)
    if not any(lines):
        return await create(job, path)
    bullets = [number for number, line in enumerate(lines, 1) if _BULLET.match(line)]
    if is_changelog(path) and bullets:  # Its newest entries are at the top.
        return await _add_entry(job, path, bullets[0], bullets[0], before=True)
    return await _add_entry(job, path, max(len(lines) - _SAMPLE_LINES + 1, 1), len(lines))


async def _add_entry(job: Job, path: str, head: int, last: int, *, before: bool = False) -> str:
    """Put new lines after line `last`, having shown line `head` and the last few."""
    span = await read_span(job.steps, path, head, last)
    span = span._replace(hidden=frozenset(range(1, len(span.lines) - _SAMPLE_LINES + 1)))
    sample = [line[:_SAMPLE_CHARS] for line in span.shown]
    question = f"{path}\n{fenced(sample)}\n{job.message.text}"
    for temperature in job.temperatures:
        reply = await job.asker.block("entry", question, _ENTRY_TOKENS, temperature)
        entry = [line for line in new_lines(span, reply or ()) if re.search(r"\w", line)]
        if not entry or job.message.is_echoed_in(entry):
            continue
        for lines in _with_entry(span, _with_users_number(job, entry), before=before):
            if not (change := Change(span, lines)).is_empty and change.parses(job.project):
                return await job.apply(change)
    raise GiveUpError(f"the model gave no usable line for {span.place}; say it in another way")


def _with_users_number(job: Job, entry: list[str]) -> list[str]:
    """A model writes the version that it remembers, whichever the user gave."""
    given, written = numbers_in(job.message.text), numbers_in("\n".join(entry))
    if len(given) == len(written) == 1:
        return [line.replace(min(written), min(given)) for line in entry]
    return entry


def _with_entry(span: Span, entry: list[str], *, before: bool) -> Iterator[tuple[str, ...]]:
    """The span with the entry in it, in each way that its commas might have to be."""
    *earlier, last = span.lines
    keys = [key_of(line) for line in span.lines]
    if len(entry) == 1 and (key := key_of(entry[0])) in filter(None, keys):  # It has a new value.
        old = span.lines[at := keys.index(key)]
        new = old[: indentation(old)] + entry[0].strip().rstrip(",") + re.findall(",?$", old)[0]
        yield (*span.lines[:at], new, *span.lines[at + 1 :])
        return
    margin = last[: indentation(last)]
    if not earlier and last.rstrip().endswith(("[", "{", "(")):
        margin += "    "
    *start, end = textwrap.indent(textwrap.dedent("\n".join(entry)), margin).split("\n")
    bare = end.rstrip(", ")
    if before:
        yield (*start, end, *span.lines)
    elif last.endswith(","):
        yield (*span.lines, *start, f"{bare},")
    else:
        # Python would join two strings with no comma between them, so that way comes first.
        if last.strip().startswith(('"', "'")):
            yield (*earlier, f"{last},", *start, bare)
        yield (*span.lines, *start, end)
        yield (*earlier, f"{last},", *start, bare)


async def define(job: Job) -> str:
    """A function at the end of a file, or a method at the end of the class that is named."""
    project, message = job.project, job.message
    if await in_thread(lambda: _is_defined_already(job)):
        return await edit(job)
    if message.new_paths and not message.files and is_code(message.new_paths[0]):
        return await create(job)
    hits = [hit for hit in await job.find_lines() if is_code(hit.path)]
    owner, owner_path = await in_thread(lambda: _class_named(job))
    paths = [*filter(is_code, message.files), *(hit.path for hit in hits if not is_test(hit.path))]
    if not (path := owner_path or next(iter(paths), None)):
        raise no_change(job, [])
    passages = [each for each in project.passages(path) if _is_in(each, owner)]
    if not passages:
        return await create(job, path)
    end = passages[-1].last_line
    samples = [(path, each.first_line, each.last_line) for each in _samples(passages, owner)]
    *shown, last_line = await read_spans(job.steps, [*samples, (path, end, end)])
    context = [line for span in shown for line in (*span.without_docstring().shown, "")]
    heading = f"class {owner} in {path}" if owner else path
    question = f"{heading}\n{fenced(context[:-1])}\n{message.text}"
    margin = " " * indentation(passages[-1].text) if owner else ""
    gap = [""] if owner or not path.endswith(".py") else ["", ""]
    for temperature in job.temperatures:
        reply = await job.asker.block("define", question, _FUNCTION_TOKENS, temperature)
        if code := _new_definition(job, path, reply or ()):
            lines = textwrap.indent(code, margin).split("\n")
            change = Change(last_line, (*last_line.lines, *gap, *lines))
            if change.parses(project):
                return await job.apply(change)
    raise GiveUpError(f"the model gave no usable code for {path}; say it in another way")


def _is_defined_already(job: Job) -> bool:
    """Whether the model's topic is a function that the message names, and that exists."""
    name = "".join(re.findall(r"[\w$]+", job.topic)[:1])
    definition = re.compile(rf"\b(def|function|func|fn) {re.escape(name)}\(")
    exists = name in job.message.names and any(map(definition.search, job.project.texts.values()))
    return exists and not _names_new_function(job)


def _class_named(job: Job) -> tuple[str, str]:
    """The class that the message names, and its file. Both empty if it names none."""
    for path in filter(is_code, job.message.files or job.project.texts):
        classes = re.findall(r"(?m)^(?:export )?class (\w+)", job.project.texts.get(path, ""))
        if (named := [name for name in classes if name in job.message.names]) and not is_test(path):
            return named[0], path
    return "", ""


def _is_in(passage: Passage, owner: str) -> bool:
    if owner:
        return passage.name.partition(".")[0] == owner
    return not passage.text.startswith("if __name__")


def _samples(passages: Sequence[Passage], owner: str) -> list[Passage]:
    """What shows the style, and a class's attributes: its constructor, or a short function."""
    functions = [each for each in passages if each.defines and each.name != owner]
    constructors = [each for each in functions if each.name.endswith(("__init__", "constructor"))]
    short = [one for one in functions if one.last_line - one.first_line < _SAMPLE_FUNCTION_LINES]
    return constructors[:1] if owner and constructors else short[-1:]


def _new_definition(job: Job, path: str, reply: Sequence[str]) -> str:
    """Of all that the model wrote, the definition that the message names, with its imports."""
    known = {name for each in job.project.passages(path) for name in each.defines}
    passages = split_passages(path, textwrap.dedent("\n".join(reply)))
    new = [each for each in passages if set(each.defines) - known and "(" in each.text]
    named = [each for each in new if set(each.defines) & set(job.message.names)]
    if not (chosen := (named or new)[:1]):
        return ""
    code = textwrap.dedent(chosen[0].text)
    imports = [line for line in reply if re.match(r"(import|from) \w", line)]
    needed = [line for line in imports if line not in job.project.lines(path)]
    needed = [line for line in needed if re.search(rf"\b{re.escape(line.split()[-1])}\b", code)]
    return "\n".join([*needed, "", "", code]).strip("\n")


async def create(job: Job, path: str = "") -> str:
    if not path:
        path = job.message.new_paths[0]
        if "/" not in path and job.message.folders:
            path = os.path.join(job.message.folders[-1], path)
    question = f"{path}\n{job.message.text}"
    for temperature in job.temperatures:
        if (lines := await job.asker.block("create", question, _FILE_TOKENS, temperature)) is None:
            continue
        if Change(Span(path, 1, ("",)), tuple(lines)).parses(job.project):
            await job.steps.call("write", path=path, content="".join(f"{x}\n" for x in lines))
            return f"Created {path}."
    raise GiveUpError(f"the model gave no usable text for {path}; say it in another way")
