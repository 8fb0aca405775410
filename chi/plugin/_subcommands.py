"""The `chi NAME` commands that bundles declare in their manifests."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from chi.bundles import catalog
from chi.bundles.catalog import Bundle
from chi.core import paths
from chi.core.errors import ChiError
from chi.core.text import printable
from chi.plugin._calling import accepted_args, call
from chi.plugin._modules import explain, import_from
from chi.plugin._standalone import standalone


def _declared() -> dict[str, tuple[Bundle, dict[str, Any]]]:
    """Map each subcommand to its bundle. If two declare the same name, the first by name wins."""
    found: dict[str, tuple[Bundle, dict[str, Any]]] = {}
    for bundle in catalog.enabled():
        with suppress(ChiError, OSError):  # `chi bundle status` reports it.
            if bundle.applies_in(Path.cwd()):
                subcommands = bundle.manifest.subcommands.items()
                found = {name: (bundle, entry) for name, entry in subcommands} | found
    return found


def listing() -> dict[str, str]:
    """Return each subcommand's help, without loading any bundle's code."""
    return {name: str(entry.get("help") or "") for name, (_, entry) in sorted(_declared().items())}


def find(name: str) -> click.Command | None:
    if (declared := _declared().get(name)) is None:
        paths.current_folder()  # This raises if the folder is gone.
        return None
    bundle, entry = declared
    if problem := bundle.obstacle():
        raise ChiError(f"bundle {bundle.name} is not loaded: {problem}")
    module, attribute = entry["run"].split(":")
    with _blaming(bundle):
        target = getattr(import_from(bundle, module.replace(".", "/") + ".py"), attribute)
    if not isinstance(target, click.Command):
        target = _from_function(name, str(entry.get("help") or ""), bundle, target)
    if target.callback:
        target.callback = _blaming(bundle)(target.callback)
    command: click.Command = target
    return command


def _from_function(
    name: str, help: str, bundle: Bundle, function: Callable[..., Any]
) -> click.Command:
    async def run(args: list[str]) -> object:
        async with standalone(bundle.name) as context:
            return await call(function, *accepted_args(function, args, context))

    @click.command(name, help=help, context_settings={"ignore_unknown_options": True})
    @click.argument("args", nargs=-1, type=click.UNPROCESSED)
    def command(args: tuple[str, ...]) -> None:
        result = asyncio.run(run(list(args)))
        if isinstance(result, int):
            raise click.exceptions.Exit(result)
        if result is not None:
            click.echo(printable(str(result)))

    return command


@contextmanager
def _blaming(bundle: Bundle) -> Iterator[None]:
    try:
        yield
    except (ChiError, click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
        raise
    except Exception as error:
        from chi.plugin._console import Console

        Console().log("error", f"plugin {bundle.name} raised", error)
        raise ChiError(f"plugin {bundle.name} failed: {explain(error)}") from error
