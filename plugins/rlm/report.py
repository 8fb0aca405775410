"""How `chi rlm` prints the end of a run."""

from __future__ import annotations

import json
import sys

import click

from chi.plugin.helpers import markdown_parser, plural, printable

from .run import RunOutcome


def report(outcome: RunOutcome, style: str, session: str | None) -> None:
    if style == "json":
        click.echo(json.dumps({**outcome._asdict(), "session": session}))
    elif outcome.text and sys.stdout.isatty():
        _draw(printable(outcome.text))
    elif outcome.text:
        click.echo(outcome.text, nl=not outcome.text.endswith("\n"), color=True)
    if outcome.replayed and style != "json":
        _tell("replayed, as the question and the sources are unchanged; see --no-replay")
    if outcome.reason:
        have = "the answer is partial" if outcome.text else "there is no answer"
        _tell(f"{have}: {outcome.reason}")
    elif outcome.failed_calls:
        _tell(f"{plural(outcome.failed_calls, 'sub-call')} failed, so the answer may be incomplete")
    if session:
        _tell(f"to ask more: chi --resume {session[:8]}")


def _tell(text: str) -> None:
    click.echo(printable(f"chi rlm: {text}"), err=True)


def _draw(text: str) -> None:
    from rich.console import Console
    from rich.markdown import Markdown

    markdown = Markdown("", hyperlinks=False)
    # rich's own parser would drop `<stdin>` as a tag, and run short lines together.
    markdown.parsed = markdown_parser().parse(text)
    for token in (child for block in markdown.parsed for child in block.children or ()):
        if token.type == "softbreak":
            token.type = "hardbreak"
    Console().print(markdown)
