"""Sends the transcript's changes as `session/update` notifications."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from itertools import count

from chi.client.mentions import split_files
from chi.client.view import items
from chi.client.view.outputs import command_text
from chi.client.view.state import SessionState
from chi.client.view.stored import image_data
from chi.core.ids import new_id
from chi.core.markdown import fenced
from chi.frontends.acp.calls import describe_call, output_content
from chi.frontends.jsonrpc import Json

_CHUNKS = {items.Answer: "agent_message_chunk", items.Thinking: "agent_thought_chunk"}
# Output updates are throttled, because each one repeats all of the command's output.
_OUTPUT_SECONDS = 0.1


class Updates:
    """Remembers the text sent for each message, because an editor can only append to it."""

    def __init__(self, state: SessionState, send: Callable[[Json], None], notices: bool) -> None:
        """`notices` says whether the editor can show notices outside the conversation."""
        self._state, self._send, self._has_notices = state, send, notices
        self._texts: dict[str, tuple[str, str, list[str]]] = {}
        self._shown: set[str] = set()
        self._output_due = 0.0
        self._takes = count(2)
        self._retaken: dict[str, str] = {}
        # The id of the agent message that the last update added to, if any.
        self._writing: str | None = None

    def show(self, item: items.ItemChange) -> None:
        match item:
            case items.Grew():
                self._grow(item)
            case items.Answer(dropped=str()):
                self._retract(item)
            case items.Answer() | items.Thinking():
                self._write(item)
            case items.Call():
                self.show_call(describe_call(item, self._state.cwd))
            case items.Prompt() if item.id not in self._shown:
                for block in self._prompt_blocks(item):
                    self._put("user_message_chunk", content=block, messageId=item.id)
            case items.Question(state="closed" | "interrupted"):
                if (asked := item.question.get("id")) in self._shown:
                    status = "completed" if item.state == "closed" else "failed"
                    self._put("tool_call_update", toolCallId=asked, status=status)
            case items.Plan():
                self._put("plan", entries=_entries(item))
            case items.Progress(parent=None):
                self._progress(item)
            case _:
                self._remark(item)
        self._shown.add(item.id)

    def _remark(self, item: items.Item) -> None:
        match item:
            case items.Notice():
                self.notice(f"{item.source}: {item.text}" if item.source else item.text, item.level)
            case items.Ending() if item.work:
                self.notice(item.work)
            case items.Card():
                actions = [f"- {at['label']}: `{at['command']}`" for at in item.actions]
                self.say("\n".join([f"**{item.title}**", "", item.body, "", *actions]).strip())
            case items.Command(running=False, failed=False) if item.text.strip():
                self.say(fenced(command_text(item)))

    def replay(self, item: items.Item) -> None:
        if isinstance(item, items.Command):
            self._put("user_message_chunk", content=_text(item.line), messageId=item.id)
        self.show(item)

    def show_call(self, call: Json) -> None:
        self._put("tool_call_update" if call["toolCallId"] in self._shown else "tool_call", **call)
        self._shown.add(call["toolCallId"])

    def skip(self, change: items.ItemChange) -> None:
        """Mark an item as shown, because the editor has it already."""
        self._shown.add(change.id)

    def say(self, markdown: str) -> None:
        """Send a message from chi itself, not from the model."""
        self._chunk("agent_message_chunk", new_id(), markdown)

    def notice(self, text: str, level: str = "info") -> None:
        if self._has_notices:
            self._send({"sessionUpdate": "notice", "severity": level, "title": text})
        else:
            self.say("> " + text.replace("\n", "\n> "))

    def _put(self, update: str, /, **fields: object) -> None:
        self._writing = None
        self._send({"sessionUpdate": update, **fields})

    def _chunk(self, kind: str, message_id: str, text: str) -> None:
        is_spoken = kind == "agent_message_chunk"
        # Not every editor starts a new paragraph for a new message.
        gap = "\n\n" if is_spoken and self._writing not in (None, message_id) else ""
        self._put(kind, content=_text(gap + text), messageId=message_id)
        self._writing = message_id if is_spoken else None

    def start_prompt(self) -> None:
        self._writing = None

    def _write(self, item: items.Answer | items.Thinking) -> None:
        """Send only the unsent part of an item, whose text may repeat what has streamed."""
        entry = _CHUNKS[type(item)], self._retaken.get(item.id, item.id), list[str]()
        kind, message_id, pieces = self._texts.setdefault(item.id, entry)
        sent, whole = "".join(pieces).lstrip(), item.text.lstrip()
        if whole.startswith(sent) and (rest := whole[len(sent) :]):
            pieces.append(rest)
            self._chunk(kind, message_id, rest)

    def _grow(self, change: items.Grew) -> None:
        now = time.monotonic()
        if change.id in self._texts:
            kind, message_id, pieces = self._texts[change.id]
            pieces.append(change.text)
            self._chunk(kind, message_id, change.text)
        elif isinstance(call := change.running, items.Call) and now > self._output_due:
            self._output_due = now + _OUTPUT_SECONDS
            self._put("tool_call_update", toolCallId=call.id, content=output_content(call))

    def _retract(self, item: items.Answer) -> None:
        self._texts.pop(item.id, None)
        self._retaken[item.id] = f"{item.id}:take{next(self._takes)}"
        why = {"retry": "the reply broke off", "thinking": "it was reasoning"}
        reason = why.get(item.dropped or "", "it was cut short")
        self.say(f"> The text above is not part of the answer: {reason}.")

    def _progress(self, item: items.Progress) -> None:
        """Show a plugin's long task, such as an RLM run, as a tool call."""
        status = {"running": "in_progress", "done": "completed"}.get(item.state, "failed")
        title = " · ".join(filter(None, (item.label, item.detail)))
        self.show_call({"toolCallId": item.id, "title": title, "kind": "think", "status": status})

    def _prompt_blocks(self, prompt: items.Prompt) -> Iterator[Json]:
        typed, files = split_files(prompt.text)
        sender = f"[{prompt.sender}] " if prompt.sender else ""
        yield _text(sender + typed + "".join(f"\n\nAttached: {file}" for file in files))
        for image in prompt.images:
            if data := image_data(self._state.session_id, image):
                yield {"type": "image", "data": data, "mimeType": image.get("mime", "image/png")}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _entries(plan: items.Plan) -> list[Json]:
    def status(at: int) -> str:
        if at == plan.done and not plan.planning:
            return "in_progress"
        return "completed" if at < plan.done else "pending"

    return [
        {"content": step, "priority": "medium", "status": status(at)}
        for at, step in enumerate(plan.steps)
    ]
