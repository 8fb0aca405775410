"""`bundles.rlm` in config.yml. A bad value falls back to its default, and the rest stand."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from chi.plugin import UsageError
from chi.plugin.helpers import nearest, setting_value

Value = TypeVar("Value")
THINKING_LEVELS = ("off", "low", "medium", "high", "default")
MODES = ("auto", "code", "guided")
# These are pi-rlm's names for the same settings.
_OLD_NAMES = {"worker": "llm", "libraryloader": "context_loader"}
_OLD_NAMES |= {
    "smartreasoning": "root_thinking",
    "rootsampling.reasoning": "root_thinking",
    "rootsampling.temperature": "root_temperature",
    "rootsampling.maxtokens": "root_output_tokens",
    "subsampling.reasoning": "llm_thinking",
    "subsampling.temperature": "leaf_temperature",
    "subsampling.maxtokens": "leaf_output_tokens",
}


def _setting(default: Value, about: str, least: float = 0, **rules: Any) -> Value:
    return field(default=default, metadata={"about": about, "rules": {"least": least, **rules}})


@dataclass(frozen=True)
class Settings:
    mode: str = _setting("auto", "Who drives a run: the model's code, or chi", choices=MODES)
    llm: str = _setting("", "The model for leaves; unset: the session's")
    llm_thinking: str = _setting("off", "Its thinking level", choices=THINKING_LEVELS)
    rlm: str = _setting("", "The model for children; unset: the session's")
    rlm_thinking: str = _setting("", "Its thinking level", choices=THINKING_LEVELS)
    root_thinking: str = _setting("", "The root's thinking level", choices=THINKING_LEVELS)
    root_temperature: float = _setting(-1.0, "For a run's turns; -1: the model's own", -1, most=2)
    leaf_temperature: float = _setting(-1.0, "For leaves, likewise", -1, most=2)

    max_iterations: int = _setting(30, "Turns before a run is asked for its answer", 1)
    max_errors: int = _setting(5, "Failing turns in a row that end a run", 1)
    max_timeout_ms: int = _setting(0, "Time for a whole tree; 0: no limit")
    max_tokens: int = _setting(0, "Tokens for a whole tree; 0: no limit")
    max_depth: int = _setting(4, "The depth at which a child becomes a leaf", 1)
    max_prompt_chars: int = _setting(400_000, "A leaf's prompt, if its window allows", 1000)
    root_output_tokens: int = _setting(16_384, "A turn's reply, up to a quarter of the window", 1)
    leaf_output_tokens: int = _setting(8192, "A leaf's reply, likewise", 1)

    max_concurrent_subcalls: int = _setting(8, "Leaves at once", 1)
    max_concurrent_children: int = _setting(4, "Children at once, at each depth", 1)
    provider_max_concurrent: Mapping[str, int] = field(
        default_factory=dict, metadata={"about": "Lower gates by host, as `{host: 2}`"}
    )

    sandbox: str = _setting("auto", "The confinement", choices=("auto", "landlock", "bubblewrap"))
    exec_timeout_s: float = _setting(120.0, "A cell's computing time", 0.1)
    request_timeout_ms: int = _setting(900_000, "A cell's or an await's time without progress", 100)
    memory_mb: int = _setting(
        2048, "A sandbox's memory, on top of 8 times its context; not on macOS", 128
    )

    auto_seed_cwd: bool = _setting(True, "`repl` starts with the session's folder as context")
    context_loader: bool = _setting(True, "The REPL has `add_context`")
    orchestrator: bool = _setting(True, "The prompts advise delegating")
    child_surface: str = _setting(
        "delegation",
        "`legacy` gives children `add_context` and `memory.add`",
        choices=("delegation", "legacy"),
    )

    enable_token_budget: bool = _setting(True, "The budget cascade")
    budget_share: float = _setting(0.25, "A run's allowance as a share of its window", 0.01)
    budget_floor: int = _setting(32_000, "The least that this share comes to")
    budget_task_cap: int = _setting(400_000, "The most", 1)
    budget_soft_frac: float = _setting(0.8, "When a run is told to wrap up", 0.01, most=1)
    budget_handoff_chars: int = _setting(4000, "What a continuation is told of the past", 100)
    budget_max_continuations: int = _setting(2, "Fresh allowances before the last call")
    budget_leaf_tokens: int = _setting(0, "A tree's leaves; 0: 8 times the context, at least 2M")
    compaction_threshold_pct: float = _setting(0.65, "When history is summarized", 0.01, most=1)

    enable_ledger: bool = _setting(True, "Repeated sub-calls share one result")
    rlm_budget: int = _setting(8, "Children before `rlm_query` becomes a leaf; 0: no limit")

    enable_memory: bool = _setting(True, "Replay and notes")
    memory_dir: str = _setting("", "Where they are kept; unset: the state folder")
    inject_note_tokens: int = _setting(2000, "Notes shown in a turn")
    evolve_every: int = _setting(8, "Episodes between distillations; 0: never")


FIELDS = {setting.name: setting for setting in fields(Settings)}
_BY_SPELLING = {name.replace("_", ""): name for name in FIELDS} | _OLD_NAMES


def canonical(key: object) -> str:
    """Return a setting's own name, for spellings such as `maxDepth` and `max-depth`."""
    if name := _BY_SPELLING.get(str(key).lower().replace("_", "").replace("-", "")):
        return name
    guess = nearest(str(key), list(FIELDS))
    raise UsageError(f"there is no setting {key}" + (f"; did you mean {guess}?" if guess else ""))


