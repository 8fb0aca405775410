"""The rows of `chi self`."""

from __future__ import annotations

import platform
from collections.abc import Iterator
from contextlib import suppress
from os import environ
from pathlib import Path
from typing import Any, NamedTuple

from chi.bundles.inspection import bundle_rows
from chi.cli.diagnose_setup import Setup
from chi.config.hosts import ModelRef, resolve_model
from chi.config.match import model_key
from chi.config.model_options import thinking_level
from chi.core import paths
from chi.core.errors import ChiError, ModelError
from chi.core.log import log_path
from chi.core.text import one_line
from chi.core.version import VERSION
from chi.memory.index import IndexSize
from chi.models.setup.probe import Probe
from chi.plugin._hook_files import hooks_dir
from chi.sessions.sidecar import Sidecar
from chi.workspace.sandbox import wording

_MODEL_LABELS = (
    *("model key", "model notes", "host", "api key", "loop", "thinking", "scaffold"),
    *("served model", "context window"),
)
_LISTED_MODELS = 5


class SelfRow(NamedTuple):
    label: str
    text: str
    # The value for `--format json`.
    value: Any


def rows(setup: Setup) -> Iterator[SelfRow]:
    config, package = setup.config, paths.package_dir()
    kind = "installed" if package in paths.bundled("share").parents else "checkout"
    yield SelfRow("version", f"{VERSION} (Python {platform.python_version()})", VERSION)
    yield _path("source", package, f" ({kind})")
    yield _path("config", paths.config_file(), "" if paths.config_file().exists() else " (missing)")
    yield _path("hooks dir", hooks_dir(config))
    yield _path("memories", setup.library.scopes["system"].folder)
    yield _path("project memories", setup.library.scopes["project"].folder)
    sizes = index_sizes(setup)
    yield SelfRow(
        "memory index",
        ", ".join(f"{scope} {size}" for scope, size in sizes.items()),
        {scope: vars(size) | {"over": size.over} for scope, size in sizes.items()},
    )
    yield _path("sessions", paths.sessions_dir())
    if config.flag("log.disable"):
        yield SelfRow("log", "(disabled: log.disable)", None)
    else:
        yield _path("log", log_path(config.text("log.file")))
    if setup.model and setup.probe:
        yield from _model_rows(setup, setup.model, setup.probe)
    else:
        yield SelfRow("model", "(not configured)", None)
        yield from (SelfRow(label, "-", None) for label in _MODEL_LABELS)
    sandbox = wording.facts(config, Sidecar(setup.session_id or "none"), setup.cwd)
    yield SelfRow("sandbox", wording.summary(sandbox), sandbox)
    bundles = {
        row.name: row.version for row in bundle_rows(setup.cwd) if row.state.startswith("on")
    }
    listed = ", ".join(f"{name} {version}".strip() for name, version in bundles.items())
    yield SelfRow("bundles", listed or "-", bundles)


def index_sizes(setup: Setup) -> dict[str, IndexSize]:
    indexes = reversed(setup.library.indexes.items())
    return {scope: index.size(setup.config) for scope, index in indexes}


def host_text(model: ModelRef) -> str:
    """Return a host's name and URL, without the query, where some gateways take a key."""
    return f"{model.host.name} {model.host.url.partition('?')[0] or '(built in)'}"


def key_is_set(variable: str) -> bool:
    return bool(environ.get(variable, "").strip())


def _path(label: str, path: Path, remark: str = "") -> SelfRow:
    return SelfRow(label, f"{path}{remark}", str(path))


def _model_rows(setup: Setup, model: ModelRef, probe: Probe) -> Iterator[SelfRow]:
    host, key = model.host, model_key(model.id)
    yield SelfRow("model", f"{model.name} ({_model_origin(setup, model)})", model.name)
    yield SelfRow("model key", key or "-", key)
    notes = [f"{note.memory.scope}/{note.memory.name}" for note in setup.prompt.notes if note.text]
    yield SelfRow("model notes", ", ".join(notes) or "-", notes)
    yield SelfRow(
        "host",
        host_text(model) + (f" as {model.id}" if model.id != model.name else ""),
        {"name": host.name, "url": host.url.partition("?")[0] or None, "model_id": model.id},
    )
    if variable := host.key_variable:
        is_set = key_is_set(variable)
        text = f"{variable} ({'set' if is_set else 'unset'})"
        yield SelfRow("api key", text, {"variable": variable, "set": is_set})
    else:
        yield SelfRow("api key", "-", None)
    yield SelfRow("loop", f"chat (api: {host.api})", host.api)
    chosen = setup.record.thinking if setup.record else None
    level, source = thinking_level(setup.config, model, chosen)
    yield SelfRow("thinking", f"{level} ({source})", {"level": level, "source": source})
    yield SelfRow("scaffold", str(setup.scaffold), setup.scaffold._asdict())
    served = _served(model, probe)
    yield SelfRow("served model", served, served)
    tokens, source = probe.info.window_tokens, probe.info.window_source
    caveat = "" if source == "server" else "; the server's n_ctx wins at runtime"
    yield SelfRow(
        "context window", f"{tokens} ({source}{caveat})", {"tokens": tokens, "source": source}
    )


def _model_origin(setup: Setup, model: ModelRef) -> str:
    if not setup.session_model:
        return "default"
    session = f"this session {(setup.session_id or '')[:8]}".strip()
    default = setup.config.text("default.model")
    with suppress(ChiError):
        if default and resolve_model(setup.config, default).qualified == model.qualified:
            return f"{session}, the default"
    return f"{session}; default {default or 'not configured'}"


def _served(model: ModelRef, probe: Probe) -> str:
    if model.host.remote:
        return "reported per turn (remote host)"
    if problem := probe.problem:
        down = isinstance(problem, ModelError) and problem.kind == "connection"
        return f"{'down' if down else 'unknown'} ({one_line(str(problem))})"
    if probe.served:
        return one_line(probe.served)
    more = len(probe.models) - _LISTED_MODELS
    listed = ", ".join(
        [*probe.models[:_LISTED_MODELS], *([f"and {more} more"] if more > 0 else [])]
    )
    return one_line(f"up: {listed}") if listed else "unknown (the server lists no models)"
