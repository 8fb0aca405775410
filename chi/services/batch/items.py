"""What a batch is given, and the message that each item becomes."""

from __future__ import annotations

import os
from hashlib import sha256
from typing import Any, NamedTuple

from chi.client.mentions import Outgoing, attach_paths
from chi.core.errors import UsageError
from chi.core.files import storing, to_json
from chi.sessions.inbox import checked_text


class Unreadable(NamedTuple):
    """Input that should have been an item. It fails in its place, and the batch goes on."""

    item: str
    why: str


def name_of(item: Any) -> Any:
    """The `item` of its result: a file's path, or the text or JSON value itself."""
    if isinstance(item, Unreadable):
        return item.item
    if isinstance(item, os.PathLike):
        return os.fsdecode(item)
    try:
        to_json(item)
    except (TypeError, ValueError) as error:
        raise UsageError(f"an item is text, a path or a JSON value: {error}") from error
    return item


def message_for(prompt: Outgoing, item: Any) -> Outgoing:
    """The prompt comes first, so that the server can reuse it from one item to the next."""
    if isinstance(item, Unreadable):
        raise UsageError(item.why)
    if isinstance(item, os.PathLike):
        text, images = attach_paths(prompt, [os.fsdecode(item)])
    else:
        written = item if isinstance(item, str) else to_json(item)
        text, images = f"{prompt.text}\n\n<item>\n{written}\n</item>", prompt.images
    return Outgoing(checked_text(text), images)


def key_of(message: Outgoing, settings: Any) -> str:
    """It differs if the question does, so that an old answer isn't taken for the new one's."""
    digest = sha256(to_json([settings, message.text]).encode())
    for image in message.images:
        with storing(image, "read"):
            digest.update(image.read_bytes())
    return digest.hexdigest()[:16]
