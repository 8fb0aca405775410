"""`chi rlm`: one question, one answer on stdout."""

from __future__ import annotations

import asyncio
import gc
import os
import signal
import stat
import sys
import time
from collections.abc import Sequence
from contextlib import aclosing, suppress
from functools import cache
from io import BufferedReader
from typing import Any

import click

from chi.plugin import ChiError, UsageError, standalone
from chi.plugin.helpers import is_document, plural, well_formed

from . import follow_up
from .context.library import SourceLibrary
from .context.packs import ContextVersion
from .engine import RlmEngine
from .guest.corpus import TEXT_PATH
from .report import report
from .run import Run, RunOutcome, too_late, unread_in
from .settings import MODES, Settings, assigned
from .threads import in_thread

_EXIT_CODES = {"answered": 0, "canceled": 130}
_STDIN = "-"
_QUIET_SECONDS = 2
_FILES_NAMED = 5
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


@click.command("rlm", epilog='Example: chi rlm -m "Which errors are most common?" app.log')
@click.argument("sources", nargs=-1, metavar="[PATH|URL]...")
@click.option("-m", "--message", "question", required=True, help="The question.")
@click.option("--mode", type=click.Choice(MODES), help="Who drives: the model's code, or chi.")
@click.option("--model", help="The root's model.")
@click.option("--leaf-model", "llm", help="The model that reads slices.")
@click.option("-v", "--verbose", is_flag=True, help="Show the code and the leaves on stderr.")
@click.option("--session", is_flag=True, help="Keep the run as a session, to ask more.")
@click.option("--no-replay", is_flag=True, help="Work it out again, even if nothing has changed.")
@click.option("--no-sandbox", is_flag=True, help="Run the model's code unconfined.")
@click.option("--max-iterations", "--max-turns", metavar="N", help="Turns of a run.")
@click.option("--max-errors", metavar="N", help="Failing turns in a row.")
@click.option("--max-depth", metavar="N", help="Depth at which a child becomes a leaf.")
@click.option("--max-tokens", metavar="N", help="Tokens in all.")
@click.option("--timeout", type=float, metavar="S", help="Seconds in all.")
@click.option("--exec-timeout", "exec_timeout_s", metavar="S", help="Seconds a cell may compute.")
@click.option("--concurrency", "max_concurrent_subcalls", metavar="N", help="Leaves at once.")
@click.option("--set", "others", multiple=True, metavar="NAME=VALUE", help="Any other setting.")
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text")
def command(
    sources: tuple[str, ...],
    question: str,
    model: str | None,
    verbose: bool,
    session: bool,
    no_replay: bool,
    no_sandbox: bool,
    timeout: float | None,
    others: tuple[str, ...],
    style: str,
    **flags: str | None,
) -> None:
    """Answer a question over inputs too large to read.

    Sources are files, folders, git URLs and - for stdin. With none, it reads what is piped
    in, or else the current folder. It exits with 1 when it has only a partial answer.
    """
    if not question.strip():
        raise UsageError("the question is blank")
    given = [(key, value) for key, _, value in (other.partition("=") for other in others)]
    given += [(key, value) for key, value in flags.items() if value is not None]
    overrides: dict[str, Any] = {}
    for key, value in given:
        overrides.update([assigned(Settings(**overrides), key, value)])
    if timeout is not None:
        if not 0.001 <= timeout <= 1e9:
            raise UsageError(f"--timeout must be a positive number of seconds, not {timeout:g}")
        overrides["max_timeout_ms"] = round(timeout * 1000)

    # Collect garbage rarely, because each file makes a few tuples that last the whole run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    question = well_formed(question)
    outcome = RunOutcome("canceled", "", 0, 0, None, 0, False, "it was canceled")
    kept = None

    async def main() -> None:
        nonlocal outcome, kept
        _cancel_on_signals()
        async with (
            standalone("rlm", model=model) as ctx,
            aclosing(
                RlmEngine(ctx, sandboxed=not no_sandbox, verbose=verbose, **overrides)
            ) as engine,
        ):
            if no_sandbox:
                ctx.notify("the model's code runs unconfined, with your files and network")
            library = engine.new_library()
            outcome = await _answer(engine, library, question, sources, overrides, not no_replay)
            # The answer is ready, so neither a failure nor Ctrl-C may lose it now.
            try:
                if session and outcome.text:
                    kept = await follow_up.keep(ctx, library, overrides, question, outcome.text)
            except ChiError as error:
                outcome = outcome._replace(status="partial", reason=f"no session: {error}")
            if outcome.status == "answered" and outcome.mode == "code" and not outcome.replayed:
                with suppress(ChiError):
                    await engine.distil()

    with suppress(asyncio.CancelledError, KeyboardInterrupt):
        asyncio.run(main())
    report(outcome, style, kept)
    raise click.exceptions.Exit(_EXIT_CODES.get(outcome.status, 1))


