"""Items' ids, counted alike from a turn's events and from its stored messages."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class TurnIds:
    turn: str = "start"
    # The model's replies before the present one. One with neither text nor calls isn't stored,
    # so it doesn't count.
    step: int = 0
    prompts: int = 0

    def next_prompt(self) -> str:
        self.prompts += 1
        return f"{self.turn}:prompt{self.prompts}"

    def in_step(self, name: str) -> str:
        return f"{self.turn}:{self.step}:{name}"


def question_id(asked: str) -> str:
    return f"question:{asked}"


def prompt_sender(source: str | None) -> str | None:
    """None when an input's origin or source means the session's user."""
    return None if source in ("client", "delegate", "chi_send") else source
