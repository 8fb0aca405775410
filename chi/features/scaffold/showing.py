"""How much of a file a small model is shown. It is always by a call, which guards can refuse."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Sequence

from chi.core.text import plural
from chi.features.scaffold.folder import Folder
from chi.features.scaffold.lookup import best_lines
from chi.features.scaffold.standard import Expected, Standard
from chi.features.scaffold.tools import narrowed

_SMALL_CHARS = 3000
_MOST_LINES = 5
_MOST_CHOICES = 200
_REMINDER_CHARS = 400
# A line that only opens a block says where to look, and is seldom the one to change.
_HEADING = re.compile(r"[:{\[]\s*$|^\[.*\]\s*$")


class Showing:
    def __init__(self, folder: Folder, techniques: Container[str]) -> None:
        self._folder, self._techniques = folder, techniques

    def to_read(self, path: str) -> Standard:
        """A small file whole; of a large one, the lines that the message singles out."""
        if not (text := self._folder.text(path)):
            return Standard("read", {"path": path})
        size = f"{path} has {plural(len(text.splitlines()), 'line')}"
        if len(text) > _SMALL_CHARS and (lines := self._telling(path)):
            return _only(path, lines, f"{size}. Those that fit best:\n")
        return Standard("read", {"path": path}, f"{size}:\n")

    def to_edit(self, path: str, guesses: Sequence[str], advice: str, *, again: bool) -> Standard:
        """Only the lines at issue: given a whole file, a tiny model edits its first line."""
        lines = dict.fromkeys(line for guess in guesses for line in self._telling(path, guess))
        at_issue = [line for line in lines if not _HEADING.search(line)]
        shown = _only(path, at_issue, f"From {path}:\n") if at_issue else self.to_read(path)
        choices = [line.strip() for line in at_issue] or self.lines(path)
        return shown._replace(
            after=f"{advice}, with the old line and the new line. {self._reminder}",
            then=Expected([narrowed("edit_file", path=[path], old_text=choices)], at_once=again),
        )

    def to_use(self, path: str, new: str) -> Standard:
        """Told to edit, a tiny model would spoil the file that it was only to take from."""
        return self.to_read(path)._replace(
            after=f"Nothing was changed. There is no {new} yet. {self._reminder}"
        )

    def lines(self, path: str) -> list[str]:
        """Those that `to_read` shows, as a model would quote them."""
        text = self._folder.text(path) or ""
        lines = (len(text) > _SMALL_CHARS and self._telling(path)) or text.split("\n")
        return [line.strip() for line in lines if line.strip()][:_MOST_CHOICES]

    @property
    def _reminder(self) -> str:
        return f"The user said: {self._folder.message[-_REMINDER_CHARS:]}"

    def _telling(self, path: str, guess: str = "") -> list[str]:
        """None where many lines fit as well, since showing some would mislead."""
        if "lookup" not in self._techniques:
            return []
        hits = best_lines(self._folder, [path], os.path.basename(path), guess)
        best = [hit.line for hit in hits if hit.score > 0.9 * hits[0].score]
        return best if len(best) <= _MOST_LINES else []


def _only(path: str, lines: Sequence[str], heading: str) -> Standard:
    pattern = "|".join(f"^{re.escape(line)}$" for line in lines)
    return Standard("grep", {"pattern": pattern, "path": path}, heading)
