"""Values that pass between chi and a plugin. Later releases may add fields at the end."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from chi.core.messages import Message


class ToolResult(NamedTuple):
    """What a tool returns when text alone won't do."""

    text: str
    # Up to four, as files or as their bytes.
    images: Sequence[str | Path | bytes] = ()
    failed: bool = False
    # Ends the turn with this answer, without asking the model again.
    final_answer: str | None = None


class ModelReply(str):
    """The reply's text. Counts and cost are None where the server didn't report them."""

    model: str
    # stop, or length when `max_tokens` cut it
    finish: str
    prompt_tokens: int | None
    # Those of them that the server's cache served.
    cached_tokens: int | None = None
    completion_tokens: int | None
    cost: float | None


class _Model(NamedTuple):
    # The resolved reference, fit to store and to pass to `ask_model`.
    name: str
    host: str
    window_tokens: int


class ModelInfo(_Model):
    """It unpacks into three values; later facts are attributes alone."""

    # lean for a model so small that the host should do the driving, else full
    scaffold: str = "full"


class MemoryInfo(NamedTuple):
    name: str
    # project or system
    scope: str
    description: str
    path: Path


class _Session(NamedTuple):
    id: str
    # idle, running, waiting (for an answer), error or stopped
    status: str
    parent_id: str | None
    # The model's last answer; empty if there is none.
    reply: str
    messages: Sequence[Message]


class SessionState(_Session):
    """It unpacks into five values; later facts are attributes alone."""

    cwd: Path = Path()
    branch: str | None = None
    # Started by `delegate`, unlike a fork.
    delegate: bool = False
    # Its parent's model has read how its last turn ended.
    reported: bool = False
