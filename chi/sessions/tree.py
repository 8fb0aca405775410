"""The fork tree: copying a history, and who descends from whom."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from chi.core.errors import SessionError
from chi.core.files import write_atomic
from chi.core.messages import Message
from chi.core.text import one_line, plural
from chi.sessions.sidecar import Sidecar

if TYPE_CHECKING:
    from chi.sessions.listing import Summary


def numbered_turns(messages: Sequence[Message]) -> list[str]:
    """A line for each turn, with the number that `/fork` and `/rewind` take."""
    prompts = (message.content for message in messages if message.starts_turn)
    return [f"turn {number}: {one_line(text, 70)}" for number, text in enumerate(prompts, 1)]


def first_turns(messages: Sequence[Message], count: int) -> list[Message]:
    starts = [index for index, message in enumerate(messages) if message.starts_turn]
    if count > len(starts):
        raise SessionError(f"the session has only {plural(len(starts), 'turn')}, not {count}")
    return list(messages[: starts[count]] if count < len(starts) else messages)


def copy_images(messages: Sequence[Message], source: Sidecar, target: Sidecar) -> list[Message]:
    """Copy the messages' images to `target`, and return the messages for that session."""
    return [_with_copies(one, source, target) if one.images else one for one in messages]


def _with_copies(message: Message, source: Sidecar, target: Sidecar) -> Message:
    from chi.sessions.images import load_image

    copied, content = [], message.content
    for image in message.images:
        data = load_image(source.path, image)
        if data is None:
            content += f"\n[image {image.name or image.file} was not copied]"
        else:
            write_atomic(target.path / image.file, data)
            copied.append(image)
    return replace(message, content=content, images=tuple(copied))


class Forest:
    """Sessions by parent and child, in the given order. One whose parent is gone is a root."""

    def __init__(self, summaries: Sequence[Summary]) -> None:
        self._by_id = {one.id: one for one in summaries}
        self._children: dict[str, list[Summary]] = defaultdict(list)
        for one in summaries:
            if one.parent_id and self.root(one.id).id != one.id:
                self._children[one.parent_id].append(one)

    def root(self, session_id: str) -> Summary:
        line = {session_id: self._by_id[session_id]}
        top = line[session_id]
        while top.parent_id in self._by_id:
            # Files edited by hand can form a cycle. Pick one member, always the same.
            if top.parent_id in line:
                ids = list(line)
                return line[min(ids[ids.index(top.parent_id) :])]
            top = self._by_id[top.parent_id]
            line[top.id] = top
        return top

    def trees(self, members: Iterable[str]) -> list[tuple[int, Summary]]:
        """Walk each tree that holds one of `members`."""
        roots = dict.fromkeys(self.root(member).id for member in members)
        return [row for root in roots for row in self.walk(root)]

    def walk(self, session_id: str) -> Iterator[tuple[int, Summary]]:
        """The session and its descendants, depth first, each with its depth."""
        stack = [(0, self._by_id[session_id])]
        while stack:
            depth, one = stack.pop()
            yield depth, one
            stack += [(depth + 1, child) for child in reversed(self._children[one.id])]
