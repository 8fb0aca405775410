"""`chi` with no subcommand: the REPL, or one turn with `--non-interactive`."""

from __future__ import annotations

import shlex
import textwrap
from typing import Any

import click

from chi.cli.chat import Chat, chat_options
from chi.cli.commands import COMMANDS, find_command
from chi.cli.options import complete_session_id
from chi.core.errors import ChiError
from chi.core.version import VERSION

_PICK = "?"
_CONFLICTS = (
    ("--attach", "--shared"),
    ("--attach", "--no-shared"),
    ("--attach", "--resume"),
    ("--attach", "--continue"),
    ("--resume", "--continue"),
    ("--attach", "--non-interactive"),
    ("--attach", "--verbose"),
    ("--shared", "--non-interactive"),
    ("--shared", "--verbose"),
    *(("--scratch", other) for other in ("--attach", "--resume", "--continue", "--shared")),
)
# To fit one screen, `chi --help` only names these options, and leaves them to `chi send --help`.
_AS_IN_SEND = frozenset(
    (
        *("timeout", "output_format", "stream", "progress", "files", "images", "stdin", "no_stdin"),
        *("schema", "scratch", "scaffold", "system", "append_system", "tools", "no_tools"),
        *("memories", "mutes", "attempts", "escalate", "thinking"),
        *("rlm", "llm_context", "llm_context_apply", "llm_context_budget"),
    )
)
_SELDOM_USED = (
    *("broadcast", "prompt", "context", "guardrails", "update", "completion"),
    *("acp", "mcp", "desktop", "note", "scratch", "trust", "bundle"),
)


class _Root(click.Group):
    """The top-level command. It lists subcommands for help and completion; `main` runs them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._lines())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return find_command(cmd_name)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if ctx.resilient_parsing:
            return super().resolve_command(ctx, args)
        if args[0] in COMMANDS:
            raise ChiError(f"the command comes first: chi {args[0]} [OPTIONS] (see chi --help)")
        hint = f"to send a prompt, use -p {shlex.quote(' '.join(args))}"
        raise ChiError(f"unknown command {args[0]} (see chi --help); {hint}")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = self.get_params(ctx)
        rows = [one.get_help_record(ctx) for one in options if one.name not in _AS_IN_SEND]
        named = " ".join(one.opts[0] for one in options if one.name in _AS_IN_SEND)
        with formatter.section("Options"):
            formatter.write_dl([row for row in rows if row])
        with formatter.section("Also, as chi send --help explains"):
            for line in textwrap.wrap(named, formatter.width - 2, break_on_hyphens=False):
                formatter.write_text(line)
        self.format_commands(ctx, formatter)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        lines = self._lines()
        with formatter.section("Commands"):
            formatter.write_dl([row for row in lines.items() if row[0] not in _SELDOM_USED])
        with formatter.section("More commands, each with its --help"):
            formatter.write_text(" ".join(name for name in lines if name in _SELDOM_USED))

    def _lines(self) -> dict[str, str]:
        from chi.plugin._subcommands import listing

        own = {name: line for name, (_, line) in COMMANDS.items()}
        return own | {name: line for name, line in listing().items() if name not in own}


@click.group(
    "chi",
    cls=_Root,
    invoke_without_command=True,
    subcommand_metavar="[COMMAND]",
    epilog='Example: chi -p "What does this project do?"',
)
@click.option(
    "--resume",
    metavar="[ID]",
    is_flag=False,
    flag_value=_PICK,
    shell_complete=complete_session_id,
    help="Reopen a session; with no id, pick one.",
)
@click.option("-c", "--continue", "newest", is_flag=True, help="Reopen this project's newest.")
@click.option(
    "--attach", metavar="ID", shell_complete=complete_session_id, help="Join a session's worker."
)
@click.option("--shared/--no-shared", default=None, help="In a background worker, or not.")
@chat_options
@click.version_option(VERSION, message="chi %(version)s", help="Show the version.")
def command(
    resume: str | None, newest: bool, attach: str | None, shared: bool | None, **options: Any
) -> int:
    """Chat with a model that can read, write and run things in this folder."""
    used = {
        "--attach": attach is not None,
        "--resume": resume is not None,
        "--continue": newest,
        "--shared": shared is True,
        "--no-shared": shared is False,
        "--non-interactive": options["non_interactive"],
        "--scratch": options["scratch"],
        "--verbose": options["verbose"],
    }
    for one, other in _CONFLICTS:
        if used[one] and used[other]:
            raise ChiError(f"{one} and {other} can't be used together")
    chat = Chat(options, shared=True if used["--attach"] else shared)
    session_id = resume if attach is None else attach
    if newest:
        from chi.client import listing

        session_id = listing.newest().id
    elif resume == _PICK:
        from chi.frontends.terminal.picker import pick_session

        if (session_id := pick_session()) is None:
            return 0
    return chat.run(session_id)
