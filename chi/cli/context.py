"""`chi context`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

import click

from chi.cli.options import session_argument
from chi.cli.output import say, say_json, warn
from chi.config.load import load_config
from chi.core import paths
from chi.core.errors import ChiError, UsageError
from chi.core.files import decode_text
from chi.core.paths import current_folder
from chi.features.attached import sources as attached
from chi.features.attached.sources import AttachedSource, SourceScope
from chi.secrets.masking import mask
from chi.sessions import store
from chi.sessions.sidecar import resolve


def _targets(ids: tuple[str, ...], project: bool, *, required: bool = False) -> list[SourceScope]:
    if ids and project:
        raise UsageError("give session ids or --project, not both")
    if not ids and not project and (inside := paths.variable("PARENT_SESSION")):
        ids = (inside,)
    if required and not ids and not project:
        raise UsageError("say for whom: session ids, or --project")
    records = [store.load(resolve(prefix)) for prefix in ids]
    sessions = [SourceScope(record.id, Path(record.working_directory)) for record in records]
    return list(dict.fromkeys(sessions)) or [SourceScope(None, current_folder())]


def _distinct(name: str, ids: tuple[str, ...], project: bool) -> list[AttachedSource]:
    """Return each target's source only once, since sessions of one project may share it."""
    return list(dict.fromkeys(target.source(name) for target in _targets(ids, project)))


def _takes_target(function: Callable[..., None]) -> Callable[..., None]:
    ids = session_argument("ids", "[ID]...", nargs=-1)
    project = click.option("--project", is_flag=True, help="This project, not a session.")
    return ids(project(function))


@click.group("context", epilog="Example: chi context add ci --cmd 'gh run list -L 5' --project")
def command() -> None:
    """Keep outside text current for a session or a project."""


@command.command(epilog="Example: chi context add ci --cmd 'gh run list -L 5' --project")
@click.argument("name", metavar="NAME|URL")
@_takes_target
@click.option("--cmd", help="The shell command that prints the text.")
@click.option("--push", is_flag=True, help="The text will come through chi context push.")
@click.option("--every", type=float, metavar="SECONDS", help="Time between runs, at least 30.")
@click.option("--why", default="", help="Why it is attached, for the model.")
@click.option("--hint", default="", help="What the model should do with it.")
def add(
    name: str,
    ids: tuple[str, ...],
    project: bool,
    cmd: str | None,
    push: bool,
    every: float | None,
    why: str,
    hint: str,
) -> None:
    """Attach a source. A URL is attached through a bundle that knows it."""
    is_url, cmd = "://" in name, (cmd or "").strip()
    if [is_url, push, bool(cmd)].count(True) != 1:
        raise UsageError("give NAME with one of --cmd and --push, or a URL with neither")
    if push and every is not None:
        raise UsageError("--every is for --cmd; a pushed source changes when you push")
    for target in _targets(ids, project, required=True):
        if is_url:
            from chi.plugin._attached import add_url

            source = add_url(target, name, every, why, hint)
        else:
            source = target.store.add(name, target.cwd, cmd, every, why, hint)
        say(f"Attached {source.name} to {target}.")
        if source.cmd:
            import asyncio

            from chi.features.attached.refresh import refresh_if_due

            # A session's worker may have refreshed the new source already.
            asyncio.run(refresh_if_due(source, load_config(), wait=True))
            if problem := source.snapshot().error:
                warn(f"Warning: its command failed ({problem}); chi will try it again.")


@command.command(epilog="Example: make test 2>&1 | chi context push tests 3ce9")
@click.argument("name")
@_takes_target
@click.option("-m", "--message", help="The text; without it, stdin.")
def push(name: str, ids: tuple[str, ...], project: bool, message: str | None) -> None:
    """Give a source new text. It may be JSON with text, summary, hint and wake."""
    sources = _distinct(name, ids, project)
    if any(source.cmd for source in sources):
        raise ChiError(f"{name} gets its text from a command; use chi context refresh {name}")
    if message is None:
        if sys.stdin.isatty():
            raise UsageError("give the text with -m, or on stdin")
        data = sys.stdin.buffer.read(attached.MAX_BYTES + 1)
        if len(data) > attached.MAX_BYTES:
            raise ChiError("the text is over the limit of 1 MiB")
        message = decode_text(data)
    for source in sources:
        say(f"{name}: {'updated' if source.take(mask(message, load_config())) else 'unchanged'}")


