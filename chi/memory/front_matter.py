"""The YAML block that opens an Agent Skill, and may open any memory."""

from __future__ import annotations

import re
from contextlib import suppress
from itertools import takewhile

from chi.config.yaml_file import parse_mapping
from chi.core.errors import ConfigError
from chi.core.text import one_line

# The limit in the Agent Skills format.
_MAX_DESCRIPTION = 1024
_WORDS_WITH_HASH = r"""[ \t]*#\S|\s*[^\s"'>|#](?:[^\n]|\n[ \t])* #"""


def split_front_matter(text: str) -> tuple[str, str]:
    """Return the block between the `---` lines, or "" if there is none, and the rest."""
    block = re.match(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n*", text, re.DOTALL | re.MULTILINE)
    return (block[1], text[block.end() :]) if block else ("", text)


def stated_description(text: str) -> str:
    return one_line(_field(text, "description") or "", _MAX_DESCRIPTION)


def is_user_only(text: str) -> bool:
    """Whether a skill may be used only when the user names it."""
    words = (_field(text, "disable-model-invocation") or "").lower().split()
    return words[:1] in (["true"], ["yes"], ["on"])


def is_model_only(text: str) -> bool:
    """Whether a skill is kept out of the slash commands."""
    words = (_field(text, "user-invocable") or "").lower().split()
    return words[:1] in (["false"], ["no"], ["off"])


def _field(text: str, key: str) -> str | None:
    """Read one field. It is also tried alone, so that a faulty line elsewhere doesn't lose it."""
    block, _ = split_front_matter(text)
    # The entry runs up to the next line that starts with a key.
    entry = re.search(
        rf"""(?ms)^["']?{key}["']?[ \t]*:(.*?)(?=^["']?[\w-]+["']?[ \t]*:|\Z)""", block
    )
    # YAML would read the end of `Fix bug #12 first` as a comment.
    has_hash = key == "description" and entry and re.match(_WORDS_WITH_HASH, entry[1])
    for source in () if has_hash else filter(None, (block, entry and f"{key}:{entry[1]}")):
        with suppress(ConfigError):
            if isinstance(value := parse_mapping(source, "front matter").get(key), str | None):
                return value
    # `description: Use when: …` isn't valid YAML, but people write it, so take the words as they
    # are.
    first, *more = (entry[1] if entry else "").split("\n")
    indented = takewhile(lambda line: line[:1] in " \t", more)
    return " ".join([re.sub(r"^\s*[>|][-+\d]*\s*$", "", first), *indented])
