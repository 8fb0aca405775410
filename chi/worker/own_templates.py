"""A session's prompt templates, without those whose name a command already has."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from chi.client.templates import Template, templates
from chi.client.terminal_commands import TERMINAL_COMMANDS


def own_templates(cwd: Path, commands: Collection[str]) -> dict[str, Template]:
    taken = {*commands, *(command["name"] for command in TERMINAL_COMMANDS)}
    return {name: one for name, one in templates(cwd).items() if name not in taken}