def checked(name: str, value: Any) -> Any:
    """Convert a value, from YAML or as typed, to the setting's type."""
    if name != "provider_max_concurrent":
        return _converted(name, value, getattr(Settings(), name), **FIELDS[name].metadata["rules"])
    if not isinstance(value, Mapping):
        raise UsageError(f"{name} must map hosts to numbers, not be {value!r}")
    return {str(host): _converted(f"{name}.{host}", n, 1, least=1) for host, n in value.items()}


def _converted(name: str, value: Any, default: Any, **rules: Any) -> Any:
    try:
        return setting_value(value, default, **rules)
    except ValueError as error:
        raise UsageError(f"{name} {error}") from error


def assigned(settings: Settings, key: str, value: str | None) -> tuple[str, Any]:
    """The setting that `NAME` or `NAME.HOST` names, and its new value. None clears."""
    spelling, _, host = key.partition(".")
    name = canonical(spelling)
    if name == "provider_max_concurrent" and (host or value):
        if not host:
            raise UsageError(f"name the host, as in {name}.HOST")
        hosts = {**settings.provider_max_concurrent, host: value}
        kept = {host: number for host, number in hosts.items() if number is not None}
        return name, checked(name, kept) or None
    if host:
        raise UsageError(f"there is no setting {key}")
    return name, None if value is None else checked(name, value)


def _flattened(stored: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Flatten pi-rlm's blocks of sampling settings into dotted keys."""
    for key, value in stored.items():
        if str(key).lower().endswith("sampling") and isinstance(value, Mapping):
            yield from ((f"{key}.{inner}", setting) for inner, setting in value.items())
        else:
            yield key, value


def parse(stored: Mapping[str, Any]) -> tuple[Settings, list[str]]:
    """Return the settings, and a message for each value that was ignored."""
    values, problems = {}, []
    # A setting's own name is read last, so that it wins over any other spelling.
    for key, value in sorted(_flattened(stored), key=lambda item: item[0] in FIELDS):
        try:
            name = canonical(key)
            if value is not None:
                values[name] = checked(name, value)
        except UsageError as error:
            problems.append(f"bundles.rlm: {error}; ignoring it")
    return Settings(**values), problems
