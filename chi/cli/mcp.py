"""`chi mcp`."""

from __future__ import annotations

import os
from typing import Any

import click

from chi.cli import mcp_servers
from chi.cli.options import session_options, to_session_options
from chi.cli.output import warn
from chi.core.errors import UsageError


class _ServesByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not (args and args[0] in (*self.commands, *ctx.help_option_names)):
            args = ["serve", *args]
        return super().parse_args(ctx, args)


@click.group("mcp", cls=_ServesByDefault, epilog="Example: chi mcp add files -- my-server --stdio")
def command() -> None:
    """Manage the Model Context Protocol servers that chi uses. With no command, chi serves."""


for each in (mcp_servers.add, mcp_servers.list_servers, mcp_servers.remove):
    command.add_command(each)


@command.command("serve", epilog="Example: claude mcp add chi -- chi mcp serve --read-only")
@click.argument("folders", metavar="[FOLDER]...", nargs=-1, type=click.Path(file_okay=False))
@session_options.without("--dir")
def serve(folders: tuple[str, ...], **options: Any) -> None:
    """Serve another agent over the Model Context Protocol, on stdin and stdout.

    It may use the folders named, or else this one. It can't loosen the options.
    """
    from chi.client.creation import check_options
    from chi.client.folder_scope import FolderScope
    from chi.frontends.jsonrpc import Peer
    from chi.frontends.mcp.server import ProtocolServer
    from chi.frontends.mcp.tools import Tools

    if not folders and os.path.samefile(".", "/"):
        raise UsageError("it was started in /, so name the folders that it may use")
    scope = FolderScope(folders or ["."], to_session_options(options))
    check_options(scope.options, warn)
    ProtocolServer(Peer.on_stdio(), Tools(scope)).serve()
