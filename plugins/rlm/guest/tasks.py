"""Tasks: sub-calls that start at once, outlive their cell, and stand in for their values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, KeysView, ValuesView
from functools import total_ordering
from typing import Any

from .channel import Channel, HostReply

_COLLECTED_KEPT = 50


@total_ordering
class Task:
    """Used as a value, a Task awaits itself. Only `repr` and `.done` never wait."""

    def __init__(
        self,
        registry: TaskRegistry,
        kind: str,
        label: str,
        replies: list[HostReply],
        combine: Callable[[list[Any]], Any],
    ) -> None:
        self.id = f"task{next(registry.numbers)}"
        self.kind = kind
        self.label = " ".join(label[:200].split())[:60]
        self.collected = False
        self._registry = registry
        self._replies = replies
        self._combine = combine
        self._value: Any = None

    @property
    def done(self) -> bool:
        return all(reply.arrived.is_set() for reply in self._replies)

    @property
    def errors(self) -> list[str]:
        values = (reply.value for reply in self._replies)
        return [value for value in values if isinstance(value, str) and value.startswith("Error:")]

    def peek(self) -> Any:
        """Return a finished Task's value, without marking it as collected."""
        return self._combine([reply.value for reply in self._replies])

    def result(self, timeout: float | None = None) -> Any:
        if not self.collected:
            if not self._registry.channel.wait(self._replies, timeout):
                return f"Error: {self.id} is still running; await it again"
            self._value = self.peek()
            self.collected = True
        return self._value

    def __repr__(self) -> str:
        return f"<Task {self.id} {self.kind} {'done' if self.done else 'running'}: {self.label}>"

    def __str__(self) -> str:
        return str(self.result())

    def __format__(self, spec: str) -> str:
        return format(self.result(), spec)

    def __bool__(self) -> bool:
        return bool(self.result())

    def __int__(self) -> int:
        return int(self.result())

    def __float__(self) -> float:
        return float(self.result())

    def __len__(self) -> int:
        return len(self.result())

    def __iter__(self) -> Iterator[Any]:
        yield from self.result()

    def __getitem__(self, key: Any) -> Any:
        return self.result()[key]

    def __contains__(self, item: Any) -> bool:
        return item in self.result()

    def __add__(self, other: Any) -> Any:
        return self.result() + resolve(other)

    def __radd__(self, other: Any) -> Any:
        return other + self.result()

    def __eq__(self, other: object) -> bool:
        return bool(self.result() == resolve(other))

    def __lt__(self, other: Any) -> bool:
        return bool(self.result() < resolve(other))

    def __hash__(self) -> int:
        return hash(self.result())

    def __deepcopy__(self, _: object) -> Task:
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not any(hasattr(kind, name) for kind in (str, list, dict)):
            raise AttributeError(f"a Task has no {name!r}; await_task(task) gives its value")
        return getattr(self.result(), name)


def resolve(value: Any, timeout: float | None = None) -> Any:
    """`value` with every Task in it, at any depth, replaced by its result."""
    if isinstance(value, Task):
        return value.result(timeout)
    if type(value) in (list, tuple, set):
        return type(value)(resolve(item, timeout) for item in value)
    if isinstance(value, dict):
        return {resolve(key): resolve(item, timeout) for key, item in value.items()}
    return value


class TaskRegistry:
    """The registry of Tasks that are uncollected or recent."""

    def __init__(self, channel: Channel, namespace: dict[str, Any]) -> None:
        self.channel = channel
        self.numbers = itertools.count(1)
        self.started = 0
        self._namespace = namespace
        self._tasks: list[Task] = []

    @property
    def running(self) -> bool:
        return not all(task.done for task in self._tasks)

    def add(
        self, kind: str, label: str, replies: list[HostReply], combine: Callable[[list[Any]], Any]
    ) -> Task:
        task = Task(self, kind, label, replies, combine)
        self._tasks.append(task)
        self.started += 1
        return task

    def await_task(self, t: Any = None, timeout: float | None = None) -> Any:
        if t is not None:
            lazy = isinstance(t, Iterator | KeysView | ValuesView)
            return resolve(list(t) if lazy else t, timeout)
        values = self.await_all(timeout=timeout)
        return values[0] if len(values) == 1 else values

    def await_all(self, tasks: Any = None, timeout: float | None = None) -> list[Any]:
        if tasks is None:
            tasks = [task for task in self._tasks if not task.collected]
        return [resolve(task, timeout) for task in list(tasks)]

    def spawn(self, fn: Callable[..., Any], /, *args: Any, **kw: Any) -> Task:
        value = fn if isinstance(fn, Task) else fn(*args, **kw)
        if isinstance(value, Task):
            return value
        return self.add("value", getattr(fn, "__name__", "value"), [], lambda _: value)

    def list_tasks(self) -> list[dict[str, Any]]:
        return [self._row(task) for task in self._tasks]

    def uncollected(self) -> list[dict[str, Any]]:
        """List the uncollected Tasks for the host, and forget old collected ones."""
        old = self._tasks[:-_COLLECTED_KEPT]
        self._tasks[: len(old)] = [task for task in old if not task.collected]
        return [
            {**self._row(task), "id": task.id, "error": "".join(task.errors[:1])[:200]}
            for task in self._tasks
            if not task.collected
        ]

    def _row(self, task: Task) -> dict[str, Any]:
        names = (name for name, value in list(self._namespace.items()) if value is task)
        return {"kind": task.kind, "label": task.label, "done": task.done, "var": next(names, None)}
