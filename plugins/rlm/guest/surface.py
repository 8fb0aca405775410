"""The names that the model's code finds in the REPL."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any, NoReturn

from .awaiting import AWAITERS
from .channel import Channel
from .corpus import Corpus
from .delegation import Delegation, as_text, blocking
from .retrieval import Retrieval
from .tasks import TaskRegistry

# These are refused only to guide the model. The OS confines the code, not this list.
_REFUSED = {
    "eval": "parse text with json.loads or ast.literal_eval",
    "exec": "write the code itself in a cell",
    "compile": "write the code itself in a cell",
    "input": "nobody is typing; the input is in `context`",
    "globals": "SHOW_VARS() lists your variables",
    "locals": "SHOW_VARS() lists your variables",
}


class Memory:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def query(self, q: Any, k: int = 8) -> Any:
        return self._channel.call("memory_query", query=as_text(q), k=int(k))

    def add(self, text: Any, paths: Any = None, tags: Any = None) -> Any:
        return self._channel.call(
            "memory_add", text=as_text(text), paths=_strings(paths), tags=_strings(tags)
        )

    def stats(self) -> Any:
        return self._channel.call("memory_stats")


def helpers(
    channel: Channel, corpus: Corpus, registry: TaskRegistry, calls: Delegation, may_add: bool
) -> dict[str, Any]:
    retrieval = Retrieval(channel, corpus)

    def add_context(source: Any) -> Any:
        report = channel.call("add_context", source=str(source))
        corpus.take_updates()
        return report

    names: dict[str, Any] = {
        "__name__": "__repl__",
        "__builtins__": vars(builtins) | {name: _refusal(name) for name in _REFUSED},
        **AWAITERS,
        "search": retrieval.search,
        "grep_context": retrieval.grep_context,
        "tables": retrieval.tables,
        "sql": retrieval.sql,
        "outline": retrieval.outline,
        "llm_query": calls.llm_query,
        "llm_batch": calls.llm_batch,
        "llm_query_chunked": calls.llm_query_chunked,
        "map_files": calls.map_files,
        "llm_map_reduce": calls.llm_map_reduce,
        "rlm_query": calls.rlm_query,
        "rlm_batch": calls.rlm_batch,
        "await_task": registry.await_task,
        "spawn": registry.spawn,
        "list_tasks": registry.list_tasks,
        "list_claims": lambda: channel.call("claims"),
        "memory": Memory(channel),
        # These aliases are names that models learned from other RLM libraries.
        "llm_query_batched": blocking(calls.llm_batch),
        "rlm_query_batched": blocking(calls.rlm_batch),
        "rlm_await": registry.await_task,
        "rlm_await_all": registry.await_all,
    }
    if may_add:
        names |= {"add_context": add_context, "load_library": add_context}
    return names


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise PermissionError(f"{name}() is not available in this REPL: {_REFUSED[name]}")

    return refuse


def _strings(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else [str(item) for item in value or ()]