@command.command(epilog="Example: chi context ls 3ce9 --format json")
@_takes_target
@click.option(
    "--format", "output_format", type=click.Choice(["text", "json"], False), default="text"
)
def ls(ids: tuple[str, ...], project: bool, output_format: str) -> None:
    """List the sources."""
    targets = _targets(ids, project)
    found = {target: list(map(target.facts, target.sources().values())) for target in targets}
    if output_format == "json":
        say_json(
            [{**one, "session": at.session_id} for at, listed in found.items() for one in listed]
        )
        return
    for target, listed in found.items():
        say(f"Attached to {target}:" if listed else f"Nothing is attached to {target}.")
        for about in listed:
            say(f"  {attached.describe_source(about)}")


@command.command(epilog="Example: chi context show ci --project")
@click.argument("name")
@_takes_target
@click.option("--json", "as_json", is_flag=True, help="With all that is known of the source.")
def show(name: str, ids: tuple[str, ...], project: bool, as_json: bool) -> None:
    """Print a source's last text."""
    for target in _targets(ids, project):
        source = target.source(name)
        snapshot = source.snapshot()
        if as_json:
            say_json({**target.facts(source), "text": snapshot.text})
        elif snapshot.version:
            say(snapshot.text)
        else:
            raise ChiError(
                f"{name} has no text yet" + (f": {snapshot.error}" if snapshot.error else "")
            )


@command.command(epilog="Example: chi context refresh ci --project")
@click.argument("name")
@_takes_target
def refresh(name: str, ids: tuple[str, ...], project: bool) -> None:
    """Run a source's command now."""
    import asyncio

    from chi.features.attached import refresh as context_refresh

    for source in _distinct(name, ids, project):
        if not source.cmd:
            raise ChiError(f"{name} has no command; use chi context push {name}")
        changed = asyncio.run(context_refresh.refresh(source, load_config()))
        if problem := source.snapshot().error:
            raise ChiError(f"couldn't refresh {name}: {problem}; its last text is kept")
        say(f"{name}: {'updated' if changed else 'unchanged'}")


@command.command(epilog="Example: chi context rm ci --project")
@click.argument("name")
@_takes_target
def rm(name: str, ids: tuple[str, ...], project: bool) -> None:
    """Detach a source."""
    for target in _targets(ids, project, required=True):
        source = target.source(name)
        if source.store != target.store:
            raise ChiError(f"{name} is the project's; remove it with --project, or mute it")
        source.remove()
        target.store.set_muted(name, False)
        say(f"Detached {name} from {target}.")


@command.command(epilog="Example: chi context mute ci 3ce9")
@click.argument("name")
@session_argument("ids", "[ID]...", nargs=-1)
def mute(name: str, ids: tuple[str, ...]) -> None:
    """Stop a source's notes and wakes in a session."""
    _set_muted(name, ids, True)


@command.command(epilog="Example: chi context unmute ci 3ce9")
@click.argument("name")
@session_argument("ids", "[ID]...", nargs=-1)
def unmute(name: str, ids: tuple[str, ...]) -> None:
    """Bring them back."""
    _set_muted(name, ids, False)


def _set_muted(name: str, ids: tuple[str, ...], muted: bool) -> None:
    for target in _targets(ids, False):
        if target.session_id is None:
            raise UsageError("say in which session: give its id")
        target.store.set_muted(target.source(name).name, muted)
        say(f"{'Muted' if muted else 'Unmuted'} {name} in {target}.")
