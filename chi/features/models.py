"""`/model`, `/models` and `/thinking`."""

from __future__ import annotations

import asyncio
import re
from contextlib import suppress
from typing import Any

from chi.config import model_options
from chi.config.host_entries import EMBEDDED, default_host
from chi.config.hosts import TINY, ModelRef, resolve_model
from chi.config.settings import THINKING_LEVELS
from chi.core import paths
from chi.core.errors import ChiError, ConfigError, UsageError
from chi.core.events import Notice
from chi.core.files import to_json
from chi.engine.agent import Agent
from chi.engine.commands import command
from chi.engine.hooks import BeforeTurn, on
from chi.models import faults
from chi.runtime import Runtime
from chi.sessions.journal import RecordChange

_RESET_WORDS = ("clear", "default", "none", "off")
_MAX_NAMED = 8
_MODEL_USAGE = "usage: /model [MODEL] [--default] [--alias NAME]"


class ModelChoice:
    def __init__(self, agent: Agent) -> None:
        self._runtime = agent.runtime

    @command("/model [MODEL] [--default] [--alias NAME]", "show or set the model")
    async def model(self, arguments: str) -> str:
        name, make_default, alias = _parse(arguments)
        if not (name or make_default or alias):
            return await _describe(self._runtime)
        lines = await _switch(self._runtime, name) if name else []
        ref = self._runtime.models.ref
        changes: dict[tuple[str, ...], Any] = {}
        if alias:
            changes["model_aliases", alias] = ref.name
            lines.append(f"alias {alias} saved for {ref.name}")
        if make_default:
            changes["default", "model"] = ref.name
            lines.append(f"default model saved in {paths.abbreviate(paths.config_file())}")
        if changes:
            from chi.config.edit import set_values

            await asyncio.to_thread(set_values, changes)
        return "\n".join(lines)

    @command("/models [TEXT]", "list each host's models", anytime=True)
    async def models(self, arguments: str) -> str:
        from chi.models.setup.overview import as_text, overview

        text, current = arguments.strip(), None
        # The current model's host may be gone, and this command is how to find another.
        with suppress(ChiError):
            current = self._runtime.models.ref
        return as_text(await overview(self._runtime.config, text), current, filtered=bool(text))

    @command("/thinking [LEVEL]", "show or set the thinking level")
    async def thinking(self, arguments: str) -> str:
        if level := arguments.strip().lower():
            if level not in (*THINKING_LEVELS, "reset"):
                raise UsageError(f"usage: /thinking [{'|'.join(THINKING_LEVELS)}|reset]")
            chosen = None if level == "reset" else level
            self._runtime.session.keep("thinking", chosen)
            self._runtime.bus.set_status(thinking=chosen)
        return _thinking_line(self._runtime)

    @on(BeforeTurn, priority=200)
    async def stay_on_host(self, _: BeforeTurn) -> None:
        """Store the model's host, if samagotchi saved the record or the host has changed."""
        session, host = self._runtime.session, self._runtime.models.ref.bare_host
        if host and host != session.record.kept("bare_host"):
            session.keep("bare_host", host)

    @on(BeforeTurn, priority=200)
    async def check_abilities(self, point: BeforeTurn) -> None:
        ref, info = self._runtime.models.ref, await self._runtime.models.get().info()
        if point.has_images and info.vision is False:
            raise faults.no_vision(ref)


def _parse(arguments: str) -> tuple[str, bool, str | None]:
    name, make_default, alias = [], False, None
    words = iter(arguments.replace("--alias=", "--alias ").split())
    for word in words:
        if word == "--default":
            make_default = True
        elif word == "--alias":
            alias = next(words, "")
            if not re.fullmatch(r"\w[\w.-]*", alias) or alias.lower() in _RESET_WORDS:
                raise UsageError(f"--alias takes a short name such as `big`; {_MODEL_USAGE}")
        elif word.startswith("-"):
            raise UsageError(_MODEL_USAGE)
        else:
            name.append(word)
    if len(name) > 1 and not name[-1].lower().endswith(".gguf"):
        raise UsageError(_MODEL_USAGE)
    return " ".join(name), make_default, alias


