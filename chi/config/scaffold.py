"""Which scaffold a model gets: `lean` where it needs the host's help, else `full`."""

from __future__ import annotations

import re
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


def _named_size(model_id: str) -> float:
    sizes = (
        int(millions) * 1e6
        if millions
        else int(experts or 1) * float(billions.replace("_", ".")) * 1e9
        for experts, billions, millions in _SIZE.findall(model_id.rpartition("/")[2])
    )
    return max(sizes, default=0)
