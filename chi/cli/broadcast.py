"""`chi broadcast`."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import click

from chi.cli.options import session_argument
from chi.cli.output import say, say_json, warn
from chi.cli.piped import read_note
from chi.config.load import load_config
from chi.core.errors import ChiError, UsageError
from chi.core.text import one_line
from chi.services.broadcast import log as broadcast_log
from chi.services.broadcast import sending
from chi.sessions.sidecar import resolve


@click.group(
    "broadcast",
    invoke_without_command=True,
    subcommand_metavar="[COMMAND]",
    epilog='Example: chi broadcast -m "PAY-123 is on hold until Monday"',
)
@click.option("-m", "--message", metavar="TEXT", help="The note; else it is read from stdin.")
@click.option("--all", "everyone", is_flag=True, help="Every active session, with no triage.")
@click.option("--dry-run", is_flag=True, help="Show the verdicts and what the model read.")
@click.pass_context
def command(context: click.Context, message: str | None, everyone: bool, dry_run: bool) -> int:
    """Give a note to the active sessions that it concerns, in any project. It starts no turn."""
    if context.invoked_subcommand:
        if message is not None or everyone or dry_run:
            raise UsageError(f"-m, --all and --dry-run don't go with {context.invoked_subcommand}")
        return 0
    sending.refuse_in_a_session()
    text = read_note("chi broadcast", message, sending.MAX_BROADCAST_BYTES)
    broadcast = sending.decide(load_config(), text, everyone=everyone)
    if dry_run:
        say("\n".join(_dry_run_lines(broadcast)))
        return 0
    entry = sending.send(broadcast)
    say("\n".join(_lines(entry)))
    return int(any(one["result"] == "failed" for one in entry["recipients"]))


@command.command(epilog="Example: chi broadcast log --last 20")
@click.option(
    "--last", type=click.IntRange(1), default=5, metavar="N", help="How many; 5 if not given."
)
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text")
def log(last: int, output_format: str) -> None:
    """Show the latest broadcasts, and who got each."""
    entries = broadcast_log.broadcasts()[-last:]
    if output_format == "json":
        say_json(entries)
    else:
        blocks = ("\n".join((f"{one.get('at')}", *_lines(one))) for one in entries)
        say("\n\n".join(blocks) or "nothing has been broadcast")


@command.command(epilog="Example: chi broadcast deliver b-1f3a9c02 3f2a")
@click.argument("broadcast_id", metavar="BROADCAST")
@session_argument("ids", "ID...", nargs=-1, required=True)
def deliver(broadcast_id: str, ids: tuple[str, ...]) -> int:
    """Give an earlier broadcast to sessions that it skipped."""
    sending.refuse_in_a_session()
    entry, failed = sending.find(broadcast_id), False
    for given in ids:
        try:
            is_new = sending.deliver_late(entry, sidecar := resolve(given))
            say(f"{sidecar.short_id}  {'delivered' if is_new else 'has it already'}")
        except ChiError as error:
            warn(f"chi broadcast deliver: {error}")
            failed = True
    return int(failed)


def _lines(entry: Mapping[str, Any]) -> Iterator[str]:
    yield f'broadcast {entry["id"]}  "{one_line(str(entry.get("text")), 60)}"'
    for one in entry["recipients"]:
        yield f"{str(one.get('session'))[:8]}  {one.get('result')!s:<9}  {one.get('reason')}"
    counts = Counter(str(one.get("result")) for one in entry["recipients"])
    failed = f" · failed {counts['failed']}" if counts["failed"] else ""
    yield f"delivered {counts['delivered']} · skipped {counts['skipped']}{failed}"


def _dry_run_lines(broadcast: sending.Broadcast) -> Iterator[str]:
    yield f'dry run  "{one_line(broadcast.text, 60)}"'
    if broadcast.tags:
        yield f"tags: {', '.join(sorted(broadcast.tags))}"
    for one, verdict in broadcast.verdicts:
        action = "deliver" if verdict.delivers else "skip"
        yield f"{one.info.short_id}  {action:<7}  {verdict.reason}"
        if verdict.by in ("model", "unchecked"):
            yield textwrap.indent(one.card, "    ")
    count = sum(verdict.delivers for _, verdict in broadcast.verdicts)
    model = f" · triage by {broadcast.model}" if broadcast.model else ""
    yield f"would deliver {count} · skip {len(broadcast.verdicts) - count}{model}"
