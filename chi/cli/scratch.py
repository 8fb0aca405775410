"""`chi scratch`."""

from __future__ import annotations

from typing import Any

import click

from chi.cli.chat import Chat, chat_options
from chi.core.errors import ChiError


@click.command("scratch", epilog='Example: chi scratch -p "Explain this regex: ^a+$"')
@chat_options
@click.option("--resume", "--attach", "reopen", hidden=True, is_flag=False, flag_value="?")
@click.option("--shared/--no-shared", hidden=True)
def command(reopen: str | None, shared: bool, **options: Any) -> int:
    """Chat in a session that is deleted when you leave."""
    if reopen is not None or shared:
        raise ChiError(
            "a scratch session is new and lives in this process, "
            "so --resume, --attach and --shared don't apply"
        )
    return Chat(options | {"scratch": True}, shared=False).run(None)
