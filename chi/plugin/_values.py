"""Values that pass between chi and a plugin. Later releases may add fields at the end."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from chi.core.messages import Message


class ToolResult(NamedTuple):
    """A tool's result, for when plain text isn't enough."""

    text: str
    # Up to four images, as paths or bytes.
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
    # The prompt tokens that the server's cache served.
    cached_tokens: int | None = None
    completion_tokens: int | None
    cost: float | None


class ModelInfo(NamedTuple):
    # The resolved model name, which can be stored and passed to `ask_model`.
    name: str
    host: str
    window_tokens: int
    # `lean` for a model so small that chi should lead the work, and otherwise `full`.
    scaffold: str
    # True if its server holds it to `ask_model`'s `grammar`.
    takes_grammar: bool


class MemoryInfo(NamedTuple):
    name: str
    # project or system
    scope: str
    description: str
    path: Path


class SessionState(NamedTuple):
    id: str
    # idle, running, waiting (for an answer), error or stopped
    status: str
    parent_id: str | None
    # The model's last answer; empty if there is none.
    reply: str
    messages: Sequence[Message]
    cwd: Path
    branch: str | None
    # True if `delegate` started the session, and False for a fork.
    delegate: bool
    # True if the parent's model has read how the last turn ended.
    reported: bool
