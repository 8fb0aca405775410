"""`chi.Client`: what the command line does, for Python scripts."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

from chi.client import control, delivery, listing
from chi.client.connection import Connection, connect, find_worker
from chi.client.creation import SessionOptions, create_session, fork_session
from chi.client.listing import SessionInfo
from chi.client.results import Mapped, Outcome, Sent
from chi.client.waiting import Wait, next_reply
from chi.core import events as _events
from chi.core.errors import SessionError, UsageError
from chi.sessions.sidecar import resolve

__all__ = ["Client", "EventStream", "Mapped", "Outcome", "Sent", "SessionInfo"]


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr)


class EventStream:
    """A session's events from the moment it is made. Close it, or use it in a `with`."""

    def __init__(self, connection: Connection, *, attended: bool | None = None) -> None:
        """A front end gives `attended`: whether a person is at it."""
        self._connection = connection
        self._ended = False
        try:
            connection.request("follow", attended=attended)
        except BaseException:
            connection.close()
            raise

    def _so_far(self) -> list[_events.Event]:
        """What has come already: at first, `Attached` and the running turn's replay."""
        return list(filter(None, map(_events.from_json, self._connection.received())))

    def __iter__(self) -> Iterator[_events.Event]:
        return self

    def __next__(self) -> _events.Event:
        """Blocks. The last event is `WorkerLeft`, unless the stream is closed first."""
        while not self._ended:
            frame = self._connection.read()
            if self._ended:
                break
            event = _events.from_json(frame) if frame else _events.WorkerLeft("gone")
            if isinstance(event, _events.WorkerLeft):
                self.close()
            if event:
                return event
        raise StopIteration

    def close(self) -> None:
        self._ended = True
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Client:
    """Calls block, hold no state, and are safe from any thread. An id may be a unique prefix.

    What chi refuses raises a `ChiError`. A turn that fails doesn't: see its `Outcome`.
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
        """Returns once the message is on disk, or the session command has run.

        The message joins a running turn, unless `queue`, `key`, `images` or `schema` is given.
        """
        text = delivery.checked_text(text)
        if schema is not None:
            from chi.core.json_schema import check_schema

            check_schema(schema)
        with connect(resolve(session_id)) as connection:
            sent = delivery.send(
                connection,
                text,
                images=images,
                client_id="cli:send",
                queue=queue or key is not None,
                key=key,
                schema=schema,
            )
            return delivery.wake(connection, sent)

    def wait(self, sent: Sent | str, timeout: float | None = None) -> Outcome:
        """The outcome of what was sent; given a session's id, of its next turn to end.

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
        if connection := find_worker(sidecar):
            with connection:
                choices = [str(option) for option in options]
                if delivery.answer(connection, question_id, choices, text, by_agent=True):
                    return next_reply(sidecar, connection)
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
        from chi.client.batch.run import Batch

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
        return control.cancel(resolve(session_id))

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
