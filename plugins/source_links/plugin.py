"""Turns the references in an answer into links, without involving the model."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from chi.plugin import AfterTurn, Chi, Context
from chi.plugin.helpers import git_output, markdown_spans, with_links

if TYPE_CHECKING:
    from .sources import Reference

SCANNED_CHARS = 20_000


def register(chi: Chi) -> None:
    chi.on("after_turn", on_error="log")(link)


def link(event: AfterTurn, ctx: Context) -> None:
    if not (event.display and ctx.settings.get("sources")):
        return
    text = event.display
    links = [(start, end) for start, end, kind in markdown_spans(text) if kind == "link"]
    found = sorted(
        one
        for one in find(text[:SCANNED_CHARS], ctx)
        if not any(start < one.end and one.start < end for start, end in links)
    )
    if not found:
        return
    event.present(with_links(text, [(one.start, one.end, one.url) for one in found]))
    if ctx.setting("note", True):
        labels: dict[str, str] = {}
        for one in found:
            labels.setdefault(one.url, one.label)
        most = ctx.setting("max", 10, least=1)
        shown = [f"{label} → {url}" for url, label in labels.items()][:most]
        shown += [f"and {len(labels) - most} more"] if len(labels) > most else []
        ctx.notify(f"sources: {', '.join(shown)}", fallback_for="display")


def find(text: str, ctx: Context) -> Iterator["Reference"]:
    from .sources import references

    remote_url = cache(lambda name: git_output(ctx.cwd, "remote", "get-url", "--", name))
    entries = ctx.settings["sources"]
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        try:
            yield from references(entry, text, remote_url)
        except (ValueError, TimeoutError) as error:
            ctx.notify(f"source {number} of bundles.{ctx.name} is skipped: {error}", "warning")
