"""A transcript's items and changes, as the page gets them."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any

from chi.client.mentions import split_files
from chi.client.view import items
from chi.client.view.outputs import command_output, output_lines
from chi.core.diff_counts import count_lines
from chi.frontends.web import markup
from chi.frontends.web.stores.citations import citations_in

Json = dict[str, Any]

_OUTPUT_CHARS = 2000
_DIFF_LINES, _DIFF_CHARS = 120, 8192


class Presenter:
    def __init__(self, markdown: bool, cwd: Path) -> None:
        self._markdown, self._cwd = markdown, cwd
        self._growing: dict[str, markup.Growing] = {}

    def item(self, item: items.Item) -> Json:
        shown = item.to_json()
        match item:
            case items.Prompt():
                shown["text"], shown["files"] = split_files(item.text)
            case items.Call():
                shown |= _shortened(item)
            case items.Command(running=False, failed=False) if item.line.startswith("!"):
                text, code = command_output(item)
                shown |= {"text": text, "exit_code": code}
            case items.Answer(streaming=True) if item.id in self._growing:
                shown |= self._growing[item.id].so_far()
            case items.Answer(streaming=False):
                text = item.display or item.text
                shown["citations"] = cited = self._citations(text)
                if self._markdown:
                    shown["html"] = markup.render(text, [one["text"] for one in cited])
            case items.Progress():
                shown["citations"] = self._citations(f"{item.label}\n{item.detail}")
            case items.Card() if self._markdown:
                shown["html"] = markup.render(item.body)
        return shown

    def changes(self, changes: Iterable[items.ItemChange]) -> list[Json]:
        """Convert changes to JSON. Consecutive additions to one item are merged and rendered
        once.
        """
        shown = []
        for grown, run in groupby(changes, lambda one: isinstance(one, items.Grew) and one.id):
            if grown:
                text = "".join(one.text for one in run if isinstance(one, items.Grew))
                rendered = self._growing[grown].add(text) if grown in self._growing else {}
                shown.append({"type": "grew", "id": grown, "text": text, **rendered})
            else:
                shown += [self._put(one) for one in run if not isinstance(one, items.Grew)]
        return shown

    def _citations(self, text: str) -> list[Json]:
        return [one._asdict() for one in citations_in(text, self._cwd)]

    def _put(self, item: items.Item) -> Json:
        self._growing.pop(item.id, None)
        if self._markdown and isinstance(item, items.Answer) and item.streaming:
            self._growing[item.id] = markup.Growing()
            self._growing[item.id].add(item.text)
        return {"type": "put", "item": self.item(item)}


def _shortened(call: items.Call) -> Json:
    """Shorten a call's output and diff. `more` tells the page that it can ask for the rest."""
    output, diff = "\n".join(output_lines(call)), call.diff or ""
    short_diff = "".join(diff[:_DIFF_CHARS].splitlines(keepends=True)[:_DIFF_LINES])
    added, removed = count_lines(diff)
    arguments = call.arguments
    if isinstance(arguments, dict):
        arguments = {
            key: value[: 4 * _OUTPUT_CHARS] if isinstance(value, str) else value
            for key, value in arguments.items()
        }
    return {
        "arguments": arguments,
        "text": output[-_OUTPUT_CHARS:] if call.output is None else output[:_OUTPUT_CHARS],
        "output": None,
        "diff": short_diff,
        "added": added,
        "removed": removed,
        "failed": call.failed,
        "more": bool(call.saved) or len(output) > _OUTPUT_CHARS or short_diff != diff,
    }
