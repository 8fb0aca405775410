"""`ctx.sessions`, through which a plugin forks, messages and reads sessions."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chi.client import control, listing
from chi.client.creation import fork_session
from chi.client.session import SessionClient
from chi.core import paths
from chi.core.errors import SessionError, UsageError
from chi.core.messages import MODEL, Message
from chi.core.threads import in_thread
from chi.features.delegates.family import STATE_KEY
from chi.features.delegates.reports import latest_report
from chi.plugin._calling import OnLoop, waits
from chi.plugin._values import SessionState
from chi.sessions import store
from chi.sessions.inbox import Input, checked_text, input_files
from chi.sessions.listing import children_of, summarize
from chi.sessions.sidecar import Sidecar, resolve

if TYPE_CHECKING:
    from chi.runtime import Runtime


class Sessions(OnLoop):
    """An id may be a unique prefix. A refused request raises `ChiError`."""

    def __init__(self, loop: asyncio.AbstractEventLoop, runtime: Runtime) -> None:
        super().__init__(loop)
        self._runtime = runtime

    @waits
    async def fork(
        self,
        messages: Sequence[Message | Mapping[str, Any]] | None = None,
        *,
        prompt: str | None = None,
        title: str | None = None,
    ) -> str:
        """Create a child with this session's settings and images, and `messages` or its history."""
        if isinstance(messages, str):
            raise UsageError("fork's first argument is a history; give a text as `prompt=`")
        if prompt is not None:
            prompt, limit = (
                checked_text(prompt),
                self._runtime.config.integer("session.max_children"),
            )
            if sum(child.status == "running" for child in await self.children()) >= limit:
                raise SessionError(f"{limit} children are running already (session.max_children)")
        history = None if messages is None else [_stored(message) for message in messages]
        parent, title = self._runtime.session.sidecar, self._runtime.session.mask(title)
        child = await in_thread(lambda: fork_session(parent, messages=history, title=title))
        if prompt:
            await self.send(child.id, prompt)
        return child.id

    @waits
    async def send(self, session_id: str, text: str) -> None:
        """Queue a message, for this session too. It joins a running turn or starts one."""
        sidecar, message = resolve(session_id), Input(checked_text(text), "plugin", "plugin_send")
        if sidecar.id == self._runtime.session.id:
            self._runtime.turns.submit(message)
        else:
            session = SessionClient(sidecar, message.client_id)
            await in_thread(lambda: session.send(text, source=message.source))

    @waits
    async def read(self, session_id: str) -> SessionState:
        return await in_thread(lambda: self._state(resolve(session_id)))

    @waits
    async def children(self) -> list[SessionState]:
        """Return this session's forks and delegates, oldest first."""
        own_id = self._runtime.session.id
        return await in_thread(lambda: [self._state(Sidecar(at.id)) for at in children_of(own_id)])

    @waits
    async def stop(self, session_id: str) -> None:
        """End the worker of one of this session's children."""
        child = await self.read(session_id)
        if child.parent_id != self._runtime.session.id:
            raise SessionError(f"session {child.id[:8]} is not a child of this one")
        await in_thread(lambda: control.stop(Sidecar(child.id)))

    def _state(self, sidecar: Sidecar) -> SessionState:
        # Check the inbox first, because a message leaves it only once its turn is recorded.
        queued = bool(input_files(sidecar)) and sidecar.owner() is not None
        status = "running" if queued else listing.describe(summarize(store.load(sidecar))).status
        # Read after the status, so that `idle` never comes with the history from before the answer.
        record = store.load(sidecar)
        messages, cwd = tuple(record.messages), Path(record.working_directory)
        answers = (one for one in reversed(messages) if one.role == MODEL and not one.tool_calls)
        reply = next((answer.content for answer in answers), "")
        report = latest_report(sidecar, record, alive=sidecar.owner() is not None)
        read_reports = self._runtime.session.record.kept(STATE_KEY).get("read", ())
        reported = not queued and report is not None and report.key in read_reports
        place = cwd, paths.git_branch(cwd)
        return SessionState(
            record.id,
            status,
            record.parent_id,
            reply,
            messages,
            *place,
            record.is_delegate,
            reported,
        )


def _stored(message: Message | Mapping[str, Any]) -> Message:
    if isinstance(message, Message):
        return message
    role = MODEL if message.get("role") == "assistant" else message.get("role")
    return Message.from_json({**message, "role": role})
