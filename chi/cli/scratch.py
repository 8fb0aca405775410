"""`chi scratch`."""

from __future__ import annotations

from typing import Any

import click

from chi.cli.chat import Chat, chat_options


@click.command("scratch", epilog='Example: chi scratch -p "Explain this regex: ^a+$"')
@chat_options
# samagotchi accepts this flag. A scratch session is never shared, so it changes nothing.
@click.option("--no-shared", is_flag=True, hidden=True, expose_value=False)
def command(**options: Any) -> int:
    """Chat in a session that is deleted when you leave."""
    return Chat(options | {"scratch": True}, shared=False).run(None)
