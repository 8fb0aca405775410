"""Putting an entry into a list or a table, with the quotes, margin and commas of the others."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator

from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.message import numbers_in
from chi.features.scaffold.guided.outline import Line, indentation, is_ini, is_yaml
from chi.features.scaffold.guided.project import Project
from chi.features.scaffold.guided.spans import SpanEdit
from chi.features.scaffold.guided.steps import GiveUpError
from chi.workspace.search.terms import terms

_BRACKET_OR_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|#.*|//.*|[\[\](){}]""")
_NUMBER = r"\d+(?:\.\d+)*"


def entries(project: Project, head: Line) -> list[Line]:
    """The lines directly inside the list that `head` opens."""
    inside = (one for one in project.outline(head.path) if one.parents and one.parents[-1] is head)
    return [one for one in inside if one.role != "comment" and re.search(r"\w", one.text)]


def quoted(project: Project, head: Line, text: str) -> str:
    """`text` as a string of this list."""
    if is_ini(head.path) or is_yaml(head.path):
        return text
    others = "".join(one.text for one in (head, *entries(project, head)))
    quote = "'" if others.count("'") > others.count('"') and "'" not in text else '"'
    return quote + text.replace(quote, f"\\{quote}") + quote


async def add_entry(job: Job, head: Line) -> str:
    """The model says which words of the message are the entry, and the host writes it."""
    others = entries(job.project, head)
    if pairs := [one for one in others if one.role in ("setting", "list", "code") and one.key]:
        return await insert(job, head, await _new_pair(job, head, pairs[-1]))
    if like := _like_but_for_number(job, others):
        text = re.sub(_NUMBER, job.message.amounts[0].number, like.text.strip().rstrip(","))
        return await insert(job, head, text.removeprefix("- "), after=like)
    values = [value for one in (head, *others) for value in one.values]
    if values and not any(value.is_text for value in values) and job.message.amounts:
        options = [one.number for one in job.message.amounts]
        return await insert(job, head, await _copy(job, f"The new entry of {head.key}?", options))
    options = [one for one in job.message.quotations if one != head.key] or job.message.excerpts
    text = await _copy(job, f"The new entry of {head.key}?", options, but=head.key)
    if any(text in (value.text for value in one.values) for one in (head, *others)):
        return f"{head.key} in {head.path} has {text} already."
    return await insert(job, head, quoted(job.project, head, text))


async def _copy(job: Job, question: str, options: list[str], but: str = "") -> str:
    options = [one for one in options if one != but] or options
    return await job.asker.copied("copy", f"{job.message.text}\n{question}", options)


def _like_but_for_number(job: Job, others: list[Line]) -> Line | None:
    """The last entry that shares a word with the message, and has a number of the same shape."""
    if len(job.message.amounts) != 1:
        return None
    dots, said = job.message.amounts[0].number.count("."), set(terms(job.message.text))
    for line in reversed(others):
        is_alike = [number.count(".") for number in numbers_in(line.text)] == [dots]
        if is_alike and any(word in said for word in terms(line.text) if word.isalpha()):
            return line
    return None


async def _new_pair(job: Job, head: Line, sample: Line) -> str:
    message = job.message
    words = [one for one in (*message.quotations, *message.words) if " " not in one]
    name = await _copy(job, f"The name of the new entry of {head.key}?", words, but=head.key)
    if any(one.key == name for one in entries(job.project, head)):
        raise GiveUpError(f"{head.key} in {head.path} has {name} already; ask to change it")
    numbers = [one.number for one in message.amounts]
    is_number = bool(numbers and sample.values) and not sample.values[0].is_text
    texts = [one for one in message.quotations if one != name] or message.excerpts
    value = await _copy(job, f"The value of {name}?", numbers if is_number else texts, but=name)
    if value not in message.quotations and not is_number:
        value = _with_arguments(job, value)
    if not re.fullmatch(r"[Tt]rue|[Ff]alse|\d+", value):
        value = quoted(job.project, head, value)
    start, end = re.match(r"""\s*(["']?)""", sample.text), re.search(r" ?[=:] ?", sample.text)
    assert start and end
    return f"{start[1]}{name}{start[1]}{end[0]}{value}"


def _with_arguments(job: Job, command: str) -> str:
    """A model copies only a command's program, or only the file that it is given."""
    before = job.message.text.rpartition(command)[0].split()[-1:]
    is_an_argument = bool(re.search(r"[./]", command.split()[0]))
    words = [*(word for word in before if is_an_argument and shutil.which(word)), command]
    for word in job.message.text.rpartition(command)[2].split(" ")[1:]:
        if not re.search(r"^-|/|^\.$|\w\.\w", word):
            break
        words.append(word)
    return " ".join(words)


async def insert(job: Job, head: Line, entry: str, after: Line | None = None) -> str:
    """Put `entry`, as it is to be written, at the end of the list or after one of its lines."""
    for number, lines in _placings(job.project, head, entry, after):
        change = SpanEdit(await job.read_again(head.path, number), lines)
        if change.parses(job.project):
            return await job.apply(change)
    raise GiveUpError(f"found no way to put {entry} into {head.key} in {head.path}")


def _placings(
    project: Project, head: Line, entry: str, after: Line | None
) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The number of a line and what replaces it, for each way in which the entry might go in."""
    texts, others = project.lines(head.path), entries(project, head)
    closer = _closing_bracket(texts, head)
    if closer and (before := texts[closer[0] - 1][: closer[1]]).strip():
        items = before.rstrip(", ")
        joined = f"{items}{'' if items[-1] in '[({' else ', '}{entry}"
        yield closer[0], (joined + texts[closer[0] - 1][closer[1] :],)
        return
    last = (after or others[-1]).last if others else head.number
    text = texts[last - 1]
    margin = _margin(others[0]) if others else _margin(head) + ("" if head.is_table else "    ")
    if others and others[0].text.lstrip().startswith("- "):
        entry = f"- {entry}"
    code, remark = re.findall(r"(.*?)(\s+(?:#|//) .*)?$", text)[0]
    if not closer:
        yield last, (text, margin + entry)
    elif code.endswith(","):
        yield last, (text, f"{margin}{entry},")
    else:
        yield last, (f"{code},{remark}" if others else text, margin + entry)


def _margin(line: Line) -> str:
    return line.text[: indentation(line.text)]


def _closing_bracket(texts: list[str], head: Line) -> tuple[int, int] | None:
    """The line and column of the bracket that ends the list. None if it has no brackets."""
    # The list's own bracket follows the last `=`, `:` or call before its first entry.
    opener = re.search(r"[=:]\s*(?:[\w.]+\((?=[\[{]))?[\[{(](?![^=\"']*\]\s*=)", head.text)
    if head.is_table or not opener:
        return None
    depth = 0
    for number in range(head.number, max(head.last, head.number) + 1):
        start = opener.end() - 1 if number == head.number else 0
        for token in _BRACKET_OR_STRING.finditer(texts[number - 1], start):
            depth += {"[": 1, "(": 1, "{": 1, "]": -1, ")": -1, "}": -1}.get(token[0], 0)
            if depth == 0:
                return number, token.start()
    return None
