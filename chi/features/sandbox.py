"""/sandbox, its level in the status line, and the git commands that must ask to leave it."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from chi.core import paths
from chi.core.errors import SessionError, UsageError
from chi.core.threads import in_thread
from chi.engine.agent import Agent
from chi.engine.commands import SENT_BY_AGENT, command
from chi.engine.hooks import BeforeToolCall, BeforeTurn, TurnSaved, WorkerLeaving, on
from chi.features.delegates.family import delegates_of
from chi.guardrails.verdicts import ASK, Vote
from chi.workspace.sandbox.choice import sandbox_mode, session_sandbox
from chi.workspace.sandbox.escape import ESCAPE, without_escape

# Finding the level starts several programs, which must not delay the first answer.
_STATUS_DELAY_SECONDS = 0.4


class SandboxControls:
    def __init__(self, agent: Agent) -> None:
        self._runtime = runtime = agent.runtime
        self._guard, self._sidecar = agent.guard, runtime.session.sidecar
        self._shown_for: object = None
        self._has_tidied = False
        runtime.sandbox.denied_files = self._denied_files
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
        lines += [f"  writes in {paths.abbreviate(path)}" for path in facts.get("writable", ())]
        lines += [f"  reaches {host}" for host in self._hosts() if facts["level"]]
        return "\n".join(lines)

    def _hosts(self) -> list[str]:
        runtime = self._runtime
        repository = paths.project_root(runtime.cwd) or runtime.cwd.resolve()
        granted = self._guard.approvals.grants("sandbox-host", repository)
        return [*runtime.config.words("sandbox.hosts"), *granted]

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

    def _denied_files(self) -> Iterable[Path]:
        rules = self._guard.rules.in_force if self._guard.enabled else []
        if not (globs := [rule.denies_reading for rule in rules if rule.denies_reading]):
            return ()
        from chi.guardrails.denied_files import denied_files

        cwd = self._runtime.cwd
        return denied_files(globs, (paths.work_tree(cwd) or cwd).resolve())

    @on(BeforeToolCall, priority=-40)
    async def ask_before_git_fails(self, point: BeforeToolCall) -> None:
        """A command that would stop half way in the sandbox becomes a request to leave it."""
        runtime, arguments = self._runtime, point.call.arguments
        if point.call.name != "execute" or isinstance(arguments, str) or self._sidecar.read_only:
            return
        line, config = str(arguments.get("command")), runtime.config
        if not re.search(r"\b(git|pre.commit|lefthook)\b", line) or without_escape(line):
            return
        if point.definition.reads_only(arguments):
            return
        if (sandbox := session_sandbox(config, self._sidecar, runtime.cwd)) is None:
            return
        from chi.guardrails.git_needs import reason_to_leave

        cwd = runtime.cwd / os.path.expanduser(arguments.get("cwd") or "")
        sees_keys = config.flag("sandbox.network") and bool(config.text("sandbox.readable"))
        if why := reason_to_leave(line, cwd, sandbox.bounds, sees_keys=sees_keys):
            point.call = replace(point.call, arguments={**arguments, "command": f"{ESCAPE} {line}"})
            point.votes.append(Vote(ASK, why, "", ("once", "session"), "core", "sandbox-escape"))

    @on(BeforeTurn)
    async def follow_settings(self, point: BeforeTurn) -> None:
        self._show_later()

    def _show_later(self) -> None:
        config = self._runtime.config
        if self._shown_for != (basis := (sandbox_mode(config, self._sidecar), config)):
            self._shown_for = basis

            async def show() -> None:
                await asyncio.sleep(_STATUS_DELAY_SECONDS)
                if self._runtime.bus.has_front_end:
                    await self._show()
                else:
                    self._shown_for = None

            self._runtime.jobs.background(show())

    async def _show(self) -> dict[str, Any]:
        from chi.workspace.sandbox.wording import facts, summary

        runtime = self._runtime
        known = await in_thread(lambda: facts(runtime.config, self._sidecar, runtime.cwd))
        runtime.bus.set_status(sandbox=known if known["mode"] != "off" else None)
        if "problem" in known or "fell_back" in known:
            runtime.bus.warn(f"sandbox: {summary(known)}")
        return known

    @on(TurnSaved)
    async def remove_old_caches(self, point: TurnSaved) -> None:
        if self._runtime.sandbox.shared and not self._has_tidied:
            from chi.workspace.sandbox.caches import remove_old_stores

            self._has_tidied = True
            self._runtime.jobs.background(in_thread(remove_old_stores))

    @on(WorkerLeaving)
    async def release_shared_places(self, point: WorkerLeaving) -> None:
        self._runtime.sandbox.close()
