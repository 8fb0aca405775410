"""A new function, class or file. The model writes only what is new, and the host places it."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Sequence

from chi.core.threads import in_thread
from chi.features.scaffold.guided import lists
from chi.features.scaffold.guided.asking import fenced
from chi.features.scaffold.guided.editing import edit, no_change
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.outline import indentation
from chi.features.scaffold.guided.spans import Span, SpanEdit, read_spans
from chi.features.scaffold.guided.steps import GiveUpError
from chi.workspace.search.kinds import is_code, is_test
from chi.workspace.search.passages import Passage, split_passages

_SAMPLE_FUNCTION_LINES = 12
_FUNCTION_TOKENS, _FILE_TOKENS = 400, 1200


def new_names(job: Job) -> list[str]:
    """What the message writes as a call, or as a name of code, and no file has. It blocks."""
    called = re.findall(r"([A-Za-z_$][\w$]*)\(", job.message.text)[:1]
    unheard_of = [name for name in job.message.identifiers if not job.project.count(name.lower())]
    return [name for name in called if not _is_where_named(job, name)] or unheard_of


def _is_where_named(job: Job, name: str) -> bool:
    defining = job.project.files_defining(name)
    return any(file in defining for file in job.message.files or defining)


async def define(job: Job) -> str:
    """A function at the end of a file, or a method at the end of the class that is named."""
    project, message = job.project, job.message
    is_about_a_text = message.hinted_files and not (message.files or message.identifiers)
    if is_about_a_text or await in_thread(lambda: _is_defined_already(job)):
        return await edit(job)
    if message.new_paths and not message.files and is_code(message.new_paths[0]):
        return await create(job)
    hits = [hit for hit in await job.find_lines() if is_code(hit.path)]
    owner, owner_path = await in_thread(lambda: _class_named(job))
    named = [file for file in (*message.files, *message.hinted_modules) if is_code(file)]
    paths = [*named, *(hit.path for hit in hits if not is_test(hit.path))]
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
            change = SpanEdit(last_line, (*last_line.lines, *gap, *lines))
            if change.parses(project):
                report = await job.apply(change)
                return report if owner else "\n".join([report, *await _export(job, path, code)])
    raise GiveUpError(f"the model gave no usable code for {path}; say it in another way")


async def _export(job: Job, path: str, code: str) -> list[str]:
    """A CommonJS module that lists its exports at its end gets the new name in that list."""
    name = next((name for one in split_passages(path, code) for name in one.defines), "")
    if not (name and path.endswith((".js", ".cjs")) and "export" in job.message.text.lower()):
        return []
    await in_thread(job.project.forget)
    heads = (line for line in job.project.outline(path) if line.key == "module.exports")
    if (head := next(heads, None)) and head.role == "list":
        return [await lists.insert(job, head, f"{name}: {name}")]
    is_commonjs = "exports" in job.project.texts[path]
    export = f"module.exports.{name} = {name};" if is_commonjs else f"export {{ {name} }};"
    return [await job.append(path, ["", export])]


def _is_defined_already(job: Job) -> bool:
    """Whether the model's topic is a function that the message names, and that exists."""
    name = "".join(re.findall(r"[\w$]+", job.topic)[:1])
    definition = re.compile(rf"\b(def|function|func|fn) {re.escape(name)}\(")
    exists = name in job.message.names and any(map(definition.search, job.project.texts.values()))
    return exists and not new_names(job)


def _class_named(job: Job) -> tuple[str, str]:
    """The class that the message names, and its file. Both empty if it names none."""
    if any(name[0].isupper() for name in new_names(job)[:1]):
        return "", ""  # What is new is a class itself, and the named one is its base.
    for path in filter(is_code, job.message.files or job.project.texts):
        classes = re.findall(r"(?m)^(?:export )?class (\w+)", job.project.texts.get(path, ""))
        if (named := [name for name in classes if name in job.message.names]) and not is_test(path):
            return named[0], path
    return "", ""


def _is_in(passage: Passage, owner: str) -> bool:
    if owner:
        return passage.name.partition(".")[0] == owner
    return not passage.text.startswith(("if __name__", "module.exports = {", "__all__"))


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
    new = [each for each in passages if set(each.defines) - known]
    named = [each for each in new if set(each.defines) & set(job.message.names)]
    if not (chosen := (named or [each for each in new if "(" in each.text])[:1]):
        return ""
    code = textwrap.dedent(chosen[0].text)
    if not re.search(r"(?m)^(export|import) ", job.project.texts.get(path, "")):
        code = code.removeprefix("export ")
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
        if SpanEdit(Span(path, 1, ("",)), tuple(lines)).parses(job.project):
            await job.steps.call("write", path=path, content="".join(f"{x}\n" for x in lines))
            return f"Created {path}."
    raise GiveUpError(f"the model gave no usable text for {path}; say it in another way")
