"""Which scaffold a model gets: `lean` where it needs the host's help, else `full`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from chi.config.hosts import ModelRef
from chi.config.load import Config
from chi.config.model_options import choice

# Models of 3B and up call tools well enough that fewer tools would only hold them back.
LEAN_BELOW = 3_000_000_000
# All parameters count, so `a3b` (the active ones) is no size; nor is `1m`, which is a window.
_SIZE = re.compile(
    r"(?<![a-z\d.])(?:(?:(\d+)x)?e?(\d+(?:[._]\d+)?)b|(\d{2,3})m)(?![a-z\d])", re.IGNORECASE
)
# Each can be left out by `scaffold_without`, to measure what it is worth.
TECHNIQUES = (
    *("show_files", "lookup", "paths", "look_first", "constraints", "nudges", "talk", "sampling"),
)
# A server's default suits chat, and makes a small model miscopy names and numbers. Qwen3's makers
# warn that it repeats itself when greedy.
_SAMPLING: dict[str, Mapping[str, float]] = {
    "granite": {"temperature": 0},
    "qwen3": {"temperature": 0.6, "top_p": 0.95},
}
_OTHER_SAMPLING = {"temperature": 0.2, "top_p": 0.9}


class Scaffold(NamedTuple):
    name: str
    why: str

    @property
    def lean(self) -> bool:
        return self.name == "lean"

    def __str__(self) -> str:
        return f"{self.name} ({self.why})"


def choose_scaffold(
    config: Config, ref: ModelRef, parameters: int | None, chosen: str | None = None
) -> Scaffold:
    """`parameters` is the server's count, and `chosen` the session's own `--scaffold`."""
    name, source = choice(config, ref, "scaffold", "scaffold", chosen)
    if name != "auto":
        return Scaffold(name, source)
    size, witness = (parameters, "its server") if parameters else (_named_size(ref.id), "its name")
    if not size:
        return Scaffold("full", "auto: its size is unknown")
    shown = f"{size / 1e9:.3g}B" if size >= 1e9 else f"{size / 1e6:.0f}M"
    name = "lean" if size < LEAN_BELOW else "full"
    return Scaffold(name, f"auto: {shown} parameters, by {witness}")


def techniques(config: Config) -> set[str]:
    return set(TECHNIQUES) - set(re.findall(r"\w+", config.text("scaffold_without")))


def advised_sampling(ref: ModelRef) -> Mapping[str, float]:
    """For `lean`; the config's own `sampling` wins."""
    name = ref.id.lower()
    return next((fields for family, fields in _SAMPLING.items() if family in name), _OTHER_SAMPLING)


def _named_size(model_id: str) -> float:
    sizes = (
        int(millions) * 1e6
        if millions
        else int(experts or 1) * float(billions.replace("_", ".")) * 1e9
        for experts, billions, millions in _SIZE.findall(model_id.rpartition("/")[2])
    )
    return max(sizes, default=0)
