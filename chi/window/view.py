"""The view: a history as the chat messages that are sent, with stubs and summaries in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from chi.core.files import to_json
from chi.core.messages import INTERRUPTED_RESULT, ImageRef
from chi.models.types import ChatMessage, Image
from chi.window import edits, marks, wording
from chi.window.dialogue import Dialogue, Extent
from chi.window.entries import Entry, Output, Step
from chi.window.history import History
from chi.window.tokens import IMAGE_SIZE, size_of

ImageLoader = Callable[[ImageRef], bytes | None]
# Outputs that one call forgot share a note. This is the first one's id, the time and the note.
_Run = tuple[str, str | None, str]


class ViewOptions(NamedTuple):
    layers: tuple[str, ...] = ()
    # If this is false, calls and results are written as plain text.
    tools: bool = True
    vision: bool = True
    max_images: int = 20


class Placed(NamedTuple):
    """Where an output is in the view, and how large it is there."""

    offset: int
    size: int


class View:
    def __init__(self, history: History, load_image: ImageLoader) -> None:
        self.history = history
        self._load_image = load_image
        self._style = ViewOptions()
        # When this changes, everything is rendered again.
        self._key: object = None
        self._dialogue = Dialogue()
        self._images = self._images_skipped = self._whole_from = 0
        self._forgotten: _Run | None = None
        # The entries rendered, and the state before each.
        self._entries: list[Entry] = []
        self._before: list[tuple[Extent, int, _Run | None]] = []
        self._placed: dict[tuple[int, str], Placed] = {}

    @property
    def size(self) -> int:
        return self._dialogue.size

    @property
    def has_images(self) -> bool:
        return self._images > self._images_skipped

    def messages(self) -> list[ChatMessage]:
        return self._dialogue.messages()

    def followed_by(self, message: ChatMessage) -> list[ChatMessage]:
        extent = self._dialogue.extent
        self._dialogue.add(message)
        messages = self.messages()
        self._dialogue.rewind(extent)
        return messages

    def offset(self, position: int) -> int:
        """The size of all that is sent before an entry."""
        at = position - self.history.first
        return self._before[at][0].size if at < len(self._before) else self.size

    def placed(self, output: Output) -> Placed:
        return self._placed[output.index, output.id]

    def edit_shown(self, output: Output) -> edits.Edit | None:
        """Return the edit to send in place of an output, if one is applied and its layer is on."""
        edit = edits.edit_of(output) if output.message.edits else None
        return edit if edit and edit.applied_at and edit.kind in self._style.layers else None

    def sync(self, style: ViewOptions) -> None:
        """Catch up with the history, rendering only from the first entry that changed."""
        self._follow(style)
        # Drop old images in batches, since each drop breaks the server's prompt cache.
        batch = (style.max_images + 1) // 2
        skipped = -(-max(self._images - style.max_images, 0) // batch) * batch
        if skipped != self._images_skipped:
            self._images_skipped = skipped
            self._follow(style)

    def _follow(self, style: ViewOptions) -> None:
        history = self.history
        first, whole_from = history.first, history.whole_from
        head = [history.entries[at].message for at in history.pinned]
        key = (style, first, history.summary, head, self._images_skipped)
        if key != self._key:
            self._key, self._style = key, style
            self._start_over()
        same = history.unchanged(self._entries, first)
        if whole_from != self._whole_from:
            same = min(same, max(min(whole_from, self._whole_from) - first, 0))
            self._whole_from = whole_from
        if same < len(self._entries):
            extent, self._images, self._forgotten = self._before[same]
            self._dialogue.rewind(extent)
            del self._before[same:], self._entries[same:]
        for at, entry in enumerate(history.entries[first + same :], first + same):
            self._before.append((self._dialogue.extent, self._images, self._forgotten))
            self._entries.append(entry)
            if isinstance(entry, Step):
                self._add_step(entry, drop_outputs=at < whole_from)
            elif entry.message.kind != "context" or (
                at >= whole_from and marks.OUTDATED not in entry.message.chi
            ):
                self._add_remark(entry)

    def _start_over(self) -> None:
        self._dialogue, self._images, self._forgotten = Dialogue(), 0, None
        self._entries, self._before, self._placed = [], [], {}
        summary = self.history.summary
        if text := summary and wording.summary_text(summary, can_recall=self._style.tools):
            self._dialogue.add(ChatMessage("user", text))
        for at in self.history.pinned:
            self._add_remark(self.history.entries[at])

    def _add_remark(self, remark: Entry) -> None:
        message = remark.message
        if not (message.content.strip() or message.images):
            return
        text = wording.entry_text(remark, message.content)
        if message.kind == "context" and not message.images:
            self._dialogue.add_aside(text)
        else:
            self._dialogue.add(self._with_images("user", text, message.images))

    def _add_step(self, step: Step, *, drop_outputs: bool) -> None:
        text, calls = wording.entry_text(step, step.text), step.calls
        data = step.message.chi.get("provider_data")
        if not self._style.tools:
            told = (f"(called {call.name} with {to_json(call.arguments)})" for call in calls)
            text, calls, data = "\n".join(filter(None, (text, *told))), (), None
        if not (text.strip() or calls):
            return
        data = data if isinstance(data, dict) else None
        self._dialogue.add(ChatMessage("assistant", text, calls=calls, provider_data=data))
        for call, output in zip(step.calls, step.results, strict=True):
            if output is None:
                text = f"[{call.name}]\n{INTERRUPTED_RESULT}"
                result = ChatMessage("tool", text, call_id=call.id)
            else:
                result = self._result(output, drop=drop_outputs)
                size = size_of(result.text) + IMAGE_SIZE * len(result.images)
                self._placed[output.index, output.id] = Placed(self.size, size)
            self._dialogue.add(result if calls else replace(result, role="user", call_id=None))

    def _result(self, output: Output, *, drop: bool) -> ChatMessage:
        tagged = edits.FORGET in self._style.layers
        run, self._forgotten = self._forgotten, None
        if edit := self.edit_shown(output):
            noted_at = run[0] if run and run[1:] == (edit.staged_at, edit.note) else None
            if edit.kind == edits.FORGET:
                self._forgotten = noted_at or output.id, edit.staged_at, edit.note
            text = edits.stub(output, edit, tagged=tagged, noted_at=noted_at)
            return ChatMessage("tool", text, call_id=output.call.id)
        text = wording.output_text(output, tagged=tagged)
        if drop and wording.is_droppable(output, size_of(text)):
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
                self._images += 1
                if self.has_images:
                    images.append(_portable(ref, data))
                    continue
                why = "is no longer shown: too many came after it"
            text = f"{text}\n[image {ref.name or ref.file} {why}]".lstrip("\n")
        return ChatMessage(role, text, tuple(images), call_id=call_id)


def _portable(ref: ImageRef, data: bytes) -> Image:
    if not ref.file.endswith((".gif", ".webp")):
        return Image(ref.mime or "image/png", data)
    from chi.sessions.images import as_sent

    return Image(*as_sent(data, ref.mime))
