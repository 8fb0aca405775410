"""The entries of a history: remarks that the model was told, and steps that it took.

Entries never change once made, and they compare by identity.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from chi.core.messages import USER, ImageRef, Message, ToolCall
from chi.core.tool_results import ResultFacts, facts_of, split_result


@dataclass(eq=False, repr=False)
class Output:
    """One tool call's result. A message from samagotchi's raw loop holds several."""

    # The id is like `t7`. If the message stored none, one like `e3.1` is made up.
    id: str
    index: int
    message: Message
    call: ToolCall
    # The result's text, with its leading `[tool]`.
    text: str
    images: tuple[ImageRef, ...] = ()
    # False if the message's results couldn't be split by call. Such an output never gets a stub.
    certain: bool = True

    @property
    def named(self) -> bool:
        """Whether the model may be shown its id."""
        return self.certain and self.id in self.message.tool_ids

    @property
    def lead(self) -> str:
        """The leading `[read]` and the newline after it, or "" if the text has none."""
        head = self.text[:256]  # Look only at the start, to avoid copying all of a long output.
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
        """Whether a user sent this as a message, and so can be asked to send less."""
        if self.message.role != USER:
            return False
        if self.message.kind is None:
            return self.message.starts_turn
        return self.message.kind == "input" and self.message.source != "delegate_report"


@dataclass(eq=False, repr=False)
class Step:
    """A model message, with each call's result, or None for a call that has none."""

    index: int
    message: Message
    text: str
    calls: tuple[ToolCall, ...] = ()
    results: tuple[Output | None, ...] = ()

    @property
    def outputs(self) -> list[Output]:
        return [output for output in self.results if output is not None]


Entry = Remark | Step
