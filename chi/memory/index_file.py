"""The format of index.md: a line for each memory, among any other text."""

from __future__ import annotations

import re
from dataclasses import dataclass

HEADING = "# Memory Index\n\nOne line per memory: name, scope, date, bytes, description.\n"
# A skill folder's line has this in place of a scope. Such a line is shown, but never saved.
SKILL = "skill"
_LINE = r"-\s\*\*(.+?)\*\*\s*(?:[·•:](.*))?"
_DETAILS = (
    r"\s*(system|project)\s[·•]\s(\d{4}-\d\d-\d\d)\s[·•]\s(\d{1,20})"
    r"(?:\s[·•]\sfrom\s(\S+))?(?:\s—(.*))?\s*"
)


@dataclass(frozen=True)
class IndexEntry:
    name: str
    scope: str = ""
    date: str = ""
    # The size is None in a line that a person wrote.
    size: int | None = None
    bundle: str = ""
    description: str = ""

    @classmethod
    def parse(cls, line: str) -> IndexEntry | None:
        found = re.fullmatch(_LINE, line)
        if not found:
            return None
        name, rest = found[1], found[2] or ""
        if details := re.fullmatch(_DETAILS, rest):
            scope, date, size, bundle, description = details.groups("")
            return cls(name, scope, date, int(size), bundle, description.strip())
        if re.match(rf"\s*(system|project|{SKILL})\s*([·•—]|$)", rest):
            rest = rest.partition("—")[2]
        return cls(name, description=rest.strip())

    def __str__(self) -> str:
        facts = [f"- **{self.name}**", self.scope]
        if self.size is not None:
            facts += [self.date, str(self.size)]
        if self.bundle:
            facts.append(f"from {self.bundle}")
        return " · ".join(facts) + (f" — {self.description}" if self.description else "")


class IndexFile:
    """The lines of index.md. Those that aren't changed are kept exactly as they were."""

    def __init__(self, text: str = "") -> None:
        lines = text.rstrip().split("\n") if text.strip() else []
        self._lines: list[tuple[str, IndexEntry | None]] = [
            (line, IndexEntry.parse(line)) for line in lines
        ]
        self._positions: dict[str, int] = {}
        self._locate()

    @property
    def entries(self) -> list[IndexEntry]:
        return [entry for _, entry in self._lines if entry]

    def get(self, name: str) -> IndexEntry | None:
        return self._lines[self._positions[name]][1] if name in self._positions else None

    def put(self, entry: IndexEntry, suffix: str = "") -> None:
        """Replace the entry's line in place, or append it."""
        line = (f"{entry}{suffix}", entry)
        if entry.name in self._positions:
            self._lines[self._positions[entry.name]] = line
            return
        if self._lines and not self._positions:
            self._lines.append(("", None))
        self._positions[entry.name] = len(self._lines)
        self._lines.append(line)

    def drop(self, *names: str) -> None:
        gone = set(names)
        self._lines = [
            (line, entry) for line, entry in self._lines if not (entry and entry.name in gone)
        ]
        self._locate()

    def _locate(self) -> None:
        self._positions = {}
        for position, (_, entry) in enumerate(self._lines):
            if entry:
                self._positions.setdefault(entry.name, position)

    def __str__(self) -> str:
        return "\n".join(line for line, _ in self._lines).rstrip()
