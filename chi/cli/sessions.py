"""`chi sessions`."""

from __future__ import annotations

from importlib import import_module

import click

# Each subcommand's `module:name` in this package.
_SUBCOMMANDS = {
    "list": "session_lists:list_sessions",
    "tree": "session_lists:tree",
    "search": "session_lists:search",
    "show": "session_show:show",
    "export": "session_show:export",
    "rename": "session_control:rename",
    "stats": "session_stats:command",
    **{
        name: f"session_control:{name}"
        for name in ("fork", "cancel", "stop", "restart", "archive", "unarchive", "delete")
    },
    "prune": "session_control:prune",
    "clean": "session_control:clean",
}


class _Sessions(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUBCOMMANDS:
            return None
        module, name = _SUBCOMMANDS[cmd_name].split(":")
        found: click.Command = getattr(import_module(f"chi.cli.{module}"), name)
        return found


@click.group(
    "sessions",
    cls=_Sessions,
    invoke_without_command=True,
    subcommand_metavar="COMMAND [ARGS]...",
    epilog="Example: chi sessions list --live",
)
@click.pass_context
def command(context: click.Context) -> None:
    """List, search, export, fork, stop and delete sessions. An ID may be any unique prefix."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())
