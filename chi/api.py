"""`chi.Client`: what the command line does, for Python scripts."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from chi.client import control, listing
from chi.client.connection import connect, find_worker
from chi.client.creation import SessionOptions, create_session, fork_session
from chi.client.listing import SessionInfo
from chi.client.results import Mapped, Outcome, Sent
from chi.client.session import SessionClient
from chi.client.stream import EventStream
from chi.client.waiting import Wait, next_reply
from chi.core.errors import NoWorkerError, SessionError, UsageError
from chi.sessions.inbox import checked_text
from chi.sessions.sidecar import resolve

__all__ = ["Client", "EventStream", "Mapped", "Outcome", "Sent", "SessionInfo"]


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr)


class Client:
    """Drives sessions from Python.

    Its methods block, hold no state, and are safe to call from any thread. A session id may be a
    unique prefix. A request that chi refuses raises a `ChiError`. A turn that fails raises nothing:
    its `Outcome` says what went wrong.
    """

    def new(
        self,
        *,
        dir: str | os.PathLike[str] | None = None,
        model: str | None = None,
        thinking: str | None = None,
        memories: Sequence[str] = (),
        mutes: Sequence[str] = (),
        llm_context: str | None = None,
        llm_context_apply: str | None = None,
        llm_context_budget: str | None = None,
        read_only: bool = False,
        system: str | None = None,
        append_system: str | None = None,
        tools: Sequence[str] | None = None,
        approve: str | None = None,
        scaffold: str | None = None,
        sandbox: bool | None = None,
        check: str | None = None,
        attempts: int | None = None,
        escalate: str | None = None,
        worktree: str | None = None,
    ) -> str:
        """Make a session, with `chi send --new`'s options, and return its id."""
        options = SessionOptions(
            dir,
            model,
            thinking,
            memories,
            mutes,
            llm_context,
            llm_context_apply,
            llm_context_budget,
            read_only,
            system=system,
            append_system=append_system,
            tools=tools,
            approve=approve,
            scaffold=scaffold,
            sandbox=sandbox,
            check=check,
            attempts=attempts,
            escalate=escalate,
            worktree=worktree,
        )
        return create_session(options, _to_stderr).id

    def send(
        self,
        session_id: str,
        text: str,
        *,
        queue: bool = False,
        key: str | None = None,
        images: Sequence[str | os.PathLike[str]] = (),
        schema: Mapping[str, Any] | None = None,
    ) -> Sent:
        """Send a message, and return once it is on disk or the session command has run.

        The message joins a running turn, unless `queue`, `key`, `images` or `schema` is given.
        """
        text = checked_text(text)
        if schema is not None:
            from chi.core.json_schema import check_schema

            check_schema(schema)
        queue, files = queue or key is not None or bool(images), [Path(one) for one in images]
        session = SessionClient(resolve(session_id), "cli:send")
        if not files and (ran := session.run_command(text, queue=queue, key=key)):
            return ran
        return session.send(session.expanded(text), files, queue=queue, key=key, schema=schema)

    def wait(self, sent: Sent | str, timeout: float | None = None) -> Outcome:
        """Wait for the outcome of what was sent or, given a session id, of its next turn.

        After `timeout` seconds the status is `running`, and the turn goes on.
        """
        started, connection = time.monotonic(), None
        if isinstance(sent, str):
            sidecar = resolve(sent)
            connection = find_worker(sidecar)
            sent = next_reply(sidecar, connection)
        return Wait(sent).run(connection, timeout, started)

    def answer(
        self, session_id: str, question_id: str, *options: str | int, text: str = ""
    ) -> Sent:
        """Answer with labels or 1-based numbers, or text; with neither, dismiss the question."""
        sidecar = resolve(session_id)
        with suppress(NoWorkerError):
            if sent := SessionClient(sidecar).answer(question_id, list(map(str, options)), text):
                return sent
        raise SessionError(f"no question {question_id} waits in {sidecar.short_id}")

    def map(
        self,
        prompt: str,
        items: Iterable[Any],
        *,
        schema: Mapping[str, Any] | None = None,
        output: str | os.PathLike[str] | None = None,
        progress: Callable[[Mapped], object] | None = None,
        dir: str | os.PathLike[str] | None = None,
        model: str | None = None,
        thinking: str | None = None,
        system: str | None = None,
        append_system: str | None = None,
        tools: Sequence[str] | None = None,
        read_only: bool = False,
        approve: str | None = None,
        sandbox: bool | None = None,
    ) -> Generator[Mapped, None, None]:
        """Ask `prompt` of each item: a `Path` for a file, a text, or any JSON value.

        The work is done as the results are read, which come in the items' order; `progress` gets
        each as it arrives. With `output`, what that file has already answered is not asked again.
        """
        from chi.services.batch.run import Batch

        options = SessionOptions(
            dir,
            model,
            thinking,
            read_only=read_only,
            system=system,
            append_system=append_system,
            tools=tools,
            approve=approve,
            sandbox=sandbox,
        )
        return Batch(prompt, options, schema, _to_stderr).run(items, output, progress)

    def events(self, session_id: str) -> EventStream:
        """Follow a session, waking its worker. A running turn is replayed from its start."""
        return EventStream(connect(resolve(session_id)))

    def cancel(self, session_id: str) -> bool:
        """Cancel the running turn; False if there was none."""
        return SessionClient(resolve(session_id)).cancel()[0]

    def stop(self, session_id: str) -> None:
        """End the session's worker. The next message starts another."""
        control.stop(resolve(session_id))

    def fork(self, session_id: str, *, turn: int | None = None) -> str:
        """Copy a session, or its first `turn` turns, and return the copy's id."""
        if turn is not None and turn < 0:
            raise UsageError("turn counts the turns to keep, so it can't be negative")
        return fork_session(resolve(session_id), turn=turn).id

    def list(
        self, *, all_projects: bool = False, archived: bool = False, limit: int | None = None
    ) -> list[SessionInfo]:
        """The current project's sessions, newest first. Outside a repository, all of them."""
        if limit is not None and limit < 0:
            raise UsageError("limit can't be negative")
        project = None if all_projects else listing.current_project()
        return listing.select(listing.Query(project, archived=archived, limit=limit))[0]
