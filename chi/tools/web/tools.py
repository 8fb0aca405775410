"""`web_fetch` and `web_search`."""

from __future__ import annotations

from contextlib import closing

from chi.engine.tool import ToolContext, ToolResult, tool

_MAX_CHARS = 32 << 10


@tool(rare=True, reads_only=True)
async def web_fetch(ctx: ToolContext, url: str) -> ToolResult:
    """A web page as text."""
    from chi.core.preview import with_cut_note
    from chi.tools.capture import Capture
    from chi.tools.web.admission import Admission
    from chi.tools.web.fetching import fetch

    text = await fetch(url, Admission(ctx.runtime, url).admit)
    with closing(Capture("page", ctx.runtime)) as page:
        page.add(text.encode())
        shown = page.render(min(ctx.max_chars, _MAX_CHARS))
    shown = with_cut_note(shown, page.cut_chars) or "(the page has no text)"
    return ToolResult(shown, cut=page.is_cut)


@tool(rare=True, reads_only=True)
async def web_search(ctx: ToolContext, query: str) -> str:
    """Search the web."""
    from chi.tools.web.searching import search

    return await search(ctx.runtime.config, query)
