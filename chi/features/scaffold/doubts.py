"""Changes that would apply, or nearly, but can hardly be what was wanted."""

from __future__ import annotations

import os
import re
from pathlib import Path

_WORD = re.compile(r"\w+(?:\.\d+)*")
_TEST_FILE = re.compile(r"(^|/)test_[^/]*$|[_.](test|spec)\.\w+$")
_FAILURE = re.compile(r"(?i)\bfail|error\b")
_SETTING = re.compile(r"""["']?\s*[:=]\s*\S""")


def doubt_about_edit(path: str, text: str, old: str, new: str, message: str) -> str | None:
    """Why not to replace `old` with `new` in `text`; None if nothing speaks against it."""
    if old.strip() == new.strip():
        return "new_text is the same as old_text"
    if not (found := places(text, old)):
        return "old_text is not in the file"
    if len(found) > 1:
        return "old_text is in the file more than once"
    rest = text[found[0] + len(old) :].partition("\n")[0]
    was_setting = _SETTING.search(old) or (
        _SETTING.match(rest) and _WORD.fullmatch(old.strip("\"'"))
    )
    if new.strip() and was_setting and not _SETTING.search(new) and "(" not in old:
        return "new_text must be the whole new line, and not its value alone"
    added = _lines(new) - _lines(old)
    if added and added <= _lines(text) and _lines(old) - _lines(new) and new.strip() not in message:
        return "new_text is another line of the file"
    had, said = _WORD.findall(old), set(_WORD.findall(message.lower()))
    if any(_drops(part, new, said, bool(was_setting)) for part in (old, *_lines(old))):
        return "new_text would drop text that the user did not mention"
    is_invented = any(word.lower() not in said for word in _WORD.findall(new) if word not in had)
    hides_a_failure = _FAILURE.search(message) and new.strip() not in message
    if (is_invented or hides_a_failure) and _TEST_FILE.search(path):
        return "the user did not ask for that in a test; mend the code that it tests"
    return None


def _lines(text: str) -> set[str]:
    return {line.strip() for line in text.split("\n")} - {""}


def _drops(old: str, new: str, said: set[str], is_setting: bool) -> bool:
    """Whether most of its words go, unmentioned. A setting may lose all but its name."""
    had = _WORD.findall(old)
    lost = [word for word in had if word not in new and word.lower() not in said]
    return len(lost) > max(len(had) // 2, 1) and not (is_setting and had[0] in new)


def places(text: str, old: str) -> list[int]:
    """Where `old` is a whole line; failing that, where it doesn't start or end within a word."""
    if not old.strip():
        return []
    literal = re.escape(old)
    lines = [found.start(1) for found in re.finditer(rf"(?m)^[ \t]*?({literal})[ \t]*$", text)]
    start, end = (r"(?<![^\W_])" * old[0].isalnum(), r"(?![^\W_])" * old[-1].isalnum())
    return lines or [found.start() for found in re.finditer(start + literal + end, text)]


def loses_content(old: str, new: str) -> bool:
    """Whether writing `new` over a file drops most of it, as a mistaken way to edit does."""
    lines = [line.strip() for line in old.split("\n") if line.strip()]
    kept = sum(line in new for line in lines)
    return len(lines) - kept > max(kept, 1)


def emptied_files(command: str, cwd: Path) -> list[str]:
    """Those that it redirects output over, which is how a small model often tries to append."""
    if ">" not in command:
        return []
    from chi.guardrails.script import Script

    parts = Script(command, cwd).parts
    found = filter(None, (part.locate(word) for part in parts for word in part.empties))
    return [os.path.relpath(path, cwd) if path.is_relative_to(cwd) else str(path) for path in found]
