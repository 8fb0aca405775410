"""How many lines a unified diff adds and removes, including those that were cut from its end."""

from __future__ import annotations

import re
from collections.abc import Sequence

CUT_NOTE = r"^\[\d+ more lines: (\d+) added, (\d+) removed\]$"


def cut_note(lines: Sequence[str]) -> str:
    """Return the note that replaces `lines` when they are cut from the end of a diff."""
    signs = [line[:1] for line in lines]
    return f"[{len(lines)} more lines: {signs.count('+')} added, {signs.count('-')} removed]\n"


def count_lines(diff: str) -> tuple[int, int]:
    """Count the added and removed lines in the diff of one file."""
    # Skip the header, whose `---` and `+++` are not changes. Inside a hunk they are: `--- x`
    # removes the line `-- x`.
    hunks = f"\n{diff}".partition("\n@@")[2]
    added, removed = hunks.count("\n+"), hunks.count("\n-")
    if cut := re.search(CUT_NOTE, hunks, re.MULTILINE):
        return added + int(cut[1]), removed + int(cut[2])
    return added, removed
