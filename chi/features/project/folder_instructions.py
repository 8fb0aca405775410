"""A subfolder's instructions, given to the model with its first result from that folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from chi.core.errors import StorageError
from chi.engine.agent import Agent
from chi.engine.hooks import BeforeGeneration, BeforeResult, on
from chi.engine.project_instructions import Instructions, instructions_below

_MAX_COMMAND_WORDS = 40


class FolderInstructions:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._runtime = agent, agent.runtime
        self._given_in_step: set[Path] = set()

    @on(BeforeGeneration)
    async def begin_step(self, point: BeforeGeneration) -> None:
        self._given_in_step.clear()

    @on(BeforeResult)
    async def add_instructions(self, point: BeforeResult) -> None:
        runtime = self._runtime
        is_unwanted = runtime.config.flag("skip_agent_md") or runtime.session.record.system
        # When chi makes the calls for a weak model, the model isn't sent their results.
        if is_unwanted or self._agent.tools.host_leads:
            return
        for folder in dict.fromkeys(self._folders(point)):
            for file in instructions_below(runtime.cwd, folder, runtime.session.sidecar.folders):
                if file.path not in self._given_in_step and (note := self._note(file)):
                    self._given_in_step.add(file.path)
                    point.notes.append(note)

    def _folders(self, point: BeforeResult) -> Iterator[Path]:
        """Yield the folders that a call names, other than the session's own."""
        assert not isinstance(point.call.arguments, str)
        targets = point.definition.targets(point.call.arguments, self._runtime.cwd)
        cwd = str(self._runtime.cwd)
        start = os.path.join(cwd, os.path.expanduser(targets.cwd)) if targets.cwd else cwd
        words = re.findall(r"[\w./@+-]+", targets.command or "")[:_MAX_COMMAND_WORDS]
        for name in (*(["."] if targets.cwd else []), *targets.paths, *words):
            path = os.path.normpath(os.path.join(start, os.path.expanduser(name)))
            folder = path if path == cwd or os.path.isdir(path) else os.path.dirname(path)
            if folder != cwd and os.path.exists(path) and "/node_modules/" not in f"{path}/":
                yield Path(folder)

    def _note(self, file: Instructions) -> str:
        """Return the instructions, or "" if the model still has them in its window."""
        heading = f"[From chi, not part of the result] {file.heading}"
        if any(heading in message.text for message in self._agent.window.view.messages()):
            return ""
        try:
            text = file.text()
        except StorageError as error:
            self._runtime.bus.warn(f"{file.name} is not given to the model: {error}")
            return ""
        room = self._agent.window.output_cap() - 2 * len(heading) - len(str(file.path))
        if len(text) > room:
            text = f"{text[: max(room, 0)]}\n(For the rest, read {file.path})"
        return text and f"{heading}\n{text}"
