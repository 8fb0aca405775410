"""One session that is open in the editor. One thread handles its requests and events."""

from __future__ import annotations

import os
import queue
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from chi.client.creation import SessionOptions, amend_session, existing_folder
from chi.client.lines import read_line
from chi.client.reconnection import Reconnection
from chi.client.session import SessionClient
from chi.client.stream import follow_in_thread
from chi.client.view import items
from chi.client.view.answers import typed_answer
from chi.client.view.pending import PendingLine
from chi.client.view.state import SessionState
from chi.client.view.stored import all_items
from chi.client.view.transcript import Transcript
from chi.core import events
from chi.core.errors import ChiError, SessionError, UsageError, describe
from chi.core.questions import Answer, Question
from chi.frontends.acp.asking import QuestionRequest, asking, in_words
from chi.frontends.acp.content import content_of, typed_text
from chi.frontends.acp.options import EditorOptions, command_for
from chi.frontends.acp.prompts import PendingPrompt
from chi.frontends.acp.updates import Updates
from chi.frontends.jsonrpc import Json, Peer, RpcRequest, field
from chi.sessions.address import ANY_TURN
from chi.sessions.sidecar import resolve
from chi.sessions.skim import skim


class EditorSession:
    def __init__(
        self, session_id: str, peer: Peer, capabilities: Json, forget: Callable[[], object]
    ) -> None:
        """`forget` is called if the session can't be opened."""
        self.id, self._peer, self._forget = session_id, peer, forget
        self._has_forms = _offers(capabilities, "elicitation", "form")
        self._has_notices = _offers(capabilities, "session", "notices")
        self._state, self._transcript = SessionState(), Transcript()
        self._options = EditorOptions(self._state)
        self._updates = Updates(self._state, self._update, self._has_notices)
        # This is None while no worker is being followed.
        self._client: SessionClient | None = None
        self._reconnection = Reconnection()
        self._servers: Json = {}
        self._prompts: list[PendingPrompt] = []
        # Requests to set an option, by the command that does it.
        self._settings: dict[PendingLine, RpcRequest] = {}
        # The id of the request that shows the open question in the editor, if there is one.
        self._asked: int | None = None
        self._awaits_typed_answer = False
        self._work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._left = threading.Event()
        threading.Thread(target=self._serve, daemon=True).start()

    def open(self, request: RpcRequest, servers: Json, notices: list[str]) -> None:
        self._work.put(request.guarded()(partial(self._open, request, servers, notices)))

    def handle(self, request: RpcRequest) -> None:
        self._work.put(request.guarded()(partial(self._handle, request)))

    def leave(self) -> threading.Event:
        """Detach, leaving any turn and question open. Returns an event that is set when done."""
        self._work.put(self._detach)
        self._work.put(None)
        return self._left

    def _handle(self, request: RpcRequest) -> None:
        match request.method:
            case "session/prompt":
                self._prompt(request)
            case "session/set_mode" | "session/set_config_option":
                line, pending = command_for(request), PendingLine()
                self._attached().start_command(line, id=pending.id, queue=True)
                self._settings[pending] = request
            case "session/cancel" | "session/close":
                self._cancel()
                if request.method == "session/close":
                    self._detach()
                request.reply({})
            case "$/cancel_request":
                if any(one.request.id == request.params.get("requestId") for one in self._prompts):
                    self._cancel()

    def _serve(self) -> None:
        while work := self._work.get():
            try:
                work()
            except Exception as error:  # Fail the requests, or they could wait forever.
                print(f"chi acp: {describe(error)}", file=sys.stderr)
                while self._prompts:
                    self._prompts.pop().request.fail(error)
                while self._settings:
                    self._settings.popitem()[1].fail(error)
        self._left.set()

    def _update(self, update: Json) -> None:
        self._peer.notify("session/update", {"sessionId": self.id, "update": update})

    def _open(self, request: RpcRequest, servers: Json, notices: list[str]) -> None:
        self._servers = servers
        try:
            self._detach(for_good=False)
            if request.method != "session/new":
                notices = [*notices, *self._move_to(field(request.params, "cwd", str, ""))]
            self._updates = Updates(self._state, self._update, self._has_notices)
            self._transcript = Transcript()
            first, rest = self._attach()
            if request.method == "session/load":
                for item in all_items(skim(resolve(self.id)), first.history_end):
                    if not isinstance(item, items.Plan):
                        self._updates.replay(item)
        except Exception:
            self._forget()
            self.leave()
            raise
        is_new = request.method == "session/new"
        request.reply(({"sessionId": self.id} if is_new else {}) | self._options.initial())
        # Zed drops commands that arrive before the reply, so they are sent only now.
        self._follow(first, rest)
        for notice in notices:
            self._updates.notice(notice)

    def _move_to(self, cwd: str) -> list[str]:
        """Move the session to the editor's folder, and return notices for the user."""
        if not cwd:
            return []
        if not os.path.isabs(cwd):
            raise UsageError("`cwd` must be an absolute path")
        sidecar, folder = resolve(self.id), existing_folder(cwd)
        before = skim(sidecar).working_directory
        if Path(before) == folder:
            return []
        notices = [f"This session worked in {before}, and now works in {folder}."]
        amend_session(sidecar, SessionOptions(dir=folder), notices.append)
        return notices

    def _attach(self, *, resumes: bool = False) -> tuple[events.Attached, Iterator[events.Event]]:
        client = SessionClient(resolve(self.id), f"acp:{os.getpid()}", attended=True)
        first = next(stream := client.follow(resumes=resumes))
        if not isinstance(first, events.Attached):
            raise SessionError("the session's worker left as it started; try again")
        self._client = client
        self._reconnection.attached()
        self._state.follow(first)
        for event in stream.missed:
            self._receive(event)
        if self._servers:
            client.override_settings("mcp", self._servers)
        return first, stream

    def _follow(self, first: events.Attached, rest: Iterator[events.Event]) -> None:
        client = self._client

        def deliver(event: events.Event) -> None:
            if client is self._client:
                self._receive(event)

        self._receive(first)
        follow_in_thread(rest, lambda event: self._work.put(partial(deliver, event)))

    def _attached(self) -> SessionClient:
        """Return the client, and start a new worker if the last one has exited."""
        if self._client is None:
            self._follow(*self._attach(resumes=bool(self._prompts or self._settings)))
        assert self._client
        return self._client

    def _detach(self, *, for_good: bool = True) -> None:
        self._withdraw_question()
        while self._prompts:
            self._prompts.pop().stop("cancelled")
        client, self._client = self._client, None
        if client and for_good:
            client.detach()
        elif client:
            client.stop_following()

    def _prompt(self, request: RpcRequest) -> None:
        blocks, client = field(request.params, "prompt", list), self._attached()
        typed, question = typed_text(blocks), self._state.question
        self._updates.start_prompt()
        if (
            question
            and self._awaits_typed_answer
            and not self._state.has_command(read_line(typed).name)
        ):
            answer = typed_answer(question, typed)
            client.answer(question.id, answer.selected, answer.text)
            self._prompts.append(PendingPrompt(request, ANY_TURN))
            return
        pending = PendingPrompt(request)
        with TemporaryDirectory() as scratch:
            line, attached, images = content_of(blocks, self._state.cwd, Path(scratch))
            sent = client.submit(line, attached=attached, images=images, id=pending.id)
        for warning in sent.warnings:
            self._updates.notice(warning, "warning")
        self._prompts.append(pending)

    def _cancel(self) -> None:
        if self._client is None:
            return
        for prompt in self._prompts:
            prompt.canceled = True
        with suppress(ChiError):  # A dead worker's last event ends each prompt.
            _, withdrawn = self._client.cancel(wait=False)
            for message in withdrawn:
                self._updates.notice(f"Not sent:\n{message.typed or message.prompt}")

    def _receive(self, event: events.Event) -> None:
        self._state.follow(event)
        for change in self._transcript.apply(event):
            if self._is_known_to_editor(event, change):
                self._updates.skip(change)
            else:
                self._updates.show(change)
        self._react(event)
        if isinstance(event, events.WorkerLeft):
            self._on_worker_exit(event)
        else:
            self._respond(event)

    def _react(self, event: events.Event) -> None:
        if isinstance(event, events.Attached):
            self._update(self._options.commands())
        match event:
            case events.Attached() | events.StatusChanged():
                for update in self._options.updates():
                    self._update(update)
            case events.GenerationFinished():
                for prompt in self._prompts:
                    prompt.count(event)
            case events.QuestionAsked() if self._state.question:
                self._ask(self._state.question)
            case events.QuestionClosed():
                self._withdraw_question()
            case events.TurnEnded(status="limit"):
                self._updates.notice("The turn has reached its step limit; /continue goes on.")
            case events.TurnEnded(error_kind="refused"):  # A stop reason carries no text.
                self._updates.notice(event.reason, "warning")
            case events.TurnEnded(status="failed") if not self._prompts:
                self._updates.notice(f"The turn failed: {event.reason}", "error")
            case events.CommandFinished(draft=str(draft)):
                self._updates.notice(f"The message that was taken back:\n{draft}")

    def _on_worker_exit(self, left: events.WorkerLeft) -> None:
        self._client = None
        self._withdraw_question()
        is_replaced = self._reconnection.is_due(left)
        self._respond(left, self._state.queued if is_replaced and left.reason != "behind" else ())
        if is_replaced:
            self._attached()

    def _is_known_to_editor(self, event: events.Event, change: items.ItemChange) -> bool:
        """Whether an item only repeats the editor's own prompt, or its choice of an option."""
        match event, change:
            case events.TurnStarted() | events.InputMerged(), items.Prompt(input_id=input_id):
                return any(one.awaited == input_id for one in self._prompts)
            case events.CommandFinished(command_id=command_id), _:
                return any(one.id == command_id for one in self._settings)
        return False

    def _respond(self, event: events.Event, queued: Collection[str] = ()) -> None:
        """Respond to the requests that an event ends."""
        for prompt in list(self._prompts):
            if ending := prompt.follow(event, queued):
                self._prompts.remove(prompt)
                prompt.respond(ending)
        for setting in list(self._settings):
            if ending := setting.follow(event, queued):
                self._confirm_setting(self._settings.pop(setting), ending)

    def _confirm_setting(self, request: RpcRequest, ending: events.Event) -> None:
        match ending:
            case events.InputWithdrawn():
                request.fail(SessionError("the change was taken back"))
            case events.WorkerLeft() | events.Attached():
                why = "the session's worker left; the change may still take effect"
                request.fail(SessionError(why))
            case events.CommandFinished(failed=True):
                request.fail(UsageError(ending.text))
            case events.CommandFinished():
                request.reply({} if request.method == "session/set_mode" else self._options.all())
                for caveat in ending.text.splitlines()[1:]:
                    self._updates.notice(caveat, "warning")

    def _ask(self, question: Question) -> None:
        if question.kind == "continue":  # The stop reason has reported it.
            return
        call_id = self._transcript.next_call_id
        if form := asking(question, call_id, self._state.cwd, forms=self._has_forms):
            if "toolCall" in form.params:
                self._updates.show_call(form.params["toolCall"])
            answered = partial(self._answered, question, form)
            self._asked = self._peer.ask(
                form.method,
                {"sessionId": self.id, **form.params},
                lambda result: self._work.put(partial(answered, result)),
            )
            return
        self._updates.say(in_words(question))
        self._awaits_typed_answer = True
        while self._prompts:
            self._prompts.pop().stop("end_turn")

    def _answered(self, question: Question, form: QuestionRequest, result: Json | None) -> None:
        answer = Answer() if result is None else form.read(result)
        if self._client is None or self._state.question != question:
            return
        if answer is None:
            self._cancel()
            return
        try:
            self._client.answer(question.id, answer.selected, answer.text)
        except ChiError as error:
            self._updates.notice(str(error), "error")
            self._client.answer(question.id)

    def _withdraw_question(self) -> None:
        if self._asked is not None and self._peer.forget(self._asked):
            self._peer.notify("$/cancel_request", {"requestId": self._asked})
        self._asked, self._awaits_typed_answer = None, False


def _offers(capabilities: Json, group: str, name: str) -> bool:
    members = capabilities.get(group)
    return isinstance(members, dict) and members.get(name) is not None
