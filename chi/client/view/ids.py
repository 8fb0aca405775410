"""Numbers transcript items, so that live events and stored messages give the same ids."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class TurnIds:
    turn: str = "start"
    # The number of earlier model replies in the turn. A reply with neither text nor calls isn't
    # stored, so it isn't counted.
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
    """Return the sender to show, or None if the input came from the session's user."""
    return None if source in ("client", "delegate", "chi_send") else source
