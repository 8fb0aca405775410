"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from chi.client.creation import SessionOptions

Function = TypeVar("Function", bound=Callable[..., Any])

# Keywords of `session_options`, named as `SessionOptions` names them.
_SESSION_OPTIONS: tuple[tuple[tuple[str, ...], dict[str, Any]], ...] = (
    (("--dir",), {"metavar": "FOLDER", "help": "Work in this folder."}),
    (("--model",), {"metavar": "MODEL", "help": "An id, host:id or alias."}),
    (("--thinking",), {"metavar": "LEVEL", "help": "off, low, medium, high or default."}),
    (("--memory", "memories"), {"metavar": "NAME", "multiple": True, "help": "Preload a memory."}),
    (("--mute", "mutes"), {"metavar": "NAME", "multiple": True, "help": "Hide a memory."}),
    (("--read-only",), {"is_flag": True, "help": "Let the model change no files."}),
    (("--rlm",), {"is_flag": True, "help": "Give the model the RLM tools."}),
    (("--llm-context",), {"metavar": "LAYERS", "help": "none, stale, forget or both."}),
    (("--llm-context-apply",), {"metavar": "RULE", "help": "payoff, next_request or turn_end."}),
    (("--llm-context-budget",), {"metavar": "TOKENS", "help": "A soft budget, such as 64k."}),
)


def session_options(function: Function) -> Function:
    for names, settings in reversed(_SESSION_OPTIONS):
        function = click.option(*names, **settings)(function)
    return function


def given_options(values: dict[str, Any]) -> list[str]:
    """The flags among `session_options` that were used."""
    return [
        names[0]
        for names, _ in _SESSION_OPTIONS
        if values[names[-1].lstrip("-").replace("-", "_")] not in (None, False, ())
    ]


def to_session_options(values: dict[str, Any]) -> SessionOptions:
    from chi.client.creation import SessionOptions

    known = {key: value for key, value in values.items() if key in SessionOptions._fields}
    return SessionOptions(**known, bundles=["rlm"] if values["rlm"] else ())


def waiting_options(function: Function) -> Function:
    function = click.option(
        "--format",
        "style",
        type=click.Choice(("text", "json", "jsonl")),
        help="The answer, one JSON object, or events and then that object.",
    )(function)
    return click.option(
        "--timeout", type=float, metavar="SECONDS", callback=_positive, help="Stop waiting."
    )(function)


def _positive(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise click.BadParameter("it must be a number of seconds above 0")
    return value


def format_option(*styles: str) -> Callable[[Function], Function]:
    return click.option(
        "--format", "style", type=click.Choice(styles), default=styles[0], help="How to print it."
    )


def complete_session_id(
    context: click.Context, parameter: click.Parameter, start: str
) -> list[CompletionItem]:
    from click.shell_completion import CompletionItem

    from chi.core.text import printable
    from chi.sessions.listing import scan

    newest_first = sorted(scan().summaries, key=lambda one: -one.updated)
    return [
        CompletionItem(one.id, help=printable(one.last_prompt or one.preview) or None)
        for one in newest_first
        if one.id.startswith(start)
    ][:200]


def session_argument(
    name: str = "session_id", metavar: str = "ID", **settings: Any
) -> Callable[[Function], Function]:
    return click.argument(name, metavar=metavar, shell_complete=complete_session_id, **settings)
