"""Finds plugins' prompt sections and warnings without starting a worker."""

from __future__ import annotations

import asyncio
import inspect
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from chi.bundles import catalog
from chi.core.events import Event, Notice
from chi.plugin._calling import finish_registering, register_limit
from chi.plugin._console import Console
from chi.plugin._context import Context
from chi.plugin._context.session import switched_on
from chi.plugin._modules import explain, register_bundle
from chi.plugin._registry import Chi

if TYPE_CHECKING:
    from chi.sessions.record import Record


def prompt_sections(cwd: Path, record: Record | None) -> list[tuple[str, str]]:
    """Return the sections. Each plugin's `register` runs, but no hook, init or service does."""
    return asyncio.run(_sections(Console(record.model_name if record else None, cwd), cwd, record))


def problems(cwd: Path) -> list[str]:
    """The warnings and failures of each plugin's `register`."""
    found = []

    class Listener(Console):
        def emit(self, event: Event) -> None:
            if isinstance(event, Notice) and event.level != "info":
                found.append(f"{event.source}: {event.text}" if event.source else event.text)

    with redirect_stdout(sys.stderr):
        asyncio.run(_sections(Listener(None, cwd), cwd, None))
    return found


async def _sections(console: Console, cwd: Path, record: Record | None) -> list[tuple[str, str]]:
    sections = []
    for bundle in catalog.enabled():
        chi = Chi(Context(bundle.name, console, saved=record), [])
        try:
            wanted = bundle.has_plugin and bundle.loads_at_start(
                console.config, switched_on(record)
            )
            if wanted and bundle.applies_in(cwd):
                with register_limit(bundle.name):
                    outcome = register_bundle(bundle, chi)
                if inspect.isawaitable(outcome):
                    await finish_registering(outcome)
                texts = chi._sections.items()
                sections += [(f"{bundle.name}: {name}", chi._render(text)) for name, text in texts]
        except (Exception, SystemExit) as error:
            console.emit(Notice(f"plugin {bundle.name} is not loaded: {explain(error)}", "warning"))
    await console.close()
    return [(name, text) for name, text in sections if text]
