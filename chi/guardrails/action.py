"""A tool call as guardrails see it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from chi.guardrails.places import Places, real
from chi.guardrails.readers import is_reader
from chi.guardrails.script import Script
from chi.guardrails.verdicts import Targets

SHELL_TOOLS = ("execute", "task_create")


@dataclass
class Action:
    """A call's facts. Each is computed only when a rule needs it, which keeps most calls cheap."""

    tool: str
    arguments: Mapping[str, Any]
    targets: Targets
    places: Places
    reads_only: bool = False

    @property
    def name(self) -> str:
        """The name under which the call is shown and its approval is stored."""
        return self.targets.acts_as or self.tool

    @property
    def command(self) -> str | None:
        return self.targets.command

    @cached_property
    def cwd(self) -> Path:
        return self.places.cwd / os.path.expanduser(self.targets.cwd or "")

    @cached_property
    def named_paths(self) -> list[Path]:
        """The call's paths, made absolute but with symlinks unresolved."""
        return [self.cwd / os.path.expanduser(path) for path in self.targets.paths]

    @cached_property
    def paths(self) -> list[Path]:
        return [real(path) for path in self.named_paths]

    @property
    def written_paths(self) -> list[Path]:
        return [] if self.reads_only else self.paths

    @cached_property
    def script(self) -> Script:
        return Script(self.command or "", self.cwd)

    @cached_property
    def mentioned_paths(self) -> list[Path]:
        """The files that a command names: those that exist, and those that it would make."""
        return list({path for part in self.script.parts for path in part.files()})

    @cached_property
    def is_reader(self) -> bool:
        return is_reader(self.command) if self.command else self.reads_only
