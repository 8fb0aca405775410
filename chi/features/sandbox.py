"""/sandbox, and the level in the status line."""

from __future__ import annotations

from typing import Any

from chi.core.errors import SessionError, UsageError
from chi.core.paths import abbreviate
from chi.core.threads import in_thread
from chi.engine.agent import Agent
from chi.engine.commands import SENT_BY_AGENT, command
from chi.engine.hooks import BeforeTurn, WorkerLeaving, on
from chi.features.delegates.family import delegates_of
from chi.workspace.sandbox.choice import sandbox_mode


class SandboxControls:
    def __init__(self, agent: Agent) -> None:
        self._runtime = runtime = agent.runtime
        self._sidecar = runtime.session.sidecar
        self._shown_for: object = None
        self._was_on = False
        self._show_later()

    @command("/sandbox [on|off]", "show the sandbox, or switch it")
    async def sandbox(self, arguments: str) -> str:
        from chi.workspace.sandbox.wording import summary

        if arguments.lower() not in ("", "on", "off"):
            raise UsageError("usage: /sandbox [on|off]")
        if arguments:
            await self._switch(arguments.lower())
        facts = await self._show()
        lines = [f"sandbox: {summary(facts)}"]
        lines += [f"  writes in {abbreviate(path)}" for path in facts.get("writable", ())]
        return "\n".join(lines)

    async def _switch(self, mode: str) -> None:
        from chi.workspace.sandbox.confined import Sandbox

        runtime, sidecar = self._runtime, self._sidecar
        if mode == "on":
            await in_thread(lambda: Sandbox(runtime.config, sidecar, runtime.cwd))
        elif SENT_BY_AGENT.get() and sandbox_mode(runtime.config, sidecar) != "off":
            raise SessionError(
                "a program may only switch the sandbox on; the user can switch it off "
                f"in a terminal (chi --attach {sidecar.short_id})"
            )
        for each in (sidecar, *await in_thread(lambda: delegates_of(sidecar.id))):
            each.set_sandbox_mode(mode)

    @on(BeforeTurn)
    async def follow_settings(self, point: BeforeTurn) -> None:
        self._show_later()

    def _show_later(self) -> None:
        config = self._runtime.config
        mode = sandbox_mode(config, self._sidecar)
        self._was_on |= mode != "off"
        if self._was_on and self._shown_for != (mode, config):
            self._shown_for = mode, config

            async def show() -> None:
                await self._show()

            self._runtime.jobs.background(show())

    async def _show(self) -> dict[str, Any]:
        from chi.workspace.sandbox.wording import facts

        runtime = self._runtime
        known = await in_thread(lambda: facts(runtime.config, self._sidecar, runtime.cwd))
        self._was_on |= known["mode"] != "off"
        runtime.bus.set_status(sandbox=known if known["mode"] != "off" else None)
        if known["mode"] == "on" and "problem" in known:
            runtime.bus.warn(f"commands are refused, as {known['problem']}")
        return known

    @on(WorkerLeaving)
    async def remove_temp_folder(self, point: WorkerLeaving) -> None:
        if self._was_on:
            from shutil import rmtree

            from chi.tools.shell.task_store import TaskStore
            from chi.workspace.sandbox.bounds import temp_folder

            if not any(task.running for task in TaskStore(self._runtime.cwd).all()):
                await in_thread(lambda: rmtree(temp_folder(self._sidecar), ignore_errors=True))
