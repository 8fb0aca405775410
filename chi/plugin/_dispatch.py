"""Runs plugins' hooks in order, for both a session and `chi.plugin.testing`."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from chi.engine.hooks import Hookable
from chi.plugin._calling import accepted_args, call

if TYPE_CHECKING:
    from chi.plugin._context import Context
    from chi.plugin._registry import HookEntry

HOOK_SECONDS = 60

Kind = TypeVar("Kind", bound=Hookable)


class LoadedHook(NamedTuple):
    entry: HookEntry
    context: Context
    from_config: bool
    drop: Callable[[BaseException], None]

    @property
    def rank(self) -> tuple[bool, int, str]:
        """The sort key: bundles' hooks by priority and name, then config.yml's in their order."""
        return self.from_config, self.entry.priority, "" if self.from_config else self.context.name


class Dispatcher:
    def __init__(self) -> None:
        self._owned: dict[Context, list[LoadedHook]] = {}
        self._by_event: dict[str, list[LoadedHook]] = {}

    def replace(self, owner: Context, hooks: list[LoadedHook]) -> None:
        if self._owned.get(owner, []) == hooks:
            return
        self._owned[owner] = hooks
        self._by_event = {}
        every = (hook for owned in self._owned.values() for hook in owned)
        for hook in sorted(every, key=lambda hook: hook.rank):
            self._by_event.setdefault(hook.entry.event, []).append(hook)

    def is_heard(self, name: str) -> bool:
        return name in self._by_event

    async def deliver(
        self, point: Kind
    ) -> AsyncIterator[tuple[LoadedHook, Kind, Exception | None]]:
        """Run each hook, then yield it with its copy of `point` and any exception."""
        for hook in self._by_event.get(point.name, ()):
            # Its plugin may have been dropped since this event began.
            if hook not in self._owned[hook.context]:
                continue
            event, function, failure = type(point)(**vars(point)), hook.entry.function, None
            event.context = hook.context
            try:
                await call(
                    function, *accepted_args(function, event, hook.context), limit=HOOK_SECONDS
                )
            except Exception as error:
                failure = error
            yield hook, event, failure
