"""Objects to calls that reach outside the folders to which a session is confined."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from chi.core import paths
from chi.guardrails.action import Action
from chi.guardrails.places import real
from chi.guardrails.verdicts import ASK, Vote
from chi.sessions.sidecar import Sidecar

# A command may name these, as in `env /usr/bin/python3 x.py >/dev/null`.
_SYSTEM = ("/usr", "/bin", "/dev/null", "/dev/zero", "/dev/urandom")
_STREAMS = ("/dev/stdin", "/dev/stdout", "/dev/stderr")
_TOOLS_FOR_OTHER_SESSIONS = ("list_sessions", "send_note")


def keep_in_folders(action: Action, folders: Sequence[str], sidecar: Sidecar) -> Iterator[Vote]:
    allowed = [*map(Path, folders), sidecar.temp]
    if action.reads_only or action.command:  # Tool results point the model to these.
        allowed += [real(sidecar.path / "full_output"), real(paths.tasks_dir(action.places.cwd))]
    named = [at for at in action.paths if not (action.reads_only and action.places.is_memory(at))]
    if action.command:
        allowed += map(Path, _SYSTEM)
        entered = filter(None, (part.cwd for part in action.script.parts))
        mentioned = (at for at in action.mentioned_paths if str(at) not in _STREAMS)
        named += map(real, (action.cwd, *entered, *mentioned))
    if outside := next((at for at in named if not any(map(at.is_relative_to, allowed))), None):
        yield _vote(f"{paths.abbreviate(outside)} is outside the folders that this session may use")
    elif action.tool in _TOOLS_FOR_OTHER_SESSIONS:
        yield _vote("other sessions are outside the folders that this one may use")


def _vote(reason: str) -> Vote:
    return Vote(ASK, reason, "", ("once", "session"), "core", "outside-folders")
