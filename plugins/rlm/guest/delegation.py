"""The REPL's calls to other models. Each prompt is one request to the host."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

from .channel import Channel, HostReply
from .corpus import Corpus
from .retrieval import find_path
from .tasks import Task, TaskRegistry, resolve

MAX_CHUNKS = 500
# Every prompt leaves this much room for the line that names a file or a part.
_HEADING_CHARS = 80
_FIRST = itemgetter(0)


def as_text(value: Any) -> str:
    value = resolve(value)
    if isinstance(value, dict | list | tuple):
        try:
            return json.dumps(value, ensure_ascii=False, default=str)
        except TypeError:
            return str(value)
    return "" if value is None else str(value)


def split_text(text: str, room: int) -> list[str]:
    """Pieces of at most `room` characters, cut after a newline where there is one."""
    if not text.isascii():
        # Other scripts take more tokens a character, about as they take more bytes.
        sample = text[:: len(text) // 10_000 + 1]
        room = max(1, room * len(sample) // len(sample.encode(errors="replace")))
    pieces, start = [], 0
    while len(text) - start > room:
        end = text.rfind("\n", start, start + room) + 1 or start + room
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]]


class Delegation:
    def __init__(self, channel: Channel, registry: TaskRegistry, corpus: Corpus) -> None:
        self.prompt_chars = 0
        self._channel = channel
        self._registry = registry
        self._corpus = corpus
        self._batches = itertools.count(1)

    def llm_query(self, prompt: Any, model: str | None = None) -> Task:
        text = as_text(prompt)
        return self._registry.add("llm_query", text, self._leaves([text], model), _FIRST)

    def llm_batch(self, prompts: Iterable[Any], model: str | None = None) -> Task:
        texts = [as_text(prompt) for prompt in _items(prompts)]
        return self._registry.add("llm_batch", _label(texts), self._leaves(texts, model), list)

    def llm_query_chunked(self, text: Any, prompt: Any, model: str | None = None) -> Task:
        prompt = as_text(prompt)
        replies = self._leaves(self._chunked(_content(text), prompt), model)
        return self._registry.add("llm_query_chunked", prompt, replies, list)

    def map_files(self, files: Any, prompt: Any, model: str | None = None) -> Task:
        prompt, known = as_text(prompt), self._corpus.files()
        parts: dict[str, list[str | HostReply]] = {}
        for file in _items(files):
            path = str(file.get("path") if isinstance(file, Mapping) else file)
            if isinstance(file, Mapping) and "content" in file:
                parts[path] = self._chunked(as_text(file["content"]), prompt, path)
            elif (found := find_path(known, path)) in known:
                parts[path] = self._chunked(known[found], prompt, found)
            else:
                parts[path] = [HostReply(found)]
        sizes = {path: len(prompts) for path, prompts in parts.items()}

        def by_path(answers: list[str]) -> dict[str, str]:
            rest = iter(answers)
            return {path: _rejoin(list(itertools.islice(rest, n))) for path, n in sizes.items()}

        replies = self._leaves(list(itertools.chain(*parts.values())), model)
        return self._registry.add("map_files", prompt, replies, by_path)

    def llm_map_reduce(
        self, items: Any, map_prompt: Any, reduce_prompt: Any, model: str | None = None
    ) -> str:
        map_prompt, reduce_prompt = as_text(map_prompt), as_text(reduce_prompt)
        if not reduce_prompt.strip():
            return "Error: the prompt is blank"
        prompts = [
            prompt
            for item in _items(items)
            for prompt in self._chunked(_content(item), map_prompt, _path(item))
        ]
        if not prompts:
            return "Error: there are no items"
        answers = self._ask(prompts, model)
        # Answers too long for one prompt are reduced in groups, for as long as that shrinks them.
        while not (failed := _failure(answers)):
            notes = "\n\n".join(f"[{n}] {answer}" for n, answer in enumerate(answers, 1))
            groups = self._chunked(notes, reduce_prompt)
            answers = self._ask(groups, model)
            if len(answers) == 1:
                return answers[0]
            if sum(map(len, answers)) >= len(notes):
                return "Error: the answers don't shrink to fit one prompt; ask for shorter ones"
        return failed

    def rlm_query(
        self, task: Any = None, paths: Any = None, model: str | None = None, *, prompt: Any = None
    ) -> Task:
        text = as_text(prompt if task is None else task)
        return self._registry.add("rlm_query", text, self._children([text], paths, model), _FIRST)

    def rlm_batch(
        self, tasks: Any = None, paths: Any = None, model: str | None = None, *, prompts: Any = ()
    ) -> Task:
        texts = [as_text(task) for task in _items(prompts if tasks is None else tasks)]
        replies = self._children(texts, paths, model, next(self._batches))
        return self._registry.add("rlm_batch", _label(texts), replies, list)

    def _chunked(self, text: str, prompt: str, path: str = "") -> list[str | HostReply]:
        """Return one prompt for each piece of `text`, or one error reply."""
        room = self.prompt_chars - len(prompt) - len(path) - _HEADING_CHARS
        if not prompt.strip():
            return [HostReply("Error: the prompt is blank")]
        if room < 100:
            return [
                HostReply(f"Error: the prompt leaves no room in {self.prompt_chars} characters")
            ]
        if len(text) > room * MAX_CHUNKS or len(pieces := split_text(text, room)) > MAX_CHUNKS:
            return [HostReply(f"Error: that is over {MAX_CHUNKS} chunks; filter or slice it first")]
        source = f"File {path}" if path else "Text"
        if len(pieces) == 1:
            return [f"{prompt}\n\n{source}:\n{pieces[0]}"]
        return [
            f"{prompt}\n\n{source}, part {n} of {len(pieces)}:\n{piece}"
            for n, piece in enumerate(pieces, 1)
        ]

    def _leaves(
        self, prompts: list[str] | list[str | HostReply], model: str | None
    ) -> list[HostReply]:
        size = sum(isinstance(prompt, str) for prompt in prompts)
        batch = [next(self._batches), size] if size > 1 else None
        return [
            prompt
            if isinstance(prompt, HostReply)
            else self._channel.request("llm", prompt=prompt, model=model, batch=batch)
            for prompt in prompts
        ]

    def _ask(self, prompts: list[str | HostReply], model: str | None) -> list[str]:
        replies = self._leaves(prompts, model)
        value = self._registry.add(
            "llm_map_reduce", f"{len(prompts)} prompts", replies, list
        ).result()
        return value if isinstance(value, list) else [value]

    def _children(
        self, tasks: list[str], paths: Any, model: str | None, batch: int | None = None
    ) -> list[HostReply]:
        if problem := self._corpus.share():
            return [HostReply(problem) for _ in tasks]
        prefixes = [] if paths is None else [_path(path) or str(path) for path in _items(paths)]
        return [
            self._channel.request("rlm", task=task, paths=prefixes, model=model, batch=batch)
            for task in tasks
        ]


def blocking(start: Callable[..., Task]) -> Callable[..., Any]:
    return lambda *args, **kw: start(*args, **kw).result()


def _items(value: Any) -> list[Any]:
    """Return a list. A lone string or entry becomes a list of one, not of characters or keys."""
    value = value.result() if isinstance(value, Task) else value
    return [value] if isinstance(value, str) or _path(value) else list(value)


def _path(item: Any) -> str:
    return str(item.get("path", "")) if isinstance(item, Mapping) else ""


def _content(item: Any) -> str:
    return as_text(item["content"] if isinstance(item, Mapping) and "content" in item else item)


def _label(prompts: list[str]) -> str:
    return f"{len(prompts)} × {prompts[0][:200] if prompts else ''}"


def _failure(answers: list[str]) -> str:
    failed = [answer for answer in answers if answer.startswith("Error:")]
    if not failed or len(answers) == 1:
        return "".join(failed)
    return f"Error: {len(failed)} of {len(answers)} parts failed; the first: {failed[0][7:]}"


def _rejoin(answers: list[str]) -> str:
    """Join the answers for one file's parts, starting with an error if any part failed."""
    if len(answers) == 1:
        return answers[0]
    return "\n\n".join(filter(None, [_failure(answers), *answers]))
