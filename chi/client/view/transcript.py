"""Builds a session's list of items from its record and events, without any display code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from chi.client.view.ids import TurnIds, prompt_sender, question_id
from chi.client.view.items import (
    Answer,
    Call,
    Card,
    Command,
    Ending,
    Grew,
    Item,
    ItemChange,
    Json,
    Notice,
    Plan,
    Progress,
    Prompt,
    Question,
    Thinking,
)
from chi.core import events, plan
from chi.core.work import Work

_Streamed = Thinking | Answer
# A running command's output is trimmed to this length whenever it reaches twice that.
_LIVE_CHARS = 200_000


class Transcript:
    """Turns events into item changes, which a front end can apply to its own copy of `items`.

    Attaching to another session clears the transcript. On attaching to the same session again, the
    replay of the running turn updates the existing items.
    """

    def __init__(self, session_id: str = "", stored: Iterable[Item] = ()) -> None:
        self._start(session_id, stored)

    def _start(self, session_id: str, stored: Iterable[Item] = ()) -> None:
        self.session_id = session_id
        self._items = {item.id: item for item in stored}
        self._ids = TurnIds()
        # The latest turn's id and the counters at its start, which a replay begins from.
        self._turn_start = "", TurnIds()
        # Streaming text is kept in pieces, because joining it at each token would be quadratic.
        self._streams: dict[type, tuple[_Streamed, list[str]]] = {}
        # These map the model's call ids, and the user's command lines, to item ids.
        self._running_calls: dict[str, list[str]] = {}
        self._running_commands: dict[str, str] = {}
        self._step_has_text, self._step_calls = False, 0
        self._serial = self._workers = 0

    @property
    def items(self) -> list[Item]:
        streaming = {
            item.id: replace(item, text="".join(pieces)) for item, pieces in self._streams.values()
        }
        return list((self._items | streaming).values())

    @property
    def next_call_id(self) -> str:
        """The id that the next call will get, such as one that is waiting for approval."""
        return self._ids.in_step(f"call{self._step_calls + 1}")

    def apply(self, event: events.Event) -> list[ItemChange]:
        return list(self._changes(event))

    def _changes(self, event: events.Event) -> Iterator[ItemChange]:
        match event:
            case events.TextDelta(text=text):
                yield from self._close(Thinking)
                yield from self._grow(Answer, text)
            case events.ThinkingDelta(text=text):
                yield from self._grow(Thinking, text)
            case events.TextDiscarded(reason=reason):
                yield from self._drop_answer(reason)
            case events.GenerationStarted():
                yield from self._next_step()
            case events.GenerationFinished(step=int(), text=text):
                yield from self._finish_reply(text)
            case events.ToolStarted():
                yield from self._close_streams()
                call = self._new_call(event.name, event.arguments, event.label)
                self._running_calls.setdefault(event.call_id, []).append(call.id)
                yield self._put(call)
            case events.OutputDelta():
                yield from self._add_output(event)
            case events.ToolFinished():
                yield from self._close_streams()
                yield self._put(self._finished_call(event))
            case events.TurnStarted():
                yield from self._start_turn(event)
            case events.TurnEnded():
                yield from self._end_turn(event)
            case _:
                yield from self._changes_beside_turn(event)

    def _changes_beside_turn(self, event: events.Event) -> Iterator[ItemChange]:
        match event:
            case events.WorkerLeft():
                yield from self._interrupt()
            case events.Attached(session_id=session_id):
                if session_id != self.session_id:
                    self._start(session_id)
                yield from self._interrupt()
                yield from self._follow_plan(event.status.get("plan"))
            case events.StatusChanged(values={"plan": value}):
                yield from self._follow_plan(value)
            case _ if item := self._other_item(event):
                yield self._put(item)

    def _other_item(self, event: events.Event) -> Item | None:
        """Return the item for an event that is not part of a model's step."""
        match event:
            case events.InputMerged(text=text, source=source):
                sender, images = prompt_sender(source), tuple(event.images)
                return Prompt(self._ids.next_prompt(), text, sender, True, images, event.input_id)
            case events.QuestionAsked(question=asked):
                item = Question(question_id(asked.get("id", "")), asked)
                return None if self._items.get(item.id) == item else item
            case events.QuestionClosed(selected=selected, text=text):
                known = self._items.get(question_id(event.question_id))
                if isinstance(known, Question):
                    return replace(known, state="closed", selected=tuple(selected), text=text)
            case events.Notice():
                return Notice(
                    self._temporary_id(), event.text, event.level, event.source, event.kind
                )
            case events.Waiting(reason="retrying", detail=detail) if detail:
                return Notice(self._temporary_id(), f"retrying: {detail}")
            case events.Card(title=title, body=body, level=level, source=source):
                card_id = f"card:{source or ''}:{event.id}"
                return Card(card_id, title, body, tuple(event.actions), level, source)
            case events.Progress(label=label, state=state, detail=detail):
                prefix = f"progress{self._workers}:"  # Each worker numbers its nodes from one.
                parent = event.parent and prefix + event.parent
                return Progress(prefix + event.id, parent, label, state, detail)
            case events.CommandFinished():
                begun = self._running_commands.pop(event.line[1:].strip(), None)
                return Command(begun or self._temporary_id(), event.line, event.text, event.failed)
        return None

    def _follow_plan(self, value: object) -> Iterator[ItemChange]:
        item = Plan("plan", *plan.Plan.from_json(value))
        if item != self._items.get(item.id, Plan(item.id)):
            yield self._put(item)

    def _add_output(self, event: events.OutputDelta) -> Iterator[ItemChange]:
        if event.line and event.line not in self._running_commands:
            self._running_commands[event.line] = begun = self._temporary_id()
            yield self._put(Command(begun, f"!{event.line}", "", running=True))
        calls = self._running_calls.get(event.call_id or "") or [""]
        item = self._items.get(self._running_commands.get(event.line or "", calls[0]))
        if not isinstance(item, Call | Command):
            return
        text = item.text + event.text
        if len(text) > 2 * _LIVE_CHARS:
            yield self._put(replace(item, text=text[-_LIVE_CHARS:]))
        else:
            self._items[item.id] = item = replace(item, text=text)
            yield Grew(item.id, event.text, item)

    def _temporary_id(self) -> str:
        """Return an id for an item that is never stored."""
        self._serial += 1
        return f"live{self._serial}"

    def _put(self, item: Item) -> ItemChange:
        self._items[item.id] = item
        return item

    def _start_turn(self, event: events.TurnStarted) -> Iterator[ItemChange]:
        yield from self._next_step()
        has_prompt = bool(event.prompt or event.images)
        if event.turn_id != self._turn_start[0]:
            # A turn that continues past the step limit is stored as more of the one before.
            continues = not has_prompt and self._ids != TurnIds()
            self._turn_start = event.turn_id, self._ids if continues else TurnIds(event.turn_id)
        self._ids = replace(self._turn_start[1])
        if has_prompt:
            sender, images = prompt_sender(event.origin), tuple(event.images)
            prompt_id = self._ids.next_prompt()
            yield self._put(Prompt(prompt_id, event.prompt, sender, False, images, event.input_id))

    def _grow(self, kind: type[_Streamed], text: str) -> Iterator[ItemChange]:
        if kind in self._streams:
            item, pieces = self._streams[kind]
            pieces.append(text)
            yield Grew(item.id, text)
        elif text.strip():
            item = kind(self._ids.in_step(kind.__name__.lower()), text, streaming=True)
            self._streams[kind] = item, [text]
            yield self._put(item)

    def _close(self, kind: type[_Streamed], final_text: str = "") -> Iterator[ItemChange]:
        if kind in self._streams:
            item, pieces = self._streams.pop(kind)
            self._step_has_text |= kind is Answer
            text = final_text.strip() or "".join(pieces).strip()
            yield self._put(replace(item, text=text, streaming=False))

    def _close_streams(self) -> Iterator[ItemChange]:
        """Close the streaming items, because the model has stopped writing."""
        yield from self._close(Answer)
        yield from self._close(Thinking)

    def _drop_answer(self, reason: str) -> Iterator[ItemChange]:
        answer_id = self._ids.in_step("answer")
        if self._streams.pop(Answer, None) or self._step_has_text:
            self._step_has_text = False
            del self._items[answer_id]
            yield Answer(answer_id, "", dropped=reason)

    def _finish_reply(self, text: str) -> Iterator[ItemChange]:
        """Finish the answer with the `text` that will be stored, which may not have been
        streamed.
        """
        if Answer in self._streams:
            yield from self._close(Answer, text)
        yield from self._close(Thinking)
        if text.strip() and not self._step_has_text:
            self._step_has_text = True
            yield self._put(Answer(self._ids.in_step("answer"), text.strip()))

    def _next_step(self) -> Iterator[ItemChange]:
        yield from self._close_streams()
        if self._step_has_text or self._step_calls > 0:
            self._ids.step += 1
        self._step_has_text, self._step_calls = False, 0

    def _new_call(self, name: str, arguments: Json | str | None, label: str) -> Call:
        call_id = self.next_call_id
        self._step_calls += 1
        return Call.begun(call_id, self._ids.step, name, arguments, label)

    def _finished_call(self, event: events.ToolFinished) -> Call:
        # A model may give two calls one id.
        started = self._running_calls.get(event.call_id)
        call = self._items[started.pop(0)] if started else self._new_call(event.name, None, "")
        assert isinstance(call, Call)
        return replace(
            call,
            status=event.status,
            exit_code=event.exit_code,
            seconds=event.seconds,
            output=event.output,
            cut=event.cut,
            diff=event.diff,
            images=tuple(event.images),
            lines=event.lines,
            saved=tuple(event.saved),
            text=call.text if event.status == "stopped" else "",
        )

    def _stop_calls(self) -> Iterator[ItemChange]:
        self._running_calls = {}
        for item in list(self._items.values()):
            if isinstance(item, Call) and item.status == "running":
                yield self._put(replace(item, status="stopped"))

    def _end_turn(self, event: events.TurnEnded) -> Iterator[ItemChange]:
        yield from self._close_streams()
        yield from self._stop_calls()
        if event.status == "answered":
            if self._step_calls:  # A tool gave the answer.
                yield from self._next_step()
            yield from self._finish_reply(event.text)
            answer = self._items.get(self._ids.in_step("answer"))
            if event.display and isinstance(answer, Answer):
                yield self._put(replace(answer, display=event.display))
        yield from self._next_step()
        work = Work.from_json(event.work)
        yield self._put(
            Ending(
                self._ids.in_step("ending"),
                event.status,
                event.seconds,
                event.reason,
                event.error_kind,
                event.cancel_reason,
                event.stopped_by,
                event.kept_steps,
                rolled_back=bool(event.returned),
                work=work.line(),
                changed=work.changed,
                check=work.check,
            )
        )

    def _interrupt(self) -> Iterator[ItemChange]:
        """Mark everything that is running as interrupted, because its worker has gone."""
        self._workers += 1
        yield from self._next_step()
        yield from self._stop_calls()
        self._running_commands = {}
        for item in list(self._items.values()):
            match item:
                case Command(running=True):
                    yield self._put(replace(item, running=False))
                case Question(state="open") | Progress(state="running"):
                    yield self._put(replace(item, state="interrupted"))
