"""Asking the user, in the middle of a call, for a host or for their signing key."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from chi.core import paths
from chi.core.errors import StorageError, ToolError
from chi.guardrails.approvals import Approvals
from chi.guardrails.asking import GRANT_OPTIONS, grant_question
from chi.runtime import Runtime
from chi.workspace.hosts import NetworkHost


class Permissions:
    """What one call may use. Both "Allow once" and a refusal last until the call ends."""

    def __init__(
        self,
        runtime: Runtime,
        tool: str,
        call: str,
        while_asking: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """`call` is the command or the URL, as the question shows it."""
        self._runtime, self._tool, self._call = runtime, tool, call
        self._while_asking = while_asking
        self._approvals = Approvals(runtime.session.id, runtime.bus.warn)
        self._repository = paths.project_root(runtime.cwd) or runtime.cwd.resolve()
        self._allowed: set[str] = set()
        # The reason for each refusal, by what was refused.
        self.refused: dict[str, str] = {}

    def has_host(self, host: NetworkHost) -> bool:
        is_listed = host.is_in(self._runtime.config.words("sandbox.hosts"))
        return is_listed or self._has("sandbox-host", str(host))

    async def require_host(self, host: NetworkHost, program: Callable[[], str]) -> None:
        """Raise a `ToolError` unless the host is allowed. `program` names who wants it."""
        if not self.has_host(host):
            advice = "the user can add it to the setting sandbox.hosts"
            await self._require(
                "sandbox-host", str(host), lambda: f"{program()} wants {host}", advice
            )

    async def require_signing_key(self, subject: str) -> None:
        advice = "the user can sign it, or allow signing for this project in a terminal"
        request = f'git wants to sign "{subject}" with your key'
        await self._require("sandbox-signing", "signing with your key", lambda: request, advice)

    def _has(self, rule: str, wanted: str) -> bool:
        return wanted in self._allowed or wanted in self._approvals.grants(rule, self._repository)

    async def _require(
        self, rule: str, wanted: str, request: Callable[[], str], advice: str
    ) -> None:
        async with self._runtime.sandbox.asking:
            is_settled = wanted in self.refused or self._has(rule, wanted)
            if not is_settled and (why := await self._ask(rule, wanted, request(), advice)):
                self.refused[wanted] = why
        if wanted in self.refused:
            raise ToolError(self.refused[wanted])
        self._allowed.add(wanted)

    async def _ask(self, rule: str, wanted: str, request: str, advice: str) -> str | None:
        """Ask the user. Return the reason for a refusal, or None if it is allowed."""
        runtime, record = self._runtime, self._runtime.session.record
        parent_id = record.parent_id if record.is_delegate else None
        question = grant_question(rule, wanted, request, self._tool, self._call, parent_id)
        answer = None
        # A background task may ask long after its turn. Then ask only if a person is there.
        if runtime.turns.id or runtime.bus.attended:
            with self._while_asking():
                answer = await runtime.bus.ask(question)
        if answer is None:
            return f"{wanted} is not allowed, and nobody is there to ask; {advice}"
        if not (scope := GRANT_OPTIONS.get(next(iter(answer.selected), ""))):
            said = f", and said: {answer.text}" if answer.text else ""
            return f"the user refused {wanted}{said}"
        if answer.text:
            runtime.turns.steer(answer.text, "approval")
        try:
            if scope != "once":
                self._approvals.add_grant(rule, wanted, scope, self._repository)
        except StorageError as error:
            runtime.bus.warn(f"allowed once only: {error}")
        return None
