"""The worker's socket: a greeting, then a reply to each request. See docs/architecture.md."""

from __future__ import annotations

import asyncio
import json
import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from chi.core.errors import ChiError, SessionBusyError, SessionError, UsageError, describe
from chi.core.events import Attached, QuestionAsked
from chi.core.files import storing
from chi.core.messages import MODEL, USER
from chi.core.questions import Answer
from chi.core.version import VERSION
from chi.engine.agent import Agent
from chi.engine.hooks import PersonArrived, SettingsOverridden
from chi.sessions import outcomes
from chi.sessions.address import ANY_TURN, socket_address
from chi.sessions.inbox import MAX_MESSAGE_BYTES, Input
from chi.sessions.turns import old_receipt, running_inputs
from chi.worker.clients import Clients, ConnectedClient
from chi.worker.lifetime import Lifetime
from chi.worker.questions import Questions
from chi.worker.scheduler import Scheduler

Json = Mapping[str, Any]

_RECENT_EXCHANGES = 3


class SocketServer:
    """The method `_op_NAME` handles the request NAME, and returns the fields of its reply."""

    def __init__(
        self,
        agent: Agent,
        scheduler: Scheduler,
        clients: Clients,
        questions: Questions,
        lifetime: Lifetime,
    ) -> None:
        self._notify = agent.notify
        self._runtime, self._session = agent.runtime, agent.runtime.session
        self._commands = agent.commands
        self._scheduler, self._clients = scheduler, clients
        self._questions, self._lifetime = questions, lifetime
        self._server: asyncio.Server | None = None

    async def open(self) -> None:
        sidecar = self._session.sidecar
        with storing(sidecar.socket, "create"), socket_address(sidecar) as address:
            sidecar.socket.unlink(missing_ok=True)
            listening = socket.socket(socket.AF_UNIX)
            listening.bind(address)
            os.chmod(address, 0o600)
        self._server = await asyncio.start_unix_server(
            self._serve, sock=listening, limit=7 * MAX_MESSAGE_BYTES, backlog=1024
        )

    def close(self) -> None:
        if self._server:
            self._server.close()
            with suppress(OSError):
                self._session.sidecar.socket.unlink()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = ConnectedClient(writer)
        try:
            if self._lifetime.leaving:
                return
            self._clients.peers.add(peer)
            self._lifetime.client_connected()
            peer.send(self._greeting())
            while line := await reader.readline():
                request = json.loads(line)
                # Each request gets its own task, so that a slow command doesn't hold up a cancel
                # behind it.
                self._runtime.jobs.background(self._handle(peer, request))
        except (OSError, ValueError, asyncio.CancelledError):
            pass
        finally:
            self._clients.peers.discard(peer)
            writer.close()
            self._lifetime.review()

    def _greeting(self) -> Json:
        question = self._questions.open
        return {
            "type": "hello",
            "version": VERSION,
            "pid": os.getpid(),
            "detached": self._lifetime.detached,
            "running": self._runtime.turns.id is not None,
            "running_input": next(iter(running_inputs(self._session.record)), None),
            "question": question and outcomes.of_question(self._session.id, question),
            "last_ended_at": self._session.record.ended.ended_at,
        }

    async def _handle(self, peer: ConnectedClient, request: Json) -> None:
        try:
            if (operation := getattr(self, f"_op_{request['op']}", None)) is None:
                raise UsageError(f"this worker knows no '{request['op']}'; restart it")
            reply = await operation(peer, request) or {}
        except Exception as error:
            known = isinstance(error, ChiError)
            reply = {"error": describe(error), "kind": type(error).__name__ if known else ""}
        peer.send({"type": "reply", **reply})

    async def _op_follow(self, peer: ConnectedClient, request: Json) -> Json:
        from chi.client.templates import own_templates

        commands = [one.listed() for one in self._commands.values() if one.name.startswith("/")]
        commands += [
            {"name": one.name, "usage": "", "description": one.description()}
            for one in own_templates(self._runtime.cwd, self._commands).values()
        ]
        running, cwd = self._runtime.turns.id is not None, str(self._runtime.cwd)
        record, status = self._session.record, self._runtime.bus.status
        end = record.open_turn["start"] if record.open_turn else len(record.messages)
        recent, unfinished = self._recent(end), self._unfinished()
        first = Attached(record.id, cwd, running, status, commands, recent, end, unfinished)
        peer.send(first.to_json())
        self._clients.pass_on_warnings(peer)
        self._clients.catch_up(peer)
        if question := self._questions.open:
            peer.send(QuestionAsked(question.to_json()).to_json())
        peer.follows, peer.attended = True, request.get("attended")
        self._scheduler.advance()
        if peer.attended:
            self._runtime.jobs.background(self._notify(PersonArrived()))
        return {"missed": [one.to_json() for one in self._clients.past if request.get("resumes")]}

    def _unfinished(self) -> list[str]:
        waiting = (one.id for one in self._scheduler.mailbox.inputs())
        turn = [ANY_TURN, *running_inputs(self._session.record)] if self._runtime.turns.id else []
        return list(dict.fromkeys([*turn, *self._scheduler.commands.endings, *waiting]))

    def _recent(self, end: int) -> list[dict[str, str]]:
        record = self._session.record
        recent: list[dict[str, str]] = []
        exchanges = 0
        for index in reversed(range(end)):
            message = record.messages[index]
            is_last_word = message.role == MODEL and (not recent or recent[-1]["role"] == USER)
            is_prompt = message.starts_turn and message.role == USER
            if is_prompt or (is_last_word and message.content.strip()):
                recent.append({"role": message.role, "text": message.content})
            exchanges += message.starts_turn
            if exchanges == _RECENT_EXCHANGES:
                break
        return recent[::-1]

    async def _op_wake(self, peer: ConnectedClient, request: Json) -> None:
        self._scheduler.advance()
        if not request.get("quietly"):
            self._clients.pass_on_warnings(peer)

    async def _op_wait(self, peer: ConnectedClient, request: Json) -> None:
        """Wait for the turn that takes `input` or, without one, for any that ends after `since`."""
        record, input_id = self._session.record, request.get("input")
        peer.waits, peer.input_id = True, input_id
        await self._op_wake(peer, request)
        if input_id is None:
            ended = record.ended.ended_at != request.get("since")
            receipt, asks_me = record.last_receipt if ended else None, True
        else:
            receipt = self._receipt(input_id)
            at_limit = receipt == record.last_receipt and "limit" in (receipt or ())
            asks_me = at_limit or input_id in running_inputs(record)
        question = self._questions.open
        if question and asks_me and question.id != request.get("known_question"):
            peer.tell(outcomes.of_question(record.id, question))
        elif receipt:
            peer.tell(outcomes.of_receipt(self._session.sidecar, receipt))

    def _receipt(self, input_id: str) -> Json | None:
        """Return a message's receipt, or None while it still waits or runs."""
        session = self._session
        receipt: Json | None = session.record.receipts.get(input_id)
        if receipt or self._is_pending(input_id):
            return receipt
        if receipt := old_receipt(session.sidecar, input_id):
            return receipt
        raise SessionError(f"session {session.sidecar.short_id} has no message {input_id}")

    def _is_pending(self, input_id: str) -> bool:
        queued = (one.id for one in self._scheduler.mailbox.inputs() if not one.command_by)
        return input_id in (*running_inputs(self._session.record), *queued)

    async def _op_command(self, peer: ConnectedClient, request: Json) -> Json:
        line = request["line"]
        found = self._scheduler.commands.find(line)
        if found is None:
            return {"known": False}
        record, key, quiet = self._session.record, request.get("key"), bool(request.get("quiet"))
        # Otherwise the session's row in a listing would be blank.
        if not (quiet or record.first_preview or record.kept("title")):
            self._session.keep("title", {"command": self._session.mask(line)[:80]})
        # A person who queues a command wants it later. A program only wants it not to be refused.
        typist = request.get("typist")
        queue = bool(request.get("queue") and (typist or not found[0].anytime))
        sender = "program" if request.get("by_agent", True) else "person"
        sent = Input(line, typist, queue=queue, key=key, id=request.get("id"), command_by=sender)
        commands, since = self._scheduler.commands, record.ended.ended_at
        if not self._is_pending(sent.id):  # A message may have the same key.
            commands.start(sent, quiet=quiet)
        if request.get("detach") or sent.id not in commands.endings:
            return {"known": True, "follows": sent.id, "since": since}
        ending = await asyncio.shield(commands.endings[sent.id])
        self._clients.pass_on_warnings(peer)
        if ending.failed:
            raise SessionError(ending.text)
        text = self._session.mask(ending.text)
        return {"known": True, "text": text, "follows": ending.follows, "since": since}

    async def _op_expand(self, peer: ConnectedClient, request: Json) -> Json:
        from chi.client.templates import expand, own_templates

        templates = own_templates(self._runtime.cwd, self._commands)
        names = [name for name in (*self._commands, *templates) if name.startswith("/")]
        found = self._scheduler.commands.find(request["line"])
        is_task = found is not None and found[0].is_task(found[1])
        return {"text": expand(request["line"], templates), "names": names, "is_task": is_task}

    async def _op_answer(self, peer: ConnectedClient, request: Json) -> Json:
        await self._scheduler.slot.settle()
        question = self._questions.open
        if question is None or question.id != request["question"]:
            return {"answered": False}
        self._scheduler.reload_config()
        answer = Answer(tuple(request["selected"]), request["text"], request["by_agent"])
        self._questions.answer(answer)
        return {"answered": True}

    async def _op_cancel(self, peer: ConnectedClient, request: Json) -> Json:
        """Cancel the turn, first taking back this client's messages, which would run next."""
        sender = request.get("client_id")
        withdrawn = self._scheduler.withdraw(lambda one: one.client_id == sender) if sender else []
        canceled = self._scheduler.slot.cancel_all(request["reason"])
        if canceled and request.get("wait"):
            await self._scheduler.slot.finish(timeout=5)
        return {"canceled": canceled, "withdrawn": withdrawn}

    async def _op_withdraw(self, peer: ConnectedClient, request: Json) -> Json:
        return {"withdrawn": self._scheduler.withdraw(lambda one: one.id == request["input"])}

    async def _op_override_settings(self, peer: ConnectedClient, request: Json) -> None:
        await self._notify(SettingsOverridden(request["bundle"], request["settings"]))

    async def _op_leave(self, peer: ConnectedClient, request: Json) -> None:
        """Exit.

        With the reason `stopped` that is unconditional; otherwise only if nothing is lost.
        """
        reason = request["reason"]
        if reason != "stopped":
            await self._scheduler.slot.settle()
            why = self._lifetime.unfinished()
            watchers = sum(one.follows or one.waits for one in self._clients.peers)
            if reason == "exit" and watchers > 1:
                why = why or "another client is attached"
            if request.get("only_if_empty") and self._session.record.first_preview:
                why = why or "the session is not empty"
            if why:
                raise SessionBusyError(why)
        self._lifetime.leave(reason)

    async def _op_retire(self, peer: ConnectedClient, request: Json) -> None:
        self._clients.peers.discard(peer)
        if self._lifetime.idle:
            self._lifetime.leave("idle")
