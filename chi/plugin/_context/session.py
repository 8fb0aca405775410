"""The part of `ctx` that describes the session."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chi.core import paths
from chi.core.errors import UsageError
from chi.core.messages import SYSTEM, Message
from chi.plugin._calling import OnLoop, cancelled, waits

if TYPE_CHECKING:
    from chi.plugin._attached import AttachedContext
    from chi.plugin._backend import PluginBackend
    from chi.plugin._sessions import Sessions
    from chi.runtime import Runtime
    from chi.sessions.record import Record


SWITCHED_ON = "bundles_on"


class SessionPart(OnLoop):
    def __init__(
        self,
        name: str,
        backend: PluginBackend,
        runtime: Runtime | None = None,
        settings: Mapping[str, Any] | None = None,
        saved: Record | None = None,
    ) -> None:
        super().__init__(asyncio.get_running_loop())
        self.name = name
        self._backend = backend
        self._runtime = runtime
        self._settings = settings
        self._record = runtime.session.record if runtime else saved

    @property
    def session_id(self) -> str | None:
        """The session's id, or None under a subcommand."""
        return self._record.id if self._record else None

    @property
    def cwd(self) -> Path:
        return self._backend.cwd

    @property
    def repo_root(self) -> Path | None:
        """The top of the checkout that holds `cwd`."""
        return paths.work_tree(self.cwd)

    @property
    def project_root(self) -> Path | None:
        """The repository's own folder, which all its worktrees share."""
        return paths.project_root(self.cwd)

    @property
    def model(self) -> str:
        return self._backend.model_ref.name

    @property
    def model_key(self) -> str | None:
        from chi.config.match import model_key

        return model_key(self._backend.model_ref.id)

    @property
    def scratch(self) -> bool:
        return self._record is not None and self._record.scratch

    @property
    def delegate(self) -> bool:
        return self._record is not None and self._record.is_delegate

    @property
    def read_only(self) -> bool:
        return self._runtime is not None and self._runtime.session.sidecar.read_only

    @property
    def cancelled(self) -> bool:
        """True once nobody waits for this function. A long plain function should check it."""
        return cancelled()

    @property
    def messages(self) -> Sequence[Message]:
        """The history, without the system prompt."""
        stored = tuple(self._record.messages) if self._record else ()
        has_prompt = bool(stored) and stored[0].role == SYSTEM and stored[0].kind is None
        return stored[1:] if has_prompt else stored

    @property
    def messages_partial(self) -> bool:
        """True while a turn is running, when `messages` ends in the middle of it."""
        return self._runtime is not None and self._runtime.turns.id is not None

    @property
    def switched_on(self) -> bool:
        """Whether the session has this on-demand bundle on. It lasts across workers."""
        return self.name in switched_on(self._record)

    @waits
    async def switch(self, on: bool) -> None:
        runtime = self._session("switch")
        others = [name for name in switched_on(self._record) if name != self.name]
        runtime.session.keep(SWITCHED_ON, [*others, self.name] if on else others or None)

    @property
    def sessions(self) -> Sessions:
        from chi.plugin._sessions import Sessions

        return Sessions(self._loop, self._session("sessions"))

    @property
    def context(self) -> AttachedContext:
        from chi.plugin._attached import AttachedContext

        return AttachedContext(self._loop, self._session("context"))

    def _session(self, feature: str) -> Runtime:
        if self._runtime is None:
            raise UsageError(f"ctx.{feature} needs a session, and there is none here")
        return self._runtime


def switched_on(record: Record | None) -> list[str]:
    return record.bundles_on if record else []
