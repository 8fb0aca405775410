"""The one object that owns a session, in its own process or in a terminal's. It builds the rest."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from pathlib import Path

from chi.config.load import Config
from chi.core import paths
from chi.core.errors import describe
from chi.core.events import Event, TurnEnded, WorkerLeft
from chi.core.log import Log, log_path
from chi.engine.agent import Agent
from chi.engine.hooks import WorkerLeaving
from chi.features import catalogue
from chi.plugin._loader import load_plugins
from chi.runtime import Runtime
from chi.secrets.masking import Masker
from chi.sessions import outcomes
from chi.sessions.owned import OwnedSession
from chi.worker import startup
from chi.worker.bus import WorkerBus
from chi.worker.clients import Clients
from chi.worker.job_slot import JobSlot
from chi.worker.jobs import WorkerJobs
from chi.worker.lifetime import Lifetime
from chi.worker.project_trust import ProjectTrust
from chi.worker.questions import Questions
from chi.worker.scheduler import Scheduler
from chi.worker.session_commands import SessionCommands
from chi.worker.settings import LiveConfig, SessionModels
from chi.worker.socket_server import SocketServer
from chi.worker.watching import Watcher
from chi.workspace.sandbox.state import SandboxState

# Watches start when the first turn ends, or after this long.
_WATCH_DELAY_SECONDS = 0.25
_WIND_DOWN_SECONDS = 3


class Worker:
    def __init__(
        self, session: OwnedSession, *, detached: bool, interactive: bool, verbose: bool = False
    ) -> None:
        cwd = Path(session.record.working_directory)
        startup.revive_worktree(cwd)
        config = self._config = LiveConfig(cwd)
        session.mask = Masker(config, cwd, lambda: session.sidecar.allowed_secrets)
        clients = self._clients = Clients(session.mask)
        questions = Questions(session, config, clients, answerable=interactive)
        self.lifetime = Lifetime(session.sidecar, config, clients, questions, detached=detached)
        self._watcher = Watcher()
        self._models = SessionModels(session.record, config)
        bus = WorkerBus(clients, questions, _log(session, config(), verbose))
        self._jobs = WorkerJobs(self.lifetime, self._watcher, bus)
        slot = JobSlot(session.sidecar, self.lifetime, lambda: self._scheduler.advance())
        self.runtime = Runtime(
            session, cwd, config, self._models, bus, self._jobs, slot, SandboxState()
        )
        agent = self._agent = Agent.of(self.runtime)
        self._scheduler = Scheduler(agent, slot, clients, questions, self.lifetime, self._reload)
        self._socket = SocketServer(agent, self._scheduler, clients, questions, self.lifetime)
        agent.add(SessionCommands(agent, self._scheduler, questions))
        agent.add(ProjectTrust(agent, config))

    async def start(self) -> None:
        """Start listening. Raises an error for anything that the user must fix first."""
        runtime, sidecar = self.runtime, self.runtime.session.sidecar
        startup.check_folder(runtime)
        # Resolving the model raises an error if its host is unknown.
        runtime.bus.log("debug", f"model {runtime.models.ref.qualified}")
        startup.settle(runtime.session)
        for warning in (*runtime.config.warnings, *runtime.session.warnings):
            runtime.bus.warn(warning)
        self._scheduler.commands.show_settings()
        catalogue.install(self._agent)
        load_plugins(self._agent)
        self._watcher.watch(sidecar.input, self._scheduler.advance)
        self._watcher.watch(sidecar.notes, self._scheduler.advance)
        if paths.config_dir().is_dir():
            self._watcher.watch(paths.config_dir(), self._reload)
        runtime.bus.subscribe(self._watch_after_turn)
        await self._socket.open()
        asyncio.get_running_loop().call_later(_WATCH_DELAY_SECONDS, self._watcher.start)
        runtime.bus.log("info", "worker started")

    async def serve(self) -> None:
        """Work until told to leave, then wind down."""
        self._scheduler.advance()
        reason = await self.lifetime.until_leaving()
        self._socket.close()
        self._watcher.close()
        self._scheduler.slot.cancel_all("manual")
        await self._scheduler.slot.finish(_WIND_DOWN_SECONDS + 1)
        with suppress(TimeoutError):
            async with asyncio.timeout(_WIND_DOWN_SECONDS):
                await self._agent.notify(WorkerLeaving(reason))
                await self._models.pool.aclose()
        await self._say_goodbye(reason)

    async def _say_goodbye(self, reason: str) -> None:
        session_id, error = self.runtime.session.id, self.lifetime.failure
        failure = describe(error) if error else ""
        if error:
            self.runtime.bus.log("error", "the worker failed", error)
            outcome = self._clients.mask(outcomes.worker_failed(session_id, failure))
            for peer in self._clients.peers:  # A sender may not have begun to wait yet.
                peer.tell(outcome)
        elif reason == "stopped":
            self._clients.tell(outcomes.stopped(session_id))
        self._clients.emit(WorkerLeft(reason, failure))
        self.runtime.bus.log("info", f"worker left ({reason})")
        closing = list(self._jobs.tasks)
        for task in closing:
            task.cancel()
        for peer in self._clients.peers:
            peer.writer.close()
            closing.append(asyncio.create_task(peer.closed()))
        if closing:
            await asyncio.wait(closing, timeout=_WIND_DOWN_SECONDS)

    def _reload(self) -> None:
        self._config.reload(self.runtime.bus.warn)

    def _watch_after_turn(self, event: Event) -> None:
        if isinstance(event, TurnEnded):
            asyncio.get_running_loop().call_later(0.01, self._watcher.start)


def _log(session: OwnedSession, config: Config, verbose: bool) -> Log:
    file = None if config.flag("log.disable") else log_path(config.text("log.file"))
    return Log(file, config.text("log.level"), session.id[:8], echo=verbose)
