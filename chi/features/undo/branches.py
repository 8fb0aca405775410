"""/branches: turns that were taken back stay reachable after the session has gone another way."""

from __future__ import annotations

from typing import Any

from chi.client.creation import fork_session
from chi.core.errors import UsageError
from chi.core.messages import Message
from chi.core.text import one_line, plural
from chi.engine.commands import CommandResult
from chi.features.undo.turns import UNDONE, mark_reverted, taken_back
from chi.runtime import Runtime
from chi.workspace.changes import turn_starts

# Turns that followed each other, oldest first: what was stored of each, by its key.
Branch = dict[str, dict[str, Any]]


def branches(runtime: Runtime, arguments: str) -> str | CommandResult:
    found = _branches(runtime)
    if not found:
        return "no turn has been taken back"
    if not arguments:
        rows = [f"{number}  {_summary(branch)}" for number, branch in enumerate(found, 1)]
        return "\n".join([*rows, "/branches N opens one as a fork"])
    if arguments not in map(str, range(1, len(found) + 1)):
        raise UsageError(f"usage: /branches [N], where N is from 1 to {len(found)}")
    return _open(runtime, found[int(arguments) - 1])


def _branches(runtime: Runtime) -> list[Branch]:
    """In the order in which they were taken back."""
    stored, current = (
        taken_back(runtime.session.sidecar, UNDONE),
        turn_starts(runtime.session.messages),
    )
    turns = {at.parent.name: facts for at, facts in stored.items() if at.parent.name not in current}
    followed = {facts["follows"] for facts in turns.values()}
    found = []
    for key in sorted(turns.keys() - followed, key=lambda key: turns[key]["undone_at"]):
        keys = [key]
        while (earlier := turns[keys[0]]["follows"]) in turns and earlier not in keys:
            keys.insert(0, earlier)
        found.append({key: turns[key] for key in keys})
    return found


def _summary(branch: Branch) -> str:
    prompts = (Message.from_json(turn["messages"][0]).content for turn in branch.values())
    return f"{plural(len(branch), 'turn')}: {one_line(' / '.join(prompts), 90)}"


def _open(runtime: Runtime, branch: Branch) -> CommandResult:
    messages = runtime.session.messages
    starts, follows = turn_starts(messages), next(iter(branch.values()))["follows"]
    later = [start for start in starts.values() if start > starts.get(follows, -1)]
    shared = messages[: later[0]] if later else messages
    own = [Message.from_json(data) for turn in branch.values() for data in turn["messages"]]
    child = fork_session(runtime.session.sidecar, messages=[*shared, *own])
    without_files = [key for key, turn in branch.items() if not turn["files_kept"]]
    mark_reverted(child, without_files, follows=list(branch)[-1])
    hint = "; /redo in it brings back the files" if without_files else ""
    return CommandResult(f"{child.id}  forked{hint}", switch_to=child.id)
