"""`chi map`."""

from __future__ import annotations

import gc
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from tempfile import TemporaryFile
from typing import IO, Any

import click

from chi.cli.message import read_schema, schema_option
from chi.cli.options import session_options, to_session_options
from chi.cli.output import say_json, warn
from chi.client.results import Mapped
from chi.core.encoding import SAMPLE_BYTES, text_encoding
from chi.core.errors import UsageError
from chi.core.text import one_line
from chi.services.batch.items import Unreadable
from chi.services.batch.run import Batch
from chi.sessions.inbox import MAX_MESSAGE_BYTES

_NAME = "chi map"
_MAX_FAILURES_SHOWN = 5
_USUAL_GC_THRESHOLD = 700


@click.command("map", epilog='Example: chi map -m "Sum this up" notes/*.md --output sums.jsonl')
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(readable=False))
@click.option("-m", "--message", metavar="PROMPT", required=True, help="What to ask of each item.")
@click.option("--lines", is_flag=True, help="Each line of stdin is an item.")
@click.option("--jsonl", is_flag=True, help="Each line of stdin is a JSON value, and an item.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Write here. A second run does only what is missing or failed.",
)
@schema_option
@session_options
def command(files: tuple[str, ...], output: str | None, **options: Any) -> int:
    """Ask the same of each file or line, and print the answers as JSON lines, in order.

    The model has no tools, unless --tools names some.
    """
    if [bool(files), options["lines"], options["jsonl"]].count(True) != 1:
        raise UsageError("give files, or pipe items in with either --lines or --jsonl")
    if not files and os.isatty(0):
        raise UsageError("pipe the items in, as in: chi map --lines -m PROMPT < items.txt")
    schema = read_schema(options["schema"])
    batch = Batch(options["message"], to_session_options(options), schema, warn)
    # `chi.cli.entry` raised the threshold for short commands, but a batch runs long.
    gc.set_threshold(_USUAL_GC_THRESHOLD)
    tally: Counter[str] = Counter()
    stdout = sys.stdout
    with ExitStack() as leaving:
        if files:
            # Skip the output file, which `chi map * --output out` names from its second run on.
            kept = [_TypedPath(name) for name in files if not _same_file(name, output)]
            total, items = len(kept), iter(kept)
        else:
            total, items = _piped(leaving.enter_context(TemporaryFile()), options["jsonl"])
        advance = leaving.enter_context(_progress_bar(total))
        # If results share the progress bar's terminal, they must go through the bar. Whatever
        # plugins print goes to stderr.
        stdout = sys.stdout if os.isatty(1) else stdout
        leaving.enter_context(redirect_stdout(sys.stderr))

        def count(result: Mapped) -> None:
            failed = result.status != "answered"
            tally["failed" if failed else "already done" if result.reused else "answered"] += 1
            if failed and tally["failed"] <= _MAX_FAILURES_SHOWN:
                warn(f"{_NAME}: {one_line(str(result.item), 60)}: {result.detail}")
            advance(tally["failed"])

        for result in leaving.enter_context(closing(batch.run(items, output, count))):
            if output is None:
                say_json(result.to_json(), stdout)
    if output or tally["failed"] or not total:
        counts = ", ".join(f"{number} {what}" for what, number in sorted(tally.items()))
        again = "; the same command tries those again" if output and tally["failed"] else ""
        warn(f"{_NAME}: {counts or 'there were no items'}{again}")
    return 1 if tally["failed"] else 0


class _TypedPath(os.PathLike[str]):
    """A path exactly as it was typed. `Path` would normalize it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __fspath__(self) -> str:
        return self._name


def _same_file(name: str, other: str | None) -> bool:
    return other is not None and os.path.realpath(name) == os.path.realpath(other)


def _piped(spool: IO[bytes], is_json: bool) -> tuple[int, Iterator[Any]]:
    """Count the items on stdin, and return them too. They are spooled to disk to save memory."""
    while chunk := os.read(0, 1 << 16):
        spool.write(chunk)
    spool.seek(0)
    if (encoding := text_encoding(spool.read(SAMPLE_BYTES))) is None:
        raise UsageError("stdin is not text")

    def lines() -> Iterator[tuple[int, str]]:
        with open(spool.fileno(), encoding=encoding, errors="replace", closefd=False) as text:
            text.seek(0)
            for number, line in enumerate(iter(lambda: text.readline(MAX_MESSAGE_BYTES), ""), 1):
                if len(line) == MAX_MESSAGE_BYTES:
                    raise UsageError(f"line {number} of stdin is longer than a message may be")
                if line.strip():
                    yield number, line.removesuffix("\n")

    items = (_json_item(number, line) if is_json else line for number, line in lines())
    return sum(1 for _ in lines()), items


def _json_item(number: int, line: str) -> Any:
    try:
        value = json.loads(line)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError) as error:
        why = getattr(error, "msg", error)
        return Unreadable(line, f"line {number} is not one JSON value ({why}); is it --lines?")
    return value


@contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    """Show a progress bar. Call the yielded function after each item, with the failure count."""
    if not sys.stderr.isatty():
        yield lambda failures: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.description}"),
        console=Console(stderr=True, soft_wrap=True),
        redirect_stdout=os.isatty(1),
        transient=True,
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda failures: bar.update(
            task, advance=1, description=f"{failures} failed" if failures else ""
        )
