"""Limits a calling program to the folders and modes that the user gave it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from chi.client.creation import SessionOptions, create_session, existing_folder
from chi.client.mentions import Outgoing
from chi.client.results import Sent
from chi.client.session import SessionClient
from chi.core.approval_mode import is_looser
from chi.core.errors import SessionError, UsageError
from chi.guardrails.verdicts import DENY_OPTION
from chi.sessions import outcomes, store
from chi.sessions.sidecar import Sidecar, resolve
from chi.sessions.skim import skim
from chi.sessions.turns import running_inputs

_CLIENT_ID = "mcp"


class FolderScope:
    def __init__(self, folders: Sequence[str], options: SessionOptions) -> None:
        """`options` apply to new sessions. Relative paths start at the first folder."""
        self.folders = list(dict.fromkeys(map(existing_folder, folders)))
        self.options = options._replace(dir=self.folders[0])

    def path(self, name: str | Path, start: Path | None = None) -> Path:
        """Resolve a path, and raise unless it is inside one of the folders."""
        if "\0" in str(name):
            raise UsageError("a path can't hold a NUL character")
        path = Path(os.path.realpath((start or self.folders[0]) / os.path.expanduser(name)))
        if not self._holds(path):
            listed = ", ".join(map(str, self.folders))
            raise UsageError(f"{name} is outside the folders that the user named: {listed}")
        return path

    def _holds(self, path: str | Path) -> bool:
        return any(map(Path(path).is_relative_to, self.folders))

    def new(self, folder: Path, read_only: bool, say: Callable[[str], None]) -> Sidecar:
        options = self.options._replace(dir=folder, read_only=read_only or self.options.read_only)
        sidecar = create_session(options, say)
        sidecar.set_folders(self.folders)
        return sidecar

    def session(self, session_id: str) -> Sidecar:
        """Find a session, and raise unless it is as restricted as a new one would be."""
        sidecar, options = resolve(session_id), self.options
        wanted, mode = (options.approve or "auto").lower(), sidecar.approval_mode or "auto"
        sandboxes = {True: ("on",), None: ("on", None), False: ("on", "off", None)}
        if not (sidecar.folders and all(map(self._holds, sidecar.folders))):
            why = "was not started by chi mcp in these folders"
        elif options.read_only and not sidecar.read_only:
            why = "is not read-only"
        elif sidecar.sandbox_mode not in sandboxes[options.sandbox]:
            why = "is not held to the sandbox"
        elif is_looser(mode, wanted):
            why = f"asks less than the approval mode {wanted} does"
        else:
            return sidecar
        raise SessionError(f"session {sidecar.short_id} {why}; start a new one")

    def folder_of(self, session_id: str) -> Path:
        return self.path(store.load(self.session(session_id)).working_directory)

    def send(self, session_id: str, message: Outgoing, schema: object, read_only: bool) -> Sent:
        """Send a message.

        It is never run as a command, which could change a mode or run a shell.
        """
        sidecar = self.session(session_id)
        if read_only:
            sidecar.set_read_only(True)
        return SessionClient(sidecar, _CLIENT_ID).send(*message, schema=schema)

    def answer(self, session_id: str, question_id: str, options: Sequence[str], text: str) -> Sent:
        """Answer a question. An approval can only be denied, whatever the settings say."""
        sidecar = self.session(session_id)
        asked = skim(sidecar).pending_question or {}
        if asked.get("kind") == "approval":
            denials = DENY_OPTION.lower(), "n", "no", str(len(asked["options"]))
            if any(option.strip().lower() not in denials for option in options):
                raise SessionError(
                    f"a program may only answer {DENY_OPTION}; the user can allow it "
                    f"in a terminal (chi --attach {sidecar.short_id})"
                )
        is_asked = asked.get("id") == question_id and sidecar.owner()
        if is_asked and (sent := SessionClient(sidecar).answer(question_id, options, text)):
            return sent
        raise SessionError(f"no question {question_id} waits in {sidecar.short_id}")

    def latest(self, session_id: str) -> Sent:
        """Return what to wait for: the open question, else the running turn, else the last turn."""
        sidecar = self.session(session_id)
        record = store.load(sidecar)
        if not (record.last_receipt or record.status == "running"):
            raise SessionError(f"session {sidecar.short_id} has no turn to wait for")
        sent = Sent(sidecar.id, next(iter(running_inputs(record)), None))
        if record.status == "running":  # Without `since`, the last turn that ended is returned.
            sent._since = record.ended.ended_at
            if not sidecar.owner():
                sent._outcome = outcomes.of_receipt(sidecar, {"status": "worker_gone"})
        return sent

    def cancel(self, sent: Sent) -> None:
        """Cancel the running turn, and withdraw the caller's messages that wait for it."""
        SessionClient(self.session(sent.session_id), _CLIENT_ID).cancel()
