"""`ctx.context`, and the sources that bundles provide for URLs."""

from __future__ import annotations

import asyncio
import builtins
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from chi.bundles import catalog
from chi.core.errors import ChiError, UsageError
from chi.core.patterns import LimitedPattern, SlowPatternError
from chi.features.attached.sources import MIN_EVERY_SECONDS, AttachedSource, SourceScope
from chi.plugin._calling import OnLoop, waits

if TYPE_CHECKING:
    from chi.runtime import Runtime


class AttachedContext(OnLoop):
    def __init__(self, loop: asyncio.AbstractEventLoop, runtime: Runtime) -> None:
        super().__init__(loop)
        self._scope = SourceScope(runtime.session.id, runtime.cwd)

    @waits
    async def attach(
        self,
        name: str,
        *,
        cmd: str | None = None,
        text: str | None = None,
        every: float | None = None,
        why: str = "",
        hint: str = "",
        auto: bool = False,
    ) -> str:
        """Attach a command's output, a text, or a URL given as `name`. Returns the name.

        With `auto`, nothing happens if the source exists already or the user removed it.
        """
        cwd, store = self._scope.cwd, self._scope.store
        if "://" in name:
            (name, cmd, every, why), text = _provided(name, cwd, every, why), None
        if (cmd is None) == (text is None):
            raise UsageError("ctx.context.attach takes a URL, or a name with `cmd` or `text`")
        if not (auto and (name in self._scope.sources() or store.is_declined(name))):
            source = store.add(name, cwd, cmd or "", every, why, hint)
            if text is not None:
                source.take(text)
        return name

    def read(self, name: str) -> str:
        """Return a source's last text, which is empty at first. This runs no command."""
        return self._scope.source(name).snapshot().text

    def list(self) -> builtins.list[dict[str, Any]]:
        """The session's sources, as `chi context ls --format json` gives them."""
        return [self._scope.facts(one) for one in self._scope.sources().values()]


def add_url(
    scope: SourceScope, url: str, every: float | None, why: str, hint: str
) -> AttachedSource:
    name, cmd, every, why = _provided(url, scope.cwd, every, why)
    return scope.store.add(name, scope.cwd, cmd, every, why, hint)


def _provided(
    url: str, cwd: Path, every: float | None, why: str
) -> tuple[str, str, float | None, str]:
    """The name, command, interval and reason from the first provider whose pattern matches."""
    for bundle in catalog.enabled():
        for provider in bundle.manifest.providers if bundle.applies_in(cwd) else ():
            if found := _search(provider["match"], url, bundle.name):
                if problem := bundle.obstacle():
                    raise ChiError(f"bundle {bundle.name} is not loaded: {problem}")
                if every is None and isinstance(stated := provider.get("every_seconds"), int):
                    every = max(stated, MIN_EVERY_SECONDS)
                name = _name(provider["name"], found)
                cmd = _command(provider["cmd"], url, bundle.folder)
                return name, cmd, every, why or str(provider.get("why") or "")
    raise ChiError(f"no bundle provides context for {url}; use: chi context add NAME --cmd CMD")


def _search(pattern: str, url: str, bundle: str) -> Any:
    try:
        return LimitedPattern(pattern).search(url)
    except (SlowPatternError, re.error) as error:
        raise ChiError(f"bundle {bundle}: {error}") from error


def _name(template: str, found: re.Match[str]) -> str:
    groups = {str(number): text for number, text in enumerate(found.groups(""), 1)}
    groups |= found.groupdict("")
    name = re.sub(r"\{(\w+)\}|\\(\d)", lambda part: groups.get(part[1] or part[2], ""), template)
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]


def _command(template: str, url: str, folder: Path) -> str:
    """Fill in a command. Each value stays one word, even if its placeholder is in quotes."""
    values = {
        "url": quote(url, safe=":/?#@&=%+,"),
        "bundle_dir": str(folder),
        "python": sys.executable,
        # samagotchi's manifests use this name for the interpreter.
        "ruby": "ruby" if re.search(r"\.rb\b", template) else sys.executable,
    }

    def fill(found: re.Match[str]) -> str:
        before, value = template[: found.start()], values[found[1]]
        opened = next((mark for mark in "\"'" if before.count(mark) % 2), "")
        return opened + shlex.quote(value) + opened

    return re.sub(r"\{(url|bundle_dir|python|ruby)\}", fill, template)
