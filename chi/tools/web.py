"""`web_fetch`."""

from __future__ import annotations

from contextlib import closing

from chi.tools.base import ToolContext, tool

_MOST_CHARS = 32 << 10


@tool(rare=True, reads_only=True)
async def web_fetch(ctx: ToolContext, url: str) -> str:
    """A public web page as text."""
    from chi.tools.capture import Capture
    from chi.tools.fetching import fetch

    text = await fetch(url)
    with closing(Capture("page", ctx.host)) as page:
        page.add(text.encode())
        return page.render(min(ctx.max_chars, _MOST_CHARS)) or "(the page has no text)"


TOOLS = [web_fetch]
