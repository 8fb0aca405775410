"""Chooses a model's scaffold, from the user's setting or else from how the model behaved."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chi.config.hosts import ModelRef
from chi.config.load import Config
from chi.config.model_options import choice
from chi.core import paths
from chi.core.errors import StorageError
from chi.core.files import read_json_object, write_json
from chi.models.loose_json import mapping
from chi.models.types import ModelInfo

# A server's default suits chat, and makes a small model miscopy names and numbers. Qwen3's makers
# warn that it repeats itself when greedy.
_SAMPLING: dict[str, Mapping[str, float]] = {
    "granite": {"temperature": 0},
    "qwen3": {"temperature": 0.6, "top_p": 0.95},
}
_OTHER_SAMPLING = {"temperature": 0.2, "top_p": 0.9}


class Scaffold(NamedTuple):
    # full or lean
    name: str
    why: str
    # Under `full`, whether the server constrains each reply to a well-formed call or an answer.
    constrained: bool = False
    # True if nothing is known about the model yet, and it may be probed.
    wants_probe: bool = False

    @property
    def lean(self) -> bool:
        return self.name == "lean"

    def __str__(self) -> str:
        calls = " with constrained calls" if self.constrained else ""
        return f"{self.name}{calls} ({self.why})"


def choose_scaffold(
    config: Config, ref: ModelRef, info: ModelInfo, chosen: str | None = None
) -> Scaffold:
    """Choose the scaffold. `chosen` is the session's own `--scaffold`."""
    name, source = choice(config, ref, "scaffold", "scaffold", chosen)
    seen = mapping(read_json_object(_file(ref)).get(ref.id))
    # A llama.cpp server answers to any name, so its model may have been swapped since.
    if info.parameters and seen.get("parameters") not in (None, info.parameters):
        seen = {}
    constrained = not info.tools or bool(seen.get("constrained"))
    if name != "auto":
        return Scaffold(name, source, constrained and name == "full")
    if seen.get("name") in ("full", "lean"):
        is_full = seen["name"] == "full"
        return Scaffold(seen["name"], f"auto: {seen.get('why')}", constrained and is_full)
    if info.runs_here:
        return Scaffold("full", "auto: its first turn will probe it", constrained, wants_probe=True)
    why = "no failed call has been seen" if info.tools else "its server takes no tools"
    return Scaffold("full", f"auto: {why}", constrained)


def remember(ref: ModelRef, info: ModelInfo, seen: Scaffold) -> None:
    """Store how the model behaved, for later sessions."""
    entry = {"name": seen.name, "why": seen.why, "constrained": seen.constrained}
    with suppress(StorageError):  # The model will be probed again.
        known = read_json_object(_file(ref))
        write_json(_file(ref), known | {ref.id: entry | {"parameters": info.parameters}})


def advised_sampling(ref: ModelRef) -> Mapping[str, float]:
    """Return the sampling for a weak model's free replies. The config's `sampling` wins."""
    name = ref.id.lower()
    return next((fields for family, fields in _SAMPLING.items() if family in name), _OTHER_SAMPLING)


def _file(ref: ModelRef) -> Path:
    return ref.host.file_in(paths.state_dir() / "abilities")
