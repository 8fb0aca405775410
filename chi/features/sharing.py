"""`/rename`, `/export` and `/init`: what a session leaves for people and later sessions."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from chi.core import paths
from chi.core.errors import UsageError
from chi.core.threads import in_thread
from chi.engine.agent import Agent
from chi.engine.commands import CommandResult, command
from chi.engine.hooks import BeforeTurn, TurnSaved, on
from chi.engine.project_instructions import instructions_in
from chi.sessions.inbox import Input
from chi.sessions.titles import checked_title, title_of

_EXPORT = "/export [FILE] [--html] [--tools]"
_FLAG = r"(?<!\S)--\S*"
_INIT = (
    "{verb} {name} for coding agents that work in this project. First read its README, its build "
    "files and a few sources. Then put in it, in under 60 lines: what the project is, the commands "
    "that build, test and lint it, how its code is laid out, and the conventions that it follows. "
    "State only what you saw."
)


class Sharing:
    def __init__(self, agent: Agent) -> None:
        self._runtime, self._prompt = agent.runtime, agent.prompt
        self._writes_instructions = False
        self._show_title()

    def _show_title(self) -> str:
        title = title_of(self._runtime.session.record)
        self._runtime.bus.set_status(title=title or None)
        return title

    @on(BeforeTurn)
    async def follow_title(self, _: BeforeTurn) -> None:
        self._show_title()

    @command("/rename [TITLE]", "show or set this session's title", anytime=True)
    async def rename(self, arguments: str) -> str:
        if arguments:
            session = self._runtime.session
            session.keep("title", {"given": session.mask(checked_title(arguments))})
        title = self._show_title()
        return f"title: {title}" if title else "no title yet; /rename TITLE gives one"

    @command(_EXPORT, "save the conversation as Markdown or HTML", anytime=True)
    async def export(self, arguments: str) -> str:
        from chi.services.export.document import free_name, save_export

        flags = set(re.findall(_FLAG, arguments))
        if flags - {"--html", "--tools", "--no-tools"}:
            raise UsageError(f"usage: {_EXPORT}")
        record, name = self._runtime.session.record, re.sub(_FLAG, "", arguments).strip(" \"'")
        # Copy the messages, as a running turn adds to them.
        record = replace(record, messages=list(record.messages))
        path, html = self._runtime.cwd / os.path.expanduser(name), "--html" in flags
        if os.path.isdir(path):
            path = free_name(record, path, html=html)
        calls = "--tools" in flags
        await in_thread(lambda: save_export(record, path, html=html or None, calls=calls))
        return f"exported to {paths.abbreviate(path)}"

    @command("/init [WISHES]", "have the model write AGENTS.md for this project")
    async def init(self, arguments: str) -> CommandResult:
        cwd = self._runtime.cwd
        top = paths.work_tree(cwd) or cwd
        present = instructions_in(top)
        name = os.path.relpath(present or top / "AGENTS.md", cwd)
        request = _INIT.format(verb="Improve" if present else "Write", name=name)
        self._runtime.turns.submit(task := Input(f"{request} {arguments}".strip(), queue=True))
        self._writes_instructions = True
        return CommandResult(f"asking the model for {name}", follows=task.id)

    @on(TurnSaved)
    async def load_instructions(self, _: TurnSaved) -> None:
        if self._writes_instructions:
            self._writes_instructions = False
            self._prompt.invalidate()
