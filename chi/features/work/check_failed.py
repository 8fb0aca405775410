"""The hook point at which a failed check goes back to the model."""

from __future__ import annotations

from typing import NamedTuple


class CheckFailed(NamedTuple):
    command: str
    output: str
    # True if the files have been put back, so that the next step begins a new attempt.
    afresh: bool
