"""What is sent: a transcript as chat messages that the strictest chat template accepts.

Users and the assistant alternate, every call has its result right after it, and what was sent
once is the same object the next time, so neither chi nor the server works on it again.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from chi.context import edits, wording
from chi.context.entries import Entry, Output, Step
from chi.context.tokens import IMAGE_SIZE, message_size, size_of
from chi.context.transcript import Transcript
from chi.core.messages import INTERRUPTED_RESULT, ImageRef
from chi.models.types import ChatMessage, Image

ImageLoader = Callable[[ImageRef], bytes | None]

_GO_ON = ChatMessage("user", "Continue.")
_NOTED = ChatMessage("assistant", "Noted.")


class Style(NamedTuple):
    layers: tuple[str, ...] = ()
    # Without tools, calls and results are told as plain text.
    tools: bool = True
    vision: bool = True
    max_images: int = 20


class _State(NamedTuple):
    """The view up to some entry."""

    length: int = 0
    last: ChatMessage | None = None
    size: int = 0
    images: int = 0
    # The first id, time and note of the run of forgotten outputs that ends here.
    forgotten: tuple[str, str | None, str] | None = None


class Placed(NamedTuple):
    """Where an output is in the view, and how large it is there."""

    offset: int
    size: int


class View:
    def __init__(self, transcript: Transcript, load_image: ImageLoader = lambda _: None) -> None:
        self.transcript = transcript
        self._load_image = load_image
        self._style = Style()
        self._key: object = None
        self._images_skipped = self._whole_from = 0
        self._messages: list[ChatMessage] = []
        self._entries: list[Entry] = []
        # The state before each of `_entries`.
        self._before: list[_State] = []
        self._now = _State()
        self._placed: dict[tuple[int, str], Placed] = {}

    @property
    def size(self) -> int:
        return self._now.size

    @property
    def has_images(self) -> bool:
        return self._now.images > self._images_skipped

    def offset(self, position: int) -> int:
        """The size of all that is sent before an entry."""
        at = position - self.transcript.first
        return self._before[at].size if at < len(self._before) else self.size

    def placed(self, output: Output) -> Placed:
        return self._placed[output.index, output.id]

    def edit_shown(self, output: Output) -> edits.Edit | None:
        """The edit sent in place of an output: it is applied, and its layer is on."""
        edit = edits.edit_of(output) if output.message.edits else None
        return edit if edit and edit.applied_at and edit.kind in self._style.layers else None

    def messages(self) -> list[ChatMessage]:
        last = self._now.last
        return (
            [*self._messages, _GO_ON] if not last or last.role == "assistant" else [*self._messages]
        )

    def sync(self, style: Style) -> None:
        """Catch up with the transcript."""
        self._follow(style)
        # Old images go in batches, since each batch breaks the server's prompt cache.
        batch = (style.max_images + 1) // 2
        skipped = -(-max(self._now.images - style.max_images, 0) // batch) * batch
        if skipped != self._images_skipped:
            self._images_skipped = skipped
            self._follow(style)

    def _follow(self, style: Style) -> None:
        transcript = self.transcript
        first, whole_from = transcript.first, transcript.whole_from
        head = [transcript.entries[at].message for at in transcript.pinned]
        key = (style, first, transcript.summary, head, self._images_skipped)
        if key != self._key:
            self._key, self._style = key, style
            self._start_over()
        old, new = self._entries, transcript.entries
        same = transcript.unchanged(old, first)
        if whole_from != self._whole_from:
            same = min(same, max(min(whole_from, self._whole_from) - first, 0))
            self._whole_from = whole_from
        if same < len(old):
            self._now = self._before[same]
            self._messages[max(self._now.length - 1, 0) :] = filter(None, [self._now.last])
            del self._before[same:], old[same:]
        for at, entry in enumerate(new[first + same :], first + same):
            self._before.append(self._now)
            old.append(entry)
            if isinstance(entry, Step):
                self._add_step(entry, drop_outputs=at < whole_from)
            else:
                self._add_remark(entry)

    def _start_over(self) -> None:
        self._messages, self._entries, self._before, self._placed = [], [], [], {}
        self._now = _State()
        if summary := self.transcript.summary:
            self._add(
                ChatMessage("user", wording.summary_text(summary, can_recall=self._style.tools))
            )
        for at in self.transcript.pinned:
            self._add_remark(self.transcript.entries[at])

    def _add_remark(self, remark: Entry) -> None:
        message = remark.message
        if not (message.content.strip() or message.images):
            return
        said = self._with_images(
            "user", wording.entry_text(remark, message.content), message.images
        )
        last = self._now.last
        # As a user turn of its own, a context line would read as a new request in mid-task.
        if message.kind == "context" and last and last.role == "tool":
            said = replace(said, role="tool")
            self._merge(last, said)
        else:
            self._add(said)

    def _add_step(self, step: Step, *, drop_outputs: bool) -> None:
        text, calls = wording.entry_text(step, step.text), step.calls
        data = step.message.chi.get("provider_data")
        if not self._style.tools:
            told = (f"(called {c.name} with {json.dumps(c.arguments)})" for c in calls)
            text, calls, data = "\n".join(filter(None, (text, *told))), (), None
        if not (text.strip() or calls):
            return
        data = data if isinstance(data, dict) else None
        self._add(ChatMessage("assistant", text, calls=calls, provider_data=data))
        for call, output in zip(step.calls, step.results, strict=True):
            if output is None:
                result = ChatMessage(
                    "tool", f"[{call.name}]\n{INTERRUPTED_RESULT}", call_id=call.id
                )
            else:
                result = self._result(output, drop=drop_outputs)
                size = size_of(result.text) + IMAGE_SIZE * len(result.images)
                self._placed[output.index, output.id] = Placed(self.size, size)
            self._add(result if calls else replace(result, role="user", call_id=None))

    def _result(self, output: Output, *, drop: bool) -> ChatMessage:
        run, tagged = self._now.forgotten, edits.FORGET in self._style.layers
        if run:
            self._now = self._now._replace(forgotten=None)
        if edit := self.edit_shown(output):
            noted_at = run[0] if run and run[1:] == (edit.staged_at, edit.note) else None
            if edit.kind == edits.FORGET:
                run = (noted_at or output.id, edit.staged_at, edit.note)
                self._now = self._now._replace(forgotten=run)
            text = edits.stub(output, edit, tagged=tagged, noted_at=noted_at)
            return ChatMessage("tool", text, call_id=output.call.id)
        text = wording.output_text(output, tagged=tagged)
        if drop and (output.images or size_of(text) > size_of(wording.dropped_output(output))):
            return ChatMessage("tool", wording.dropped_output(output), call_id=output.call.id)
        return self._with_images("tool", text, output.images, output.call.id)

    def _with_images(
        self, role: str, text: str, refs: Sequence[ImageRef], call_id: str | None = None
    ) -> ChatMessage:
        images = []
        for ref in refs:
            if not self._style.vision:
                why = "is not shown: this model can't see images"
            elif (data := self._load_image(ref)) is None:
                why = "is no longer available"
            else:
                self._now = self._now._replace(images=self._now.images + 1)
                if self._now.images > self._images_skipped:
                    images.append(Image(ref.mime or "image/png", data))
                    continue
                why = "is no longer shown: too many came after it"
            text = f"{text}\n[image {ref.name or ref.file} {why}]".lstrip("\n")
        return ChatMessage(role, text, tuple(images), call_id=call_id)

    def _add(self, message: ChatMessage) -> None:
        last = self._now.last
        previous = last.role if last else None
        if message.role == "user" and last and previous == "user":
            self._merge(last, message)
            return
        if message.role == "user" and previous == "tool":
            self._append(_NOTED)
        elif message.role == "assistant" and previous in (None, "assistant"):
            self._append(_GO_ON)
        self._append(message)

    def _append(self, message: ChatMessage) -> None:
        self._messages.append(message)
        length, _, size, *rest = self._now
        self._now = _State._make((length + 1, message, size + message_size(message), *rest))

    def _merge(self, last: ChatMessage, more: ChatMessage) -> None:
        text = "\n\n".join(filter(None, (last.text, more.text)))
        merged = self._messages[-1] = replace(last, text=text, images=last.images + more.images)
        added = 2 + size_of(more.text) + IMAGE_SIZE * len(more.images)
        self._now = self._now._replace(last=merged, size=self.size + added)
