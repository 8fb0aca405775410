"""A context without a session, for a bundle's `chi` subcommands."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chi.plugin._context import Context


@asynccontextmanager
async def standalone(name: str, *, model: str | None = None) -> AsyncIterator[Context]:
    """The context of the bundle `name`: notices and trees go to stderr, questions to the terminal.

    `model` takes the place of the session's model. It is looked up when it is first needed.
    """
    from chi.plugin._console import Console

    console = Console(model)
    try:
        yield Context(name, console)
    finally:
        await console.close()
