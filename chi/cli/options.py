"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from chi.core.errors import ChiError, UsageError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from chi.client.creation import SessionOptions

Function = TypeVar("Function", bound=Callable[..., Any])


class Flag:
    """One option in a `Flags` table. It takes the arguments of `click.option`."""

    def __init__(self, *names: str, **settings: Any) -> None:
        self.name, self.key = names[0], names[-1].lstrip("-").replace("-", "_")
        self.decorate = click.option(*names, **settings)


class Flags:
    """A table of options. As a decorator, it gives a command all of them."""

    def __init__(self, *flags: Flag) -> None:
        self._flags = flags

    def __call__(self, function: Function) -> Function:
        for flag in reversed(self._flags):
            function = flag.decorate(function)
        return function

    def without(self, name: str) -> Flags:
        return Flags(*(flag for flag in self._flags if flag.name != name))

    def given(self, values: dict[str, Any]) -> list[str]:
        """Return the names of the options that were given on the command line."""
        names = ((flag.name.split("/"), values[flag.key]) for flag in self._flags)
        # Of a pair such as `--sandbox/--no-sandbox`, False means that the second was used.
        return [
            pair[-1] if value is False else pair[0]
            for pair, value in names
            if value not in (None, ()) and (value is not False or len(pair) > 1)
        ]


def _text_or_file(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    if value is None or context.resilient_parsing or not value.startswith("@"):
        return value
    from chi.cli.piped import read_named

    try:
        return read_named(value[1:]).strip()
    except ChiError as error:
        raise click.BadParameter(str(error)) from error


def _complete_folder(
    context: click.Context, parameter: click.Parameter, start: str
) -> list[CompletionItem]:
    return click.Path(file_okay=False).shell_complete(context, parameter, start)


def complete_model(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from chi.config.load import load_config
    from chi.models.catalog.known import known_models

    try:
        config = load_config()
        names = dict.fromkeys([config.text("default.model"), *known_models(config)])
    except ChiError:
        return []
    return [name for name in names if name and name.startswith(start)]


_TEXT_OR_FILE: dict[str, Any] = {"metavar": "TEXT|@FILE", "callback": _text_or_file}

# The options that set up a session, in every command that starts one. Each value goes to the field
# of `SessionOptions` with the same name.
session_options = Flags(
    Flag("--dir", metavar="FOLDER", shell_complete=_complete_folder, help="Work in this folder."),
    Flag(
        "--worktree",
        metavar="[NAME]",
        is_flag=False,
        flag_value="",
        help="Work in a git worktree of its own.",
    ),
    Flag(
        "--model", metavar="MODEL", shell_complete=complete_model, help="An id, host:id or alias."
    ),
    Flag("--thinking", metavar="LEVEL", help="off, low, medium, high or default."),
    Flag("--scaffold", metavar="KIND", help="lean helps a small model; full or auto."),
    Flag("--check", metavar="COMMAND", help="Run this after changes; mend what fails."),
    Flag("--attempts", type=int, metavar="N", help="Start afresh up to N times to pass the check."),
    Flag(
        "--escalate",
        metavar="MODEL",
        shell_complete=complete_model,
        help="Give the last attempt to this model.",
    ),
    Flag("--system", **_TEXT_OR_FILE, help="Replace chi's system prompt."),
    Flag("--append-system", **_TEXT_OR_FILE, help="Add to the system prompt."),
    Flag("--tools", metavar="A,B", help="Allow only these tools; * matches anything."),
    Flag("--no-tools", is_flag=True, help="Allow no tool."),
    Flag("--memory", "memories", metavar="NAME", multiple=True, help="Preload a memory."),
    Flag("--mute", "mutes", metavar="NAME", multiple=True, help="Hide a memory."),
    Flag("--read-only", is_flag=True, help="Let the model change no files."),
    Flag("--approve", metavar="MODE", help="ask, edits or auto: what runs unasked."),
    Flag("--sandbox/--no-sandbox", "sandbox", default=None, help="Confine commands, or don't."),
    Flag("--rlm", is_flag=True, help="Give the model the RLM tools."),
    Flag("--llm-context", metavar="LAYERS", help="none, stale, forget or both."),
    Flag("--llm-context-apply", metavar="RULE", help="payoff, next_request or turn_end."),
    Flag("--llm-context-budget", metavar="TOKENS", help="A soft budget, such as 64k."),
)


def to_session_options(values: dict[str, Any]) -> SessionOptions:
    from chi.client.creation import SessionOptions

    known = {key: value for key, value in values.items() if key in SessionOptions._fields}
    if values["no_tools"]:
        if values["tools"] is not None:
            raise UsageError("--tools and --no-tools can't be used together")
        known["tools"] = []
    return SessionOptions(**known, bundles=["rlm"] if values["rlm"] else ())


def positive_seconds(
    context: click.Context, option: click.Parameter, value: float | None
) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise click.BadParameter("it must be a number of seconds above 0")
    return value


waiting_options = Flags(
    Flag(
        "--timeout", type=float, metavar="SECONDS", callback=positive_seconds, help="Stop waiting."
    ),
    Flag(
        "--format",
        "output_format",
        type=click.Choice(("text", "json", "jsonl")),
        help="The answer, one JSON object, or events and then that object.",
    ),
    Flag("--stream", is_flag=True, help="Print text as it comes."),
    Flag("--progress", is_flag=True, help="Show tool calls on stderr."),
)
scratch_option = Flags(Flag("--scratch", is_flag=True, help="Leave no session behind."))


def format_option(*formats: str) -> Callable[[Function], Function]:
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(formats),
        default=formats[0],
        help="How to print it.",
    )


def complete_session_id(
    context: click.Context, parameter: click.Parameter, start: str
) -> list[CompletionItem]:
    from click.shell_completion import CompletionItem

    from chi.core.text import printable
    from chi.sessions.listing import scan

    return [
        CompletionItem(one.id, help=printable(one.last_prompt or one.preview) or None)
        for one in scan().summaries
        if one.id.startswith(start)
    ][:200]


def session_argument(
    name: str = "session_id", metavar: str = "ID", **settings: Any
) -> Callable[[Function], Function]:
    return click.argument(name, metavar=metavar, shell_complete=complete_session_id, **settings)
