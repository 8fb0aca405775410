"""Asking the user whether to trust the project's files, at a turn's start or on `/trust`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from chi.config.load import MCP_SERVERS
from chi.core.errors import SessionError, UsageError
from chi.engine.agent import Agent
from chi.engine.commands import SENT_BY_AGENT, command
from chi.engine.hooks import BeforeTurn, SettingsOverridden, on
from chi.worker.settings import LiveConfig

if TYPE_CHECKING:
    from chi.project.files import ProjectFile


class ProjectTrust:
    def __init__(self, agent: Agent, config: LiveConfig) -> None:
        self._agent, self._runtime, self._config = agent, agent.runtime, config
        # The digests that this worker has asked about.
        self._asked: set[str] = set()
        self._loaded_servers = config().raw(MCP_SERVERS)

    # This runs first, so that the turn's other hooks see the project's settings.
    @on(BeforeTurn, priority=-1000)
    async def settle_trust(self, point: BeforeTurn) -> None:
        runtime = self._runtime
        if runtime.bus.attended and not runtime.session.record.is_delegate:
            await self._ask([file for file in self._untrusted if file.digest not in self._asked])
        if setup := self._config.project:
            for file in setup.untrusted:
                runtime.bus.warn(setup.untrusted_warning(file))
        await self._follow_servers()

    @command("/trust", "review this project's own settings, and trust them")
    async def trust(self, arguments: str) -> str:
        if arguments:
            raise UsageError("usage: /trust")
        if self._untrusted and SENT_BY_AGENT.get():
            raise SessionError("only the user can trust a project: `chi trust` in its folder")
        await self._ask(self._untrusted)
        await self._follow_servers()
        if (setup := self._config.project) is None:
            return "this project has no .chi/config.yml and no .mcp.json"
        lines = [f"in force: {file.name}" for file in setup.in_force]
        return "\n".join([*lines, *map(setup.untrusted_warning, setup.untrusted), *setup.problems])

    @property
    def _untrusted(self) -> list[ProjectFile]:
        return self._config.project.untrusted if self._config.project else []

    async def _ask(self, files: list[ProjectFile]) -> None:
        if not files:
            return
        from chi.guardrails.asking import TRUST_OPTION, trust_question
        from chi.project.setup import review_text
        from chi.project.trust import grant

        runtime, digests = self._runtime, [file.digest for file in files]
        question = trust_question([file.name for file in files], review_text(files))
        answer = await runtime.bus.ask(question)
        self._asked.update(digests)
        if answer and TRUST_OPTION in answer.selected:
            grant(runtime.cwd, digests)
            self._config.reload(runtime.bus.warn)

    async def _follow_servers(self) -> None:
        if (servers := self._runtime.config.raw(MCP_SERVERS)) != self._loaded_servers:
            self._loaded_servers = servers
            await self._agent.notify(SettingsOverridden("mcp", {}))