async def _switch(runtime: Runtime, name: str) -> list[str]:
    if name.lower() in _RESET_WORDS and not (name := runtime.config.text("default.model")):
        raise ChiError("default.model is not set; name a model, or see /models")
    ref = resolve_model(runtime.config, await _completed(runtime, name), runtime.cwd)
    caveat = await _prepare(runtime, ref)
    names = {"model_name": ref.name, "model_typed": ref.typed}
    runtime.session.change(RecordChange(update=names, keep={"bare_host": ref.bare_host}))
    runtime.bus.set_status(model=ref.name)
    return [f"runtime model set to {ref.name}", *filter(None, [caveat])]


async def _completed(runtime: Runtime, part: str) -> str:
    """Complete part of a model's name. A full name, or one that matches nothing, is kept."""
    from chi.models.catalog import known, list_hosts

    config, wanted = runtime.config, part.lower()
    with suppress(ConfigError):
        ref = resolve_model(config, part, runtime.cwd)
        if ref.alias or ref.host.embedded or part == config.text("default.model"):
            return part
    await list_hosts.ask_hosts(
        config, [host for host in known.own_hosts(config) if not host.remote]
    )
    names = known.known_models(config)
    if wanted in map(str.lower, names):
        return part
    whole = [name for name in names if name.lower().partition(":")[2] == wanted]
    partly = [name for name in names if wanted in name.lower()]
    # Prefer a model that a server has to one that would be downloaded.
    found = whole or [name for name in partly if not name.startswith(f"{EMBEDDED}:")] or partly
    if whole and f"{default_host(config).name}:{part}" in whole:
        return part
    if len(found) > 1:
        listed = ", ".join(found[:_MAX_NAMED]) + (", …" if len(found) > _MAX_NAMED else "")
        raise UsageError(f"{len(found)} models match '{part}': {listed}; give more of the name")
    return found[0] if found else part


async def _prepare(runtime: Runtime, ref: ModelRef) -> str | None:
    """Download the model or probe its server. Return anything that the user should know."""
    from chi.models.embedded.download import ensure_model_in_subprocess
    from chi.models.setup.first_run import TINY_MODEL_NOTICE
    from chi.models.setup.probe import look_at

    if ref.host.embedded:
        await ensure_model_in_subprocess(ref.id, lambda line: runtime.bus.emit(Notice(line)))
        return TINY_MODEL_NOTICE if ref.name == TINY else None
    found = await look_at(runtime.config, ref)
    return f"warning: {problem}" if (problem := found.problem or found.unlisted) else None


async def _describe(runtime: Runtime) -> str:
    from chi.models.setup.probe import look_at

    ref, default = runtime.models.ref, runtime.config.text("default.model")
    lines = [f"runtime model: {ref.name}" + (f" (typed as {ref.typed})" if ref.alias else "")]
    if default and default not in (ref.name, ref.typed):
        lines.append(f"default model: {default}")
    if not ref.host.embedded:
        lines.append(f"host: {ref.host.name} ({ref.host.address}, api: {ref.host.api})")
        found = None if ref.host.remote else await look_at(runtime.config, ref)
        if found and found.served not in (None, ref.id):
            lines.append(f"served model: {found.served}")
    info = await runtime.models.get().info()
    lines.append(f"context window: {info.window_tokens:,} ({info.window_source})")
    if fields := model_options.sampling(ref):
        lines.append("sampling: " + ", ".join(f"{k} {to_json(v)}" for k, v in fields.items()))
    return "\n".join([*lines, _thinking_line(runtime)])


def _thinking_line(runtime: Runtime) -> str:
    chosen = runtime.session.record.thinking
    level, source = model_options.thinking_level(runtime.config, runtime.models.ref, chosen)
    return f"thinking: {level}" + ("" if source == "default" else f" ({source})")
