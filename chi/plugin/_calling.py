"""Calls plain or async plugin code, and lets plain code call back into the event loop."""

from __future__ import annotations

import asyncio
import functools
import inspect
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Concatenate, ParamSpec, TypeVar

from chi.core.errors import ChiError
from chi.core.threads import in_thread

Result = TypeVar("Result")
Params = ParamSpec("Params")

INIT_WAIT_SECONDS = 60


class _Invocation:
    """One call of a plugin's function."""

    def __init__(self, deadline: asyncio.Timeout, is_command: bool) -> None:
        self.deadline = deadline
        self.is_command = is_command
        self.cancelled = False
        self.running = True
        self.blocked_on: set[Future[Any]] = set()
        self.cleanups: list[Callable[[], None]] = []


_current: ContextVar[_Invocation | None] = ContextVar("invocation", default=None)


async def call(
    function: Callable[..., Any], *args: Any, limit: float | None = None, is_command: bool = False
) -> Any:
    """Run a function for at most `limit` seconds. A plain function runs in a thread."""
    deadline = asyncio.timeout(limit)
    invocation = _Invocation(deadline, is_command)
    token = _current.set(invocation)
    try:
        async with deadline:
            if inspect.iscoroutinefunction(function):
                return await function(*args)
            result = await in_thread(lambda: function(*args))
            return await result if inspect.isawaitable(result) else result
    except (SystemExit, KeyboardInterrupt) as error:
        raise RuntimeError(f"it raised {error!r}") from error
    except (asyncio.CancelledError, TimeoutError) as error:
        if deadline.expired():
            _abandon(invocation)
            raise ChiError(f"it did not finish in {limit:g} s") from error
        if isinstance(error, TimeoutError):
            raise
        if not _task_is_cancelled():
            raise RuntimeError("it raised CancelledError") from error
        _abandon(invocation)
        raise
    finally:
        invocation.running = False
        _current.reset(token)


def _task_is_cancelled() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def _abandon(invocation: _Invocation) -> None:
    for cleanup in tuple(invocation.cleanups):
        cleanup()
    invocation.cancelled = True
    for future in tuple(invocation.blocked_on):
        future.cancel()


def cancelled() -> bool:
    """Whether the calling plugin function has been canceled or has timed out."""
    invocation = _current.get()
    return invocation is not None and invocation.cancelled


def on_abandon(cleanup: Callable[[], None]) -> None:
    """Run `cleanup` if the calling plain function is canceled, since its thread runs on."""
    if _running_loop() is None and (invocation := _current.get()):
        invocation.cleanups.append(cleanup)


def in_command() -> bool:
    invocation = _current.get()
    return invocation is not None and invocation.is_command and invocation.running


@contextmanager
def register_limit(name: str, seconds: float = 10) -> Iterator[None]:
    """Limit the time of `register`, which runs on the loop and so can't be canceled.

    This needs a signal, which only the main thread gets. On another thread it only prints a
    warning.
    """
    overdue = f"did not finish in {seconds:g} s; move slow set-up to chi.init"

    def expire(*_: object) -> None:
        raise ChiError(f"it {overdue}")

    if threading.current_thread() is not threading.main_thread():
        warning = f"chi: waiting for plugin {name}, which {overdue}\n"
        watch = threading.Timer(seconds, sys.stderr.write, [warning])
        watch.start()
        try:
            yield
        finally:
            watch.cancel()
        return
    handler = signal.signal(signal.SIGALRM, expire)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


async def finish_registering(registering: Awaitable[object]) -> None:
    async def wait() -> None:
        await registering

    await call(wait, limit=INIT_WAIT_SECONDS)


def accepted_args(function: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
    """Return as many of `args` as `function` takes, so that a handler may leave out `ctx`."""
    code = getattr(function, "__code__", None)
    if code is None or code.co_flags & inspect.CO_VARARGS:
        return args
    count = code.co_argcount - 1 if inspect.ismethod(function) else code.co_argcount
    return args[:count]


class OnLoop:
    """An object that belongs to the event loop, and that plugin threads may use as well."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop

    def _post(self, action: Callable[..., object], *args: Any) -> None:
        if _running_loop() is self._loop:
            action(*args)
        elif not self._loop.is_closed():
            self._loop.call_soon_threadsafe(action, *args)


Owner = TypeVar("Owner", bound=OnLoop)
_Method = Callable[Concatenate[Owner, Params], Coroutine[Any, Any, Result]]


def waits(method: _Method[Owner, Params, Result]) -> _Method[Owner, Params, Result]:
    """Make an async method one that async code awaits and that plain code simply calls."""

    @functools.wraps(method)
    def wrapper(self: Owner, /, *args: Params.args, **kwargs: Params.kwargs) -> Any:
        async def work() -> Result:
            with _deadline_paused():
                return await method(self, *args, **kwargs)

        running = _running_loop()
        if running is self._loop:
            return work()
        if cancelled():
            raise asyncio.CancelledError
        future = asyncio.run_coroutine_threadsafe(work(), self._loop)
        return _block_on(future) if running is None else asyncio.wrap_future(future)

    return wrapper


def _block_on(future: Future[Result]) -> Result:
    invocation = _current.get()
    if invocation is None:
        return future.result()
    invocation.blocked_on.add(future)
    try:
        if invocation.cancelled:
            future.cancel()
        return future.result()
    finally:
        invocation.blocked_on.discard(future)


@contextmanager
def _deadline_paused() -> Iterator[None]:
    """Pause a hook's time limit while it waits for a person or a model."""
    invocation = _current.get()
    when = invocation.deadline.when() if invocation and invocation.running else None
    if invocation is None or when is None or invocation.deadline.expired():
        yield
        return
    clock = asyncio.get_running_loop().time
    left = when - clock()
    invocation.deadline.reschedule(None)
    try:
        yield
    finally:
        if invocation.running:
            invocation.deadline.reschedule(clock() + left)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
