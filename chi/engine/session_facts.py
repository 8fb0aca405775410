"""The session facts (system, date, folder and git state), sent before the first message.

They stay out of the system prompt, so that all sessions share a server's cache of that prompt. Once
sent they are stored and never change, which keeps the conversation's cache valid too.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from chi.core import paths
from chi.core.messages import MODEL, SYSTEM, Message
from chi.core.text import one_line, plural, well_formed
from chi.core.threads import in_thread
from chi.models.types import ChatMessage
from chi.runtime import Runtime
from chi.workspace import process

KEY = "opening"
_GIT_SECONDS = 0.5


class SessionFacts:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._facts = runtime.session.record.kept(KEY)
        self._joined: tuple[str, ChatMessage, ChatMessage] | None = None

    async def facts(self) -> str:
        """Return the facts. They are recomputed until they are stored and the model has replied."""
        cwd, record = self._runtime.cwd, self._runtime.session.record
        is_answered = any(message.role == MODEL for message in record.messages)
        kept = record.kept(KEY) if is_answered else {}
        if kept.get("folder") == str(cwd) and isinstance(kept.get("text"), str):
            self._facts = kept
        else:
            text = await in_thread(lambda: facts_of(cwd)) if paths.work_tree(cwd) else facts_of(cwd)
            self._facts = {"text": text, "folder": str(cwd), "date": _today()}
        return str(self._facts["text"])

    def keep(self) -> None:
        """Store the facts that are about to be sent, and add a note if the date has changed."""
        session = self._runtime.session
        if self._facts.get("date") != _today():
            self._facts = {**self._facts, "date": _today()}
            session.append(Message(SYSTEM, f"[Today is {_today()}.]", kind="context"))
        if session.record.kept(KEY) != self._facts:
            session.keep(KEY, self._facts)

    def before(self, text: str, messages: Sequence[ChatMessage]) -> Sequence[ChatMessage]:
        """Prepend `text` to the first message. The result is cached, so that it is encoded once."""
        if not text:
            return messages
        first = messages[0]
        if not (self._joined and self._joined[0] == text and self._joined[1] is first):
            self._joined = text, first, replace(first, text=f"{text}\n\n{first.text}")
        return [self._joined[2], *messages[1:]]


def facts_of(cwd: Path) -> str:
    """Format the facts, most stable first, because a server rereads all that follows a change."""
    system = os.uname().sysname.replace("Darwin", "macOS")
    shell = os.path.basename(process.bash("")[0])
    facts = f"{system}, {shell}. Today is {_today()}. Folder: {cwd}"
    if top := paths.work_tree(cwd):
        checkout = "git" if top == cwd else f"git checkout at {top}"
        facts += f" ({', '.join(filter(None, (checkout, git_state(cwd))))})"
    return well_formed(f"[Session facts: {facts}]")


def _today() -> str:
    return time.strftime("%Y-%m-%d")


def git_state(cwd: Path) -> str:
    """Describe the branch and changes. Returns "" if git is missing or takes too long."""
    from chi.workspace.git_output import git_bytes

    options = "--porcelain", "--branch", "--no-ahead-behind", "--ignore-submodules"
    try:
        said = git_bytes(cwd, "--no-optional-locks", "status", *options, seconds=_GIT_SECONDS)
    except OSError:
        return ""
    head, *changes = os.fsdecode(said).splitlines()
    branch = one_line(re.sub(r"^## (No commits yet on )?|\.\.\..*", "", head), 80)
    return f"branch {branch}, " + (plural(len(changes), "changed file") if changes else "clean")
