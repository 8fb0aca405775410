"""Maps the session's status to an editor's pickers, commands, title and usage meter."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from chi.client.view.completions import Completions
from chi.client.view.state import SessionState
from chi.config.settings import THINKING_LEVELS
from chi.core.approval_mode import APPROVAL_MODES, checked_mode
from chi.core.errors import ChiError, UsageError
from chi.frontends.jsonrpc import Json, RpcRequest, field

_OPTION_KEYS = frozenset(("approve", "model", "thinking"))
_MODE_NAMES = {"ask": "Ask", "edits": "Accept edits", "auto": "Auto"}


class EditorOptions:
    def __init__(self, state: SessionState) -> None:
        self._state = state
        self._completions = Completions(state)
        # The status as the editor last heard it.
        self._told: dict[str, Any] = {}

    @property
    def _mode(self) -> str:
        return str(self._state.status.get("approve", "auto"))

    def initial(self) -> Json:
        """Return the options for a new session, with `modes` for editors that predate options."""
        modes, self._told = _modes("id"), {key: self._state.status.get(key) for key in _OPTION_KEYS}
        return {"modes": {"currentModeId": self._mode, "availableModes": modes}, **self.all()}

    def all(self) -> Json:
        status = self._state.status
        model, thinking = status.get("model", ""), status.get("thinking") or "default"
        models = _plain([model])
        with suppress(ChiError):  # The worker reports a bad config.
            models = _plain([model, *self._completions.models()])
        return {
            "configOptions": [
                _select("approve", "Approval", "mode", self._mode, _modes("value")),
                _select("model", "Model", "model", model, models),
                _select("thinking", "Thinking", "thought_level", thinking, _plain(THINKING_LEVELS)),
            ]
        }

    def commands(self) -> Json:
        listed = [
            {"name": one["name"].removeprefix("/"), "description": one["description"]}
            | ({"input": {"hint": one["usage"]}} if one["usage"] else {})
            for one in self._state.commands
        ]
        return {"sessionUpdate": "available_commands_update", "availableCommands": listed}

    def updates(self) -> Iterator[Json]:
        """Yield an update for each part of the status that the editor has not heard."""
        status = self._state.status
        changed = {key for key, value in status.items() if value != self._told.get(key)}
        self._told = dict(status)
        if "approve" in changed:
            yield {"sessionUpdate": "current_mode_update", "currentModeId": self._mode}
        if changed & _OPTION_KEYS:
            yield {"sessionUpdate": "config_option_update", **self.all()}
        if "title" in changed:
            yield {"sessionUpdate": "session_info_update", "title": status["title"]}
        if changed & {"context_used", "context_window", "cost"} and status.get("context_window"):
            usage = {"used": status.get("context_used") or 0, "size": status["context_window"]}
            if status.get("cost"):
                usage["cost"] = {"amount": status["cost"], "currency": "USD"}
            yield {"sessionUpdate": "usage_update", **usage}


def command_for(request: RpcRequest) -> str:
    """Return the session command for a `set_mode` or `set_config_option` request."""
    if request.method == "session/set_mode":
        return f"/approve {checked_mode(field(request.params, 'modeId', str))}"
    option, value = field(request.params, "configId", str), field(request.params, "value", str)
    if option == "approve":
        return f"/approve {checked_mode(value)}"
    if option == "thinking" and value in THINKING_LEVELS:
        return f"/thinking {value}"
    if option == "model" and value.strip() and not any(at[0] == "-" for at in value.split()):
        return f"/model {value.strip()}"
    raise UsageError(f"there is no option {option[:40]!r} with the value {value[:80]!r}")


def _modes(key: str) -> list[dict[str, str]]:
    return [
        {key: mode, "name": _MODE_NAMES[mode], "description": f"chi {text}"}
        for mode, text in APPROVAL_MODES.items()
    ]


def _plain(values: Sequence[str]) -> list[dict[str, str]]:
    return [{"value": value, "name": value} for value in dict.fromkeys(values)]


def _select(key: str, name: str, category: str, current: str, choices: Sequence[Json]) -> Json:
    facts = {"id": key, "name": name, "category": category, "type": "select"}
    return facts | {"currentValue": current, "options": choices}
