"""`chi acp`."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from chi.cli.options import session_options, to_session_options
from chi.frontends.acp.agent import AcpAgent
from chi.frontends.jsonrpc import Peer


@click.command("acp", epilog='Example: acpx --agent "chi acp" exec "What is in this folder?"')
@session_options.without("--dir")
def command(**options: Any) -> None:
    """Serve an editor over the Agent Client Protocol, on stdin and stdout.

    The options are for the sessions that it starts.
    """
    AcpAgent(Peer.on_stdio(), partial(to_session_options, options)).serve()
