"""`<id>.json`: samagotchi's 23 keys in their order, any unknown ones, then `chi`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NotRequired, TypedDict, TypeVar

from chi.core.files import to_json
from chi.core.messages import Message
from chi.core.stamps import now
from chi.core.text import one_line

METADATA_VERSION = 3
CHI_FORMAT = 1

_REQUIRED = ("id", "mode", "model_name", "working_directory", "created_at", "updated_at")
_KEYS: dict[str, type] = {
    "id": str,
    "mode": str,
    "model_name": str,
    "model_typed": str,
    "working_directory": str,
    "messages": list,
    "created_at": str,
    "updated_at": str,
    "status": str,
    "last_prompt": str,
    "first_preview": str,
    "test_run": bool,
    "pending_question": dict,
    "used_memory_names": list,
    "project_root": str,
    "preloaded_memory_names": list,
    "muted_memory_names": list,
    "parent_id": str,
    "scratch": bool,
    "last_turn": dict,
    "delegate": bool,
    "llm_context": object,
}
_TURN_KEYS = {"id", "origin", "started_at", "start", "inputs"}
_NAME_LISTS = ("used_memory_names", "preloaded_memory_names", "muted_memory_names")


Kept = TypeVar("Kept")
Receipt = Mapping[str, Any]


class OpenTurn(TypedDict):
    """`chi.turn`: the turn that is running, or that was when its worker died."""

    id: str
    origin: str
    started_at: str
    # The index of the turn's first message.
    start: int
    inputs: list[str]
    # The JSON Schema that the turn's answer must fit.
    schema: NotRequired[Any]


class LastTurn(NamedTuple):
    """The fields of `last_turn` that chi reads. All are None until a first turn has ended."""

    outcome: str | None
    ended_at: str | None
    origin: str | None
    stopped_by: str | None
    # True if the turn ran into the step limit.
    exhausted: bool | None
    seconds: float | None
    error_kind: str | None
    cancel_reason: str | None
    kept_steps: int | None


@dataclass
class Record:
    id: str
    model_name: str
    working_directory: str
    mode: str = "assist"
    model_typed: str | None = None
    messages: list[Message] = field(default_factory=list)
    created_at: str = field(default_factory=now)
    updated_at: str = field(default_factory=now)
    status: str = "idle"
    last_prompt: str | None = ""
    first_preview: str = ""
    test_run: bool = False
    pending_question: dict[str, Any] | None = None
    used_memory_names: list[str] = field(default_factory=list)
    project_root: str | None = None
    preloaded_memory_names: list[str] = field(default_factory=list)
    muted_memory_names: list[str] = field(default_factory=list)
    parent_id: str | None = None
    scratch: bool = False
    last_turn: dict[str, Any] | None = None
    delegate: bool = False
    llm_context: Any = None
    # chi's own additions. samagotchi drops this key when it saves, so a session must work without
    # it.
    chi: dict[str, Any] = field(default_factory=dict)
    unknown: dict[str, Any] = field(default_factory=dict)

    @property
    def is_delegate(self) -> bool:
        by_preload = bool(self.parent_id) and "system/delegated" in self.preloaded_memory_names
        return self.delegate or by_preload

    def kept(self, key: str) -> dict[str, Any]:
        """Return a feature's state, as `OwnedSession.keep` stored it, or `{}` if there is none."""
        return self._addition(key, {})

    def _addition(self, key: str, default: Kept) -> Kept:
        value = self.chi.get(key)
        return value if isinstance(value, type(default)) else default

    @property
    def stored_model(self) -> tuple[str, str | None, dict[str, Any]]:
        """The session's model, as the arguments for `resolve_stored`."""
        return self.model_name, self.model_typed, self.kept("bare_host")

    @property
    def open_turn(self) -> OpenTurn | None:
        return self.chi.get("turn")

    @property
    def has_had_turn(self) -> bool:
        return self.last_turn is not None

    @property
    def ended(self) -> LastTurn:
        return LastTurn._make(map((self.last_turn or {}).get, LastTurn._fields))

    @property
    def receipts(self) -> dict[str, Receipt]:
        """The stored outcome of the turn that took each message, by the message's id."""
        return self.kept("receipts")

    @property
    def last_receipt(self) -> Receipt:
        """The stored outcome of the last turn, or `{}` if there is none."""
        return self.kept("last_receipt")

    @property
    def unfinished_turn(self) -> str | None:
        """The id of the last turn, if it gave no answer."""
        return self._addition("unfinished", "") or None

    @property
    def thinking(self) -> str | None:
        """The thinking level chosen for this session."""
        return self._addition("thinking", "") or None

    @property
    def scaffold(self) -> str | None:
        """The scaffold chosen for this session."""
        return self._addition("scaffold", "") or None

    @property
    def check(self) -> str | None:
        """The command that checks this session's changes, or "" if checking was turned off."""
        command = self.chi.get("check")
        return command if isinstance(command, str) else None

    @property
    def attempts(self) -> int | None:
        """How many times a turn may start afresh to pass the check."""
        return self._addition("attempts", 0) or (2 if self.escalate else None)

    @property
    def escalate(self) -> str:
        """The model that makes the last attempt, if the user named one."""
        return self._addition("escalate", "")

    @property
    def system(self) -> str | None:
        """The text that replaces chi's system prompt, which may be empty. None keeps chi's."""
        text = self.chi.get("system")
        return text if isinstance(text, str) else None

    @property
    def append_system(self) -> str:
        return self._addition("append_system", "")

    @property
    def tools(self) -> list[str] | None:
        """Names and patterns of the only tools that the model may call; None for all."""
        return list(map(str, self._addition("tools", []))) if "tools" in self.chi else None

    @property
    def bundles_on(self) -> list[str]:
        """The on-demand bundles that this session has switched on."""
        return self._addition("bundles_on", [])

    @classmethod
    def from_json(cls, data: Any) -> Record:
        """Build a record from a file's JSON. A `ValueError` says what is wrong with `data`."""
        if not isinstance(data, dict):
            raise ValueError("it is not a JSON object")
        if missing := [key for key in _REQUIRED if data.get(key) is None]:
            raise ValueError(f"it lacks {', '.join(missing)}")
        values = {key: data[key] for key in (*_KEYS, "chi") if data.get(key) is not None}
        for key, value in values.items():
            if not isinstance(value, _KEYS.get(key, dict)):
                raise ValueError(f"its {key} has the wrong type")
        if not all(isinstance(message, dict) for message in values.get("messages", ())):
            raise ValueError("one of its messages is not an object")
        _check_additions(values.get("chi", {}))
        values["messages"] = [Message.from_json(item) for item in values.get("messages", ())]
        values["last_prompt"] = data.get("last_prompt", "")
        for key in _NAME_LISTS:
            values[key] = distinct_names(map(str, values.get(key, ())))
        known = (*_KEYS, "metadata_version", "chi")
        return cls(**values, unknown={key: data[key] for key in data if key not in known})

    def to_json(self) -> dict[str, Any]:
        return self._outline() | {"messages": [message.to_json() for message in self.messages]}

    def render(self, rendered_messages: list[bytes]) -> Iterator[bytes]:
        """Yield the file's bytes, given the bytes of each message from `render_message`."""
        head, tail = to_json(self._outline(), indent=2).split('\n  "messages": []', 1)
        yield f'{head}\n  "messages": ['.encode()
        if rendered_messages:
            yield b",".join(rendered_messages)
            yield b"\n  "
        yield f"]{tail}\n".encode()

    def _outline(self) -> dict[str, Any]:
        known: dict[str, Any] = {key: getattr(self, key) for key in _KEYS} | {"messages": []}
        additions = {"chi": {"format": CHI_FORMAT} | self.chi} if self.chi else {}
        return {"metadata_version": METADATA_VERSION} | known | self.unknown | additions


def _check_additions(chi: dict[str, Any]) -> None:
    if chi.get("format", CHI_FORMAT) != CHI_FORMAT:
        return
    for key in ("turn", "receipts", "last_receipt"):
        if not isinstance(chi.get(key, {}), dict):
            raise ValueError(f"its chi.{key} has the wrong type")
    if "turn" in chi and (missing := _TURN_KEYS - chi["turn"].keys()):
        raise ValueError(f"its chi.turn lacks {', '.join(sorted(missing))}")


def render_message(message: Message) -> bytes:
    """Encode one message as it stands in the file. The owner caches these, as indenting is slow."""
    return ("\n" + to_json(message.to_json(), indent=2)).replace("\n", "\n    ").encode()


def distinct_names(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, (name.strip() for name in names))))


def preview(text: str) -> str:
    """Return the `first_preview` for a session's first message."""
    line = own_words(text)
    return line[:80] + "…" if len(line) > 80 else line


def own_words(text: str) -> str:
    """Return a message on one line, without its quoted lines unless it has no others."""
    lines = text.split("\n")
    own = " ".join(line for line in lines if not line.lstrip().startswith(">"))
    return one_line(own) or one_line(" ".join(line.lstrip("> \t") for line in lines))
