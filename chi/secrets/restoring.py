"""Puts real values back where the model wrote their masks, so that no secret is overwritten."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from chi.config.secrets import MASK
from chi.core.errors import ToolError
from chi.core.files import decode_text
from chi.secrets.known import MASK_PATTERN
from chi.secrets.masking import Masker
from chi.secrets.names import is_secret_file

_MAX_BYTES = 32 << 20
# This matches a mask, or a model's bad copy of one.
_LIKE_A_MASK = rf"\[secret: ?[0-9a-fA-F]*\]|{re.escape(MASK)}"


def has_mask(text: str) -> bool:
    return bool(re.search(_LIKE_A_MASK, text))


class FileMasks:
    """Resolves the masks in a change to one file."""

    def __init__(self, masker: Masker, path: Path) -> None:
        self._path, self._text = path, ""
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= _MAX_BYTES:
                self._text = decode_text(path.read_bytes())
        masker.look_around(path.parent)
        self._holds_secrets = masker(self._text) != self._text
        self._known = masker.known

    def restored(self, text: str) -> str:
        return re.sub(_LIKE_A_MASK, lambda found: self._value(found[0]), text)

    def _value(self, mask: str) -> str:
        values = self._known.behind.get(mask, set())
        here = {value for value in values if value in self._text}
        # A secret may move to another secret file, but never into code that could be published.
        if not here and mask != MASK and is_secret_file(self._path):
            here = values
        if len(here) == 1 and mask not in self._text:
            return here.pop()
        is_only_text = mask in self._text and not here
        if is_only_text or not (self._holds_secrets or re.fullmatch(MASK_PATTERN, mask)):
            return mask
        if here:
            raise ToolError(f"{mask} could be several keys here. Use edit on the text around it")
        raise ToolError(
            f"{mask} is not the mask of a secret in {self._path.name}, so nothing was changed. "
            "Copy a mask exactly as read shows it; have code read a secret from its variable"
        )
