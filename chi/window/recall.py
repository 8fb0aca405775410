"""Getting back what is no longer sent: one item by its id, or a search of the whole history."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chi.core.errors import ToolError
from chi.core.files import to_json
from chi.core.text import one_line
from chi.window.entries import Entry, Step
from chi.window.wording import RECALL_TOOL, recall_id

_MAX_HITS = 8
_MAX_WORDS = 16
_SNIPPET = 240
# The characters set aside for the last line, which says how to read on.
_FOOTER = 100


class _Item(NamedTuple):
    id: str
    label: str
    text: str


def _items(entries: Sequence[Entry]) -> Iterator[_Item]:
    for entry in entries:
        if not isinstance(entry, Step):
            if entry.message.kind != "context":
                label = entry.message.kind or entry.message.role
                yield _Item(recall_id(entry), label, entry.message.content)
            continue
        # Leave out earlier recall calls, which would match their own query and crowd out real hits.
        calls = [f"{c.name} {to_json(c.arguments)}" for c in entry.calls if c.name != RECALL_TOOL]
        yield _Item(recall_id(entry), "you", "\n".join(filter(None, (entry.text, *calls))))
        for output in entry.outputs:
            yield _Item(recall_id(output), output.call.name, output.body)


def recall(entries: Sequence[Entry], item_id: str, query: str, offset: int, size: int) -> str:
    """Return an item or search hits, in at most `size` characters.

    With an unknown id the query is used, because small models fill in both.
    """
    wanted, items = item_id.strip().lstrip("#").lower(), list(_items(entries))
    if texts := [item.text for item in items if item.id == wanted]:
        return _page(wanted, "\n\n".join(texts), max(offset, 0), size)
    if query.strip():
        return _search([item for item in items if item.label != RECALL_TOOL], query, size)
    if wanted:
        raise ToolError(f"nothing has the id '{one_line(item_id, 40)}'; search with query instead")
    raise ToolError(f"{RECALL_TOOL} needs an id or a query")


def _page(item_id: str, text: str, start: int, size: int) -> str:
    if start > len(text):
        raise ToolError(f"{item_id} has only {len(text)} characters")
    end = start + max(size - _FOOTER, _FOOTER)
    more = f"\n[{len(text) - end} more characters: call again with offset {end}]"
    return text[start:end] + (more if end < len(text) else "")


def _search(items: Sequence[_Item], query: str, size: int) -> str:
    """Search for plain text. The whole phrase ranks first, and then the rarest words."""
    phrase = one_line(query).lower()
    words = list(dict.fromkeys(re.findall(r"\w+", phrase)))[:_MAX_WORDS]
    texts = [item.text.lower() for item in items]
    scores: dict[int, float] = {}
    # For each item, the rarest term that it holds. Its snippet is taken from there.
    anchors: dict[int, str] = {}
    found = {term: [n for n, text in enumerate(texts) if term in text] for term in (phrase, *words)}
    for term, holders in sorted(found.items(), key=lambda pair: len(pair[1])):
        for n in holders:
            scores[n] = scores.get(n, 0) + (_MAX_WORDS if term == phrase else 1 / len(holders))
            anchors.setdefault(n, term)
    if not scores:
        return f"nothing in this conversation has '{one_line(query, 60)}'"
    lines: list[str] = []
    for n in sorted(scores, key=lambda n: (-scores[n], -n))[:_MAX_HITS]:
        start = max(texts[n].find(anchors[n]) - _SNIPPET // 3, 0)
        snippet = one_line(items[n].text[start : start + _SNIPPET])
        line = f"{items[n].id} ({items[n].label}, offset {start}): {snippet}"
        if lines and sum(map(len, lines)) + len(line) + _FOOTER > size:
            break
        lines.append(line)
    return "\n".join([*lines, f"[{len(lines)} of {len(scores)} matches; give an id for its text]"])