async def _answer(
    engine: RlmEngine,
    library: SourceLibrary,
    question: str,
    sources: Sequence[str],
    overrides: dict[str, Any],
    replay: bool,
) -> RunOutcome:
    limit, began = engine.settings.max_timeout_ms / 1000, time.monotonic()
    try:
        async with asyncio.timeout(limit or None):
            snapshot = await _pack(engine, library, sources)
    except TimeoutError:
        reason = f"{too_late(limit)} while reading the sources"
        return RunOutcome("failed", "", 0, 0, None, limit, False, reason, unread=unread_in(library))
    spent = time.monotonic() - began
    await _choose_models(engine, [overrides[pin] for pin in ("llm", "rlm") if pin in overrides])
    run = await Run.root(engine, library, snapshot, question, replay=replay)
    try:
        return await run.finish(spent)
    except asyncio.CancelledError:
        return run.stopped("it was canceled", "canceled")


async def _choose_models(engine: RlmEngine, named: list[str]) -> None:
    # A first run may show a menu or download a model. That blocks, so Ctrl-C must raise.
    asyncio.get_running_loop().remove_signal_handler(signal.SIGINT)
    try:
        for name in (None, *named):
            await engine.ctx.model_info(name)
    finally:
        _cancel_on_signals()
    for name in named:
        engine.models.insist_on(name)


async def _pack(
    engine: RlmEngine, library: SourceLibrary, sources: Sequence[str]
) -> ContextVersion:
    if not sources and _stdin_is_redirected():
        if await _stdin_has_data(engine):
            sources = [_STDIN]
        else:
            engine.ctx.notify("stdin is empty, so the current folder is the source")
    only_stdin = set(sources) == {_STDIN}
    for source in dict.fromkeys(sources or ["."]):
        if source == _STDIN:
            await library.add_text(TEXT_PATH if only_stdin else "stdin", _reader(0))
        elif _is_pipe(source):
            await _add_pipe(library, source)
        else:
            library.grant(source)
            await library.add(library.locate(source))
    snapshot = ContextVersion(library.snapshot.entries, text=only_stdin)
    # List documents first, because a skipped one matters more than a skipped picture.
    skipped = sorted(library.skipped.items(), key=lambda item: not is_document(item[0]))
    for what, files in (("left out", skipped), ("could not read all of", [*library.gaps.items()])):
        if shown := [f"{path} ({reason})" for path, reason in files[:_FILES_NAMED]]:
            more = ", … (--format json lists all)" if len(files) > len(shown) else ""
            engine.ctx.notify(f"{what} {plural(len(files), 'file')}: {', '.join(shown)}{more}")
    if not snapshot.tokens:
        raise UsageError(f"there is no text to read in {', '.join(sources) or 'this folder'}")
    return snapshot


def _is_pipe(source: str) -> bool:
    """Whether the source is a named pipe, such as the shell's `<(zcat app.log.gz)`."""
    try:
        return stat.S_ISFIFO(os.stat(source).st_mode)
    except (OSError, ValueError):
        return False


async def _add_pipe(library: SourceLibrary, path: str) -> None:
    library.locate(path)  # This raises for a secret file.
    try:
        # Opening waits for a writer. The pipe is never closed, since a thread may still read it
        # after Ctrl-C.
        descriptor = await in_thread(lambda _: os.open(path, os.O_RDONLY))
    except OSError as error:
        raise ChiError(f"{path} can't be read: {error.strerror}") from error
    await library.add_text(os.path.normpath(path), _reader(descriptor))


@cache
def _reader(descriptor: int) -> BufferedReader:
    # A thread blocked on sys.stdin would break the interpreter's exit, so open it anew.
    return open(descriptor, "rb", closefd=False)


def _stdin_is_redirected() -> bool:
    """Whether stdin is a pipe or a file, and not a terminal, socket or device."""
    mode = os.fstat(0).st_mode if sys.stdin else 0
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)


async def _stdin_has_data(engine: RlmEngine) -> bool:
    hint = "waiting for stdin; to ask about the current folder, name it: ."
    reminder = asyncio.get_running_loop().call_later(_QUIET_SECONDS, engine.ctx.notify, hint)
    try:
        return bool(await in_thread(lambda _: _reader(0).peek()))
    finally:
        reminder.cancel()


def _cancel_on_signals() -> None:
    task, loop = asyncio.current_task(), asyncio.get_running_loop()
    assert task is not None
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, task.cancel)
