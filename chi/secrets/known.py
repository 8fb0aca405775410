"""The secrets that are known so far, and replacing them in a text. It touches no file."""

from __future__ import annotations

import re
from collections.abc import Iterable

from chi.secrets.encodings import EncodedValues
from chi.secrets.shapes import PRIVATE_KEY, looks_random, secrets_by_shape
from chi.secrets.values import Secret

MASK_PATTERN = r"\[secret:[0-9a-f]{6}\]"
# Output is often cut in the middle of a key. This much of either end gives the piece away.
_END_CHARS = 16


class KnownSecrets:
    def __init__(self) -> None:
        # Makes a mask useless for testing guesses at its value. Set before anything is masked.
        self.salt = b""
        # Names, masks and files' paths whose values the user lets through.
        self.allowed: frozenset[str] = frozenset()
        # Providers' keys, each with its fixed mask. They can't be allowed.
        self.keys: dict[str, str] = {}
        self.by_value: dict[str, set[Secret]] = {}
        # What each mask that has been handed out stands for.
        self.behind: dict[str, set[str]] = {}
        self._long_keys: set[str] = set()
        self._encoded = EncodedValues()

    def add(self, secrets: Iterable[Secret]) -> bool:
        """Whether any was new. None is forgotten: an old value may still work."""
        is_new = False
        for secret in secrets:
            same = self.by_value.setdefault(secret.value, set())
            if secret not in same:
                same.add(secret)
                is_new = True
                if _is_long_key(secret):
                    self._long_keys.add(secret.value)
                if not secret.only_after:
                    self._encoded.add(secret.value)
        return is_new

    def mask_of(self, value: str) -> str:
        from hashlib import blake2s

        digest = blake2s(value.encode(errors="replace"), digest_size=3, key=self.salt).hexdigest()
        return self.keys.get(value) or f"[secret:{digest}]"

    def is_allowed(self, value: str) -> bool:
        if not self.allowed or value in self.keys:
            return False
        names = {word for secret in self.by_value[value] for word in (secret.name, secret.source)}
        return not self.allowed.isdisjoint({*names, self.mask_of(value)})

    def learn_shapes(self, text: str) -> bool:
        return self.add(Secret(*found) for found in secrets_by_shape(text))

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where known secrets stand, in order and without overlaps."""
        found = [span for key in self.keys if key in text for span in _places(text, key)]
        for value, secrets in self.by_value.items():
            if value in text and not self.is_allowed(value):
                for after in {secret.only_after for secret in secrets}:
                    found += _places(text, value, after)
        for key in self._long_keys:
            if (key[:_END_CHARS] in text or key[-_END_CHARS:] in text) and not self.is_allowed(key):
                found += _pieces(text, key)
        found += [span for value, span in self._encoded.find(text) if not self.is_allowed(value)]
        apart: list[tuple[int, int]] = []
        for start, stop in sorted(found):
            if apart and start < apart[-1][1]:
                apart[-1] = apart[-1][0], max(stop, apart[-1][1])
            else:
                apart.append((start, stop))
        return apart

    def replaced(self, text: str, spans: Iterable[tuple[int, int]]) -> str:
        parts: list[str] = []
        done = 0
        for start, stop in spans:
            mask = self.mask_of(text[start:stop])
            self.behind.setdefault(mask, set()).add(text[start:stop])
            parts += text[done:start], mask
            done = stop
        return "".join(parts) + text[done:]

    def masked(self, text: str) -> str:
        self.learn_shapes(text)
        return self.replaced(text, self.spans(text))


def _is_long_key(secret: Secret) -> bool:
    if secret.only_after or secret.name == PRIVATE_KEY:
        return False  # A private key's lines share pieces with its public half.
    value = secret.value
    ends = value[:_END_CHARS], value[-_END_CHARS:]
    return len(value) >= 24 and "://" not in value and any(map(looks_random, (value, *ends)))


def _places(text: str, value: str, after: str = "") -> list[tuple[int, int]]:
    if after:
        pattern = rf"(?:{after})({re.escape(value)})(?![\w\]-])"
        return [found.span(1) for found in re.finditer(pattern, text)]
    places, at = [], text.find(value)
    while at >= 0:
        places.append((at, at + len(value)))
        at = text.find(value, at + len(value))
    return places


def _pieces(text: str, key: str) -> Iterable[tuple[int, int]]:
    """The starts and the ends of `key` in `text`."""
    for start, _ in _places(text, key[:_END_CHARS]):
        yield start, start + _shared_start(key, text[start : start + len(key)])
    for _, stop in _places(text, key[-_END_CHARS:]):
        backwards = text[max(stop - len(key), 0) : stop][::-1]
        yield stop - _shared_start(key[::-1], backwards), stop


def _shared_start(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
