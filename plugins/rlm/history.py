"""A run's conversation with its root model, and the ways to make it shorter."""

from __future__ import annotations

from dataclasses import dataclass

from .output import cut

_FULL_TURNS, _OLD_OUTPUT_CHARS = 2, 1500
_HANDOFF_REPLIES, _HANDOFF_OUTPUTS, _SUBSTANTIVE_CHARS = 6, 8, 20


@dataclass
class RunTurn:
    reply: str
    output: str


class RunHistory:
    def __init__(self, opening: str) -> None:
        """`opening` is the first message, which has the task and is never cut."""
        self.turns: list[RunTurn] = []
        self._opening = opening
        # A summary of the dropped turns, and the newest of their outputs.
        self._recap = self._carried = ""

    def add(self, reply: str, output: str) -> None:
        self.turns.append(RunTurn(reply.strip() or "(no reply)", output))
        for turn in self.turns[-_FULL_TURNS - 1 : -_FULL_TURNS]:
            turn.output = cut(turn.output, _OLD_OUTPUT_CHARS)

    def messages(self, closing: str) -> list[dict[str, str]]:
        """Return the messages to send. `closing` is appended for this turn only."""
        said = [("user", _joined(self._opening, self._recap, self._carried))]
        for turn in self.turns:
            said += [("assistant", turn.reply), ("user", turn.output)]
        said[-1] = ("user", _joined(said[-1][1], closing))
        return [{"role": role, "content": content} for role, content in said]

    def transcript(self) -> str:
        turns = (f"Reply:\n{turn.reply}\n\n{turn.output}" for turn in self.turns)
        return _joined(self._opening, self._recap, self._carried, *turns)

    def handoff(self, chars: int) -> str:
        """Build a recap from excerpts, without a model call."""
        replies = [turn.reply for turn in self.turns if len(turn.reply) >= _SUBSTANTIVE_CHARS]
        outputs = [self._recap, *(turn.output for turn in self.turns[:-1])]
        return _joined(
            _excerpts("Your last replies:", replies[-_HANDOFF_REPLIES:], chars // 2),
            _excerpts("Earlier outputs:", [*filter(None, outputs)][-_HANDOFF_OUTPUTS:], chars // 2),
        )

    def restart(self, recap: str) -> None:
        """Replace the turns with `recap`, but keep the newest output, which the model hasn't
        seen.
        """
        if self.turns:
            self._carried = self.turns[-1].output
        self._recap, self.turns = recap, []


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _excerpts(title: str, texts: list[str], chars: int) -> str:
    return "\n".join([title, *(cut(text, chars // len(texts)) for text in texts)]) if texts else ""
