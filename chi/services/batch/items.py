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
    """Input that can't be read as an item. It is reported as a failure, and the batch goes on."""

    item: str
    why: str


def name_of(item: Any) -> Any:
    """Return the `item` field of a result: a file's path, or the text or JSON value itself."""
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
    """Build an item's message. The prompt comes first, so the server can cache it across items."""
    if isinstance(item, Unreadable):
        raise UsageError(item.why)
    if isinstance(item, os.PathLike):
        text, images = attach_paths(prompt, [os.fsdecode(item)])
    else:
        written = item if isinstance(item, str) else to_json(item)
        text, images = f"{prompt.text}\n\n<item>\n{written}\n</item>", prompt.images
    return Outgoing(checked_text(text), images)


def key_of(message: Outgoing, settings: Any) -> str:
    """Hash the whole question, so that an old answer is never reused for a changed one."""
    digest = sha256(to_json([settings, message.text]).encode())
    for image in message.images:
        with storing(image, "read"):
            digest.update(image.read_bytes())
    return digest.hexdigest()[:16]
