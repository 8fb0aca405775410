"""Which memories an installed bundle wrote, from the records in `.bundles/`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chi.core import paths
from chi.core.files import read_json_object
from chi.memory.scopes import Scope


@dataclass(frozen=True)
class OwningBundle:
    name: str
    # The commands that the bundle's memories rely on.
    needs: tuple[str, ...]

    def missing(self) -> list[str]:
        from shutil import which

        return [command for command in self.needs if not which(command)]


def owners(scope: Scope) -> dict[str, OwningBundle]:
    """Map the name of each memory that a bundle installed to that bundle."""
    found: dict[str, OwningBundle] = {}
    for path in sorted((paths.memories_dir() / ".bundles").glob("*/manifest.json")):
        record = read_json_object(path)
        if record.get("scope", "system") != scope.name:
            continue
        # samagotchi's records don't name a project, so they count for every project.
        folder = Path(str(record.get("memory_dir") or scope.folder))
        if folder.name != scope.folder.name:
            continue
        needs = [
            need.get("command") if isinstance(need, dict) else need
            for need in _items(record.get("needs"))
        ]
        owner = OwningBundle(
            path.parent.name, tuple(need for need in needs if isinstance(need, str))
        )
        found |= {str(file).removesuffix(".md"): owner for file in _items(record.get("files"))}
    return found


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | dict) else []
