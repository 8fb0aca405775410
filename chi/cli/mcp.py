"""`chi mcp`."""

from __future__ import annotations

import os
from typing import Any

import click

from chi.cli.options import session_options, to_session_options
from chi.cli.output import warn
from chi.core.errors import UsageError


@click.command("mcp", epilog="Example: claude mcp add chi -- chi mcp --read-only")
@click.argument("folders", metavar="[FOLDER]...", nargs=-1, type=click.Path(file_okay=False))
@session_options.without("--dir")
def command(folders: tuple[str, ...], **options: Any) -> None:
    """Serve another agent over the Model Context Protocol, on stdin and stdout.

    It may use the folders named, or else this one. It can't loosen the options.
    """
    from chi.client.creation import check_options
    from chi.client.fence import Fence
    from chi.frontends.jsonrpc import Peer
    from chi.frontends.mcp.server import Server
    from chi.frontends.mcp.tools import Tools

    if not folders and os.path.samefile(".", "/"):
        raise UsageError("it was started in /, so name the folders that it may use")
    fence = Fence(folders or ["."], to_session_options(options))
    check_options(fence.options, warn)
    Server(Peer.on_stdio(), Tools(fence)).serve()
