"""The YAML block that opens an Agent Skill, and may open any memory."""

from __future__ import annotations

import re

from chi.config.yaml_file import parse_mapping
from chi.core.errors import ConfigError
from chi.core.text import one_line

# The limit in the Agent Skills format.
_MAX_DESCRIPTION = 1024


def split_front_matter(text: str) -> tuple[str, str]:
    """The block between the `---` lines (empty without one), and the rest."""
    block = re.match(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n*", text, re.DOTALL | re.MULTILINE)
    return (block[1], text[block.end() :]) if block else ("", text)


def stated_description(text: str) -> str:
    block, _ = split_front_matter(text)
    if not block:
        return ""
    try:
        value = parse_mapping(block, "front matter").get("description")
    except ConfigError:
        # `description: Use when: …` isn't YAML, but people write it and mean the whole line.
        line = re.search("^description:(.*)", block, re.MULTILINE)
        value = line[1] if line else None
    return one_line(value, _MAX_DESCRIPTION) if isinstance(value, str) else ""
