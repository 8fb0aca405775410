"""A context without a session, for a bundle's `chi` subcommands."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from chi.plugin._context import Context


@asynccontextmanager
async def standalone(name: str, *, model: str | None = None) -> AsyncIterator[Context]:
    """Give the bundle `name` a context that prints to stderr and asks at the terminal.

    `model` takes the place of the session's model. It is looked up when it is first needed.
    """
    from chi.plugin._console import Console

    console = Console(model)
    try:
        yield Context(name, console)
    finally:
        await console.close()
