"""The `chi sessions` subcommands that change something."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

import click

from chi.cli.options import session_argument
from chi.cli.output import say
from chi.cli.targets import for_each_session
from chi.client import control
from chi.client.session import SessionClient
from chi.config.load import load_config
from chi.core.errors import ChiError
from chi.core.text import one_line, plural
from chi.core.version import VERSION
from chi.sessions import retention, store
from chi.sessions.sidecar import Sidecar, resolve

_ids = session_argument("ids", "ID...", nargs=-1, required=True)
_dry_run = click.option("--dry-run", is_flag=True, help="Only say what would go.")
_days = click.option("--days", type=click.FloatRange(0), metavar="N", help="Older than this.")
_for_each = partial(for_each_session, "chi sessions")


@click.command("fork", epilog="Example: chi sessions fork 3f2a --turn 2")
@session_argument()
@click.option("--turn", type=click.IntRange(0), metavar="N", help="Keep the first N turns.")
def fork(session_id: str, turn: int | None) -> None:
    """Copy a session, to take it another way."""
    from chi.client.creation import fork_session

    say(f"{fork_session(resolve(session_id), turn=turn).id}  forked")


@click.command("rename", epilog='Example: chi sessions rename 3f2a "Median bug"')
@session_argument()
@click.argument("words", metavar="TITLE", nargs=-1, required=True)
def rename(session_id: str, words: tuple[str, ...]) -> None:
    """Give a session the title that lists show."""
    sidecar = resolve(session_id)
    say(f"{sidecar.short_id}  renamed  {control.rename(sidecar, ' '.join(words))}")


@click.command("cancel", epilog="Example: chi sessions cancel 3f2a")
@_ids
def cancel(ids: tuple[str, ...]) -> int:
    """Cancel the running turn. Its finished steps and its worker stay."""

    def act(sidecar: Sidecar) -> str:
        was_running, _ = SessionClient(sidecar).cancel()
        outcome = "canceled" if was_running else "no turn is running"
        return f"{sidecar.short_id}  {outcome}"

    return _for_each(ids, act)


@click.command("stop", epilog="Example: chi sessions stop 3f2a")
@_ids
def stop(ids: tuple[str, ...]) -> int:
    """Cancel the running turn and end the worker."""

    def act(sidecar: Sidecar) -> str:
        control.stop(sidecar)
        return f"Stopped session {sidecar.id}. chi --resume {sidecar.id} starts a fresh worker."

    return _for_each(ids, act)


@click.command("restart", epilog="Example: OPENAI_API_KEY=… chi sessions restart 3f2a")
@_ids
def restart(ids: tuple[str, ...]) -> int:
    """Replace an idle worker, to give it this environment and version."""

    def act(sidecar: Sidecar) -> str:
        control.restart(sidecar)
        return f"Restarted session {sidecar.id} on chi {VERSION}."

    return _for_each(ids, act)


@click.command("archive", epilog="Example: chi sessions archive 3f2a")
@_ids
def archive(ids: tuple[str, ...]) -> int:
    """Hide sessions and their descendants from lists and from pruning."""

    def act(sidecar: Sidecar) -> str:
        done = control.archive(sidecar)
        if done.discarded:
            return f"{sidecar.short_id}  empty session discarded"
        also = ["stopped its worker"] if sidecar.id in done.stopped else []
        if descendants := done.archived[1:]:
            also.append(f"and {plural(len(descendants), 'delegate')}")
        return f"{sidecar.short_id}  archived" + (f" ({', '.join(also)})" if also else "")

    return _for_each(ids, act)


@click.command("unarchive", epilog="Example: chi sessions unarchive 3f2a")
@_ids
def unarchive(ids: tuple[str, ...]) -> int:
    """Bring archived sessions back."""

    def act(sidecar: Sidecar) -> str:
        outcome = "unarchived" if control.unarchive(sidecar) else "not archived"
        return f"{sidecar.short_id}  {outcome}"

    return _for_each(ids, act)


@click.command("delete", epilog="Example: chi sessions delete --force 3f2a")
@_ids
@click.option("-f", "--force", is_flag=True, help="Stop a live worker first.")
def delete(ids: tuple[str, ...], force: bool) -> int:
    """Delete sessions for good. Their forks and delegates stay."""

    def act(sidecar: Sidecar) -> str:
        preview = ""
        with suppress(ChiError):  # A corrupt session can be deleted too.
            preview = one_line(store.load(sidecar).first_preview)
        stopped = " (stopped its worker)" if control.delete(sidecar, force=force) else ""
        return f"{sidecar.short_id}  deleted{stopped}  {preview}".rstrip()

    return _for_each(ids, act)


@click.command("prune", epilog="Example: chi sessions prune --days 30 --dry-run")
@_dry_run
@_days
@click.option("--keep", type=click.IntRange(0), metavar="N", help="Keep the newest N.")
@click.option("--keep-status", metavar="A,B", help="Spare sessions with these statuses.")
@click.option("--test-only", "--test", is_flag=True, help="Only test and scratch sessions.")
def prune(
    dry_run: bool, days: float | None, keep: int | None, keep_status: str | None, test_only: bool
) -> None:
    """Delete sessions past the age or count limit; 0 turns a limit off."""
    usual = retention.configured_policy(load_config())
    policy = retention.RetentionPolicy(
        usual.days if days is None else days,
        usual.newest if keep is None else keep,
        usual.keep_status if keep_status is None else keep_status.replace(",", " ").split(),
        tests_only=test_only,
    )
    _prune(policy, dry_run)


@click.command("clean", epilog="Example: chi sessions clean --dry-run")
@_dry_run
@_days
@click.option("--all", "everything", is_flag=True, help="Act as prune does.")
def clean(dry_run: bool, days: float | None, everything: bool) -> None:
    """Delete test sessions and leftover scratch ones."""
    if everything:
        usual = retention.configured_policy(load_config())
        _prune(usual if days is None else usual._replace(days=days), dry_run)
    else:
        _prune(
            retention.RetentionPolicy(days or 0, 0, tests_only=True, everything=not days), dry_run
        )


def _prune(policy: retention.RetentionPolicy, dry_run: bool) -> None:
    sweep = retention.prune(policy, dry_run=dry_run)
    verb, counts = "Would delete" if dry_run else "Deleted", f"kept {sweep.kept}"
    say(f"{verb} {len(sweep.deleted)} sessions ({counts}, skipped {sweep.skipped})")
    for session_id in sweep.deleted:
        say(f"  {session_id}")
