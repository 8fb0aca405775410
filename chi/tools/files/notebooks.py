"""A Jupyter notebook as a model reads it: cells' sources, short outputs, and no picture data."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from chi.workspace.document import split_lines

_OUTPUT_CHARS = 500
_PICTURE_DATA = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{100,}")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


def is_notebook(name: str) -> bool:
    return name.lower().endswith(".ipynb")


class Notebook:
    def __init__(self, text: str, content: dict[str, Any]) -> None:
        self._text, self._content = text, content
        self._cells: list[dict[str, Any]] = content["cells"]
        self.sources = [_joined(cell["source"]) for cell in self._cells]

    @classmethod
    def parse(cls, text: str) -> Notebook | None:
        try:
            return cls(text, json.loads(text))
        except (ValueError, LookupError, TypeError, RecursionError):
            return None

    def shown(self, room: int) -> str:
        """Render the notebook, without its outputs if all would not fit in `room` characters."""
        text = "".join(self._shown_cells(with_outputs=True))
        return text if len(text) <= room else "".join(self._shown_cells(with_outputs=False))

    def _shown_cells(self, *, with_outputs: bool) -> Iterator[str]:
        for number, (cell, source) in enumerate(zip(self._cells, self.sources, strict=True), 1):
            yield f"[cell {number}, {cell.get('cell_type')}]\n"
            yield _PICTURE_DATA.sub("…", source).removesuffix("\n") + "\n"
            outputs = cell.get("outputs")
            if outputs and not with_outputs:
                yield "[output left out]\n"
            elif isinstance(outputs, list):
                yield from map(_shown_output, outputs)

    def with_sources(self, sources: list[str]) -> str:
        """Return the notebook's JSON with new sources, in its original layout."""
        for cell, old, new in zip(self._cells, self.sources, sources, strict=True):
            if new != old:
                cell["source"] = new if isinstance(cell["source"], str) else split_lines(new)
        indent = re.match(r"\{\n([ \t]+)", self._text)
        escapes = self._text.isascii() and bool(re.search(r"\\u(?!00[01])", self._text))
        text = json.dumps(self._content, indent=indent[1] if indent else None, ensure_ascii=escapes)
        return text + "\n" if self._text.endswith("\n") else text


def _joined(text: str | list[str]) -> str:
    """Join a text, which a notebook stores either whole or as a list of lines."""
    return "".join(text)


def _shown_output(output: Any) -> str:
    try:
        data = output.get("data", {})
        if pictures := [kind for kind in data if kind.startswith("image/")]:
            return f"[output: a picture, {pictures[0]}]\n"
        if "ename" in output:
            text = f"{output['ename']}: {output.get('evalue')}"
        else:
            text = _joined(output.get("text") or data.get("text/plain") or ", ".join(data))
    except (AttributeError, TypeError):
        return "[output: not readable]\n"
    text = _PICTURE_DATA.sub("…", _COLOURS.sub("", text)).rstrip()
    if len(text) > _OUTPUT_CHARS:
        text = f"{text[:_OUTPUT_CHARS]}… ({len(text) - _OUTPUT_CHARS} more characters)"
    return f"[output]\n{text}\n"
