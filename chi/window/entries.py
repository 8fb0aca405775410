"""History as the model lives it: things it was told, and steps it took.

None of these changes once made, and they compare by identity.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from chi.core.messages import USER, ImageRef, Message, ToolCall
from chi.core.tool_results import ResultFacts, facts_of, split_result


@dataclass(eq=False, repr=False)
class Output:
    """One tool call's result. A raw-loop message holds several."""

    # `t7`, or a derived `e3.1` when the message has no ids.
    id: str
    index: int
    message: Message
    call: ToolCall
    # With its `[tool]` lead.
    text: str
    images: tuple[ImageRef, ...] = ()
    # False for a batch that could not be split by call. No layer touches one.
    certain: bool = True

    @property
    def named(self) -> bool:
        """Whether the model may be shown its id."""
        return self.certain and self.id in self.message.tool_ids

    @property
    def lead(self) -> str:
        """`[read]` and the newline after it, if the text starts so."""
        head = self.text[:256]  # Or asking would copy all of a long output.
        return head.removesuffix(split_result(head)[1])

    @property
    def body(self) -> str:
        return split_result(self.text)[1]

    @cached_property
    def facts(self) -> ResultFacts:
        return facts_of(self.message, self.text)


@dataclass(eq=False, repr=False)
class Remark:
    """A prompt, a note or anything else that is said to the model."""

    index: int
    message: Message

    @property
    def typed(self) -> bool:
        """Whether someone sent it as a message, and so can be told to send less."""
        if self.message.role != USER:
            return False
        if self.message.kind is None:
            return self.message.starts_turn
        return self.message.kind == "input" and self.message.source != "delegate_report"


@dataclass(eq=False, repr=False)
class Step:
    """A model message, with the result of each of its calls; None where there is none."""

    index: int
    message: Message
    text: str
    calls: tuple[ToolCall, ...] = ()
    results: tuple[Output | None, ...] = ()

    @property
    def outputs(self) -> list[Output]:
        return [output for output in self.results if output is not None]


Entry = Remark | Step
