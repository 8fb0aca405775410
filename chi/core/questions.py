"""A question that a turn puts to a person, and their answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from chi.core.errors import UsageError
from chi.core.ids import new_id
from chi.core.stamps import now

CONTINUE = "Continue"
STOP = "Stop"


@dataclass(frozen=True)
class Answer:
    """The answer to a question. With no option and no text, the question was dismissed."""

    selected: tuple[str, ...] = ()
    text: str = ""
    # A program answered (`chi answer`, a parent agent), not a person at a terminal.
    by_agent: bool = False

    @property
    def dismissed(self) -> bool:
        return not self.selected and not self.text


@dataclass(frozen=True)
class Question:
    text: str
    options: tuple[str, ...] = ()
    # Who asks: question (the model), hook, approval (a guardrail) or continue (the step limit).
    kind: str = "question"
    header: str | None = None
    multi_select: bool = False
    allow_freeform: bool = False
    # The keys of `pending_question` that depend on the kind: hook, approval, relay, limit, context
    # and plan.
    extra: Mapping[str, Any] = field(default_factory=dict)
    id: str = field(default_factory=new_id)
    created_at: str = field(default_factory=now)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Question:
        extra = {key: value for key, value in data.items() if key != "status"}
        options = extra.pop("options", None)
        return cls(
            text=str(extra.pop("question", "")),
            options=tuple(map(str, options)) if isinstance(options, list) else (),
            kind=extra.pop("kind", None) or "question",
            header=extra.pop("header", None),
            multi_select=bool(extra.pop("multi_select", False)),
            allow_freeform=bool(extra.pop("allow_freeform", False)),
            id=str(extra.pop("id", "")),
            created_at=str(extra.pop("created_at", "")),
            extra=extra,
        )

    def to_json(self) -> dict[str, Any]:
        """Return the question as the session file's `pending_question`."""
        return {
            "id": self.id,
            **({} if self.kind == "question" else {"kind": self.kind}),
            **({"header": self.header} if self.header else {}),
            "question": self.text,
            "options": list(self.options),
            "multi_select": self.multi_select,
            "allow_freeform": self.allow_freeform,
            **self.extra,
            "status": "pending",
            "created_at": self.created_at,
        }

    def answer_command(self, session_id: str) -> str:
        how = {"approval": "--option Deny --text WHY", "continue": "--option Continue"}
        usual = "--option N" if self.options else "--text TEXT"
        return f"chi answer {session_id} --question {self.id} {how.get(self.kind, usual)}"

    def choose(self, choices: Sequence[str]) -> tuple[str, ...]:
        """The labels that `choices` name. An exact label beats a 1-based number.

        `y` and `n` name the first and the last option of an approval, a step limit or a plan.
        """
        labels = tuple(dict.fromkeys(self._label(choice) for choice in choices))
        if len(labels) > 1 and not self.multi_select:
            raise UsageError("this question takes one option")
        return labels

    def _label(self, choice: str) -> str:
        if choice in self.options:
            return choice
        numbered = {str(number): label for number, label in enumerate(self.options, 1)}
        names = {label.casefold(): label for label in self.options} | numbered
        if (self.kind in ("approval", "continue") or "plan" in self.extra) and self.options:
            first, last = self.options[0], self.options[-1]
            names = {"y": first, "yes": first, "n": last, "no": last} | names
        if label := names.get(choice.strip().casefold()):
            return label
        listed = ", ".join(f"{number}. {label}" for number, label in numbered.items())
        raise UsageError(
            f"no option {choice!r}; the options are {listed or 'none: answer in text'}"
        )
