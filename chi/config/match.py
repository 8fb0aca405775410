"""Which models a note or a rule is for: the `models:` grammar, model keys and the size test."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from chi.config.glob import glob_matches

if TYPE_CHECKING:
    from chi.config.load import Config

SMALL_BILLIONS = 32
_BLANKS = " \t\n\v\f\r"
_NUMBER = r"(\d+(?:\.\d+)?)"
# The ways in which an id states a size, best first: active parameters (`a3b`), experts times their
# size (`8x7b`), and the plain size (`7b`).
_SIZE_FORMS = (f"a{_NUMBER}b", rf"(\d+)x{_NUMBER}b", f"e?{_NUMBER}b")


def model_key(model_id: str | None) -> str | None:
    """Return an id in the form used in file names: `org/model-v4.1` is `org-model-v4-1`."""
    return re.sub("[^a-z0-9]+", "-", (model_id or "").lower()).strip("-") or None


def billions(model_id: str) -> float | None:
    """The size that a model's id states, in billions of (active) parameters."""
    for form in _SIZE_FORMS:
        found = re.search(rf"(?:^|[\s_/:-]){form}(?![^\s_:-])", model_id, re.IGNORECASE | re.ASCII)
        if found:
            size = 1.0
            for factor in found.groups():
                size *= float(factor)
            return size
    return None


def why_small(model_id: str, small_models: str = "auto") -> str | None:
    """Why `guardrails.small_models` counts a model as small (`auto, 27B`); None if it doesn't."""
    for entry in _entries(small_models):
        if entry.lower() != "auto":
            if _covers(entry, model_id, model_key(model_id)):
                return entry
        elif (size := billions(model_id)) is not None and size <= SMALL_BILLIONS:
            return f"auto, {size:g}B"
    return None


@dataclass(frozen=True)
class ModelTraits:
    """The facts about a model that a `models:` entry is tested against."""

    # The id that the server is sent, with any alias resolved and no host prefix.
    id: str
    key: str | None
    small: bool

    @classmethod
    def of(cls, model_id: str, config: Config) -> ModelTraits:
        small = why_small(model_id, config.text("guardrails.small_models"))
        return cls(model_id, model_key(model_id), small is not None)


@dataclass(frozen=True)
class ModelMatch:
    """The entries of a `models:` value: globs, and the word `small`."""

    entries: tuple[str, ...]

    @classmethod
    def parse(cls, value: str) -> ModelMatch:
        return cls(_entries(value))

    @classmethod
    def from_first_line(cls, text: str) -> ModelMatch | None:
        """Parse the `models:` line that opens `text`.

        Return None if it has none, or an empty one.
        """
        line = text.partition("\n")[0].removeprefix("\ufeff").lstrip(_BLANKS)
        label, _, value = line.partition(":")
        entries = _entries(value)
        return cls(entries) if label.lower() == "models" and entries else None

    def matching_entry(self, model: ModelTraits) -> str | None:
        if not model.id:
            return None
        for entry in self.entries:
            if model.small if entry == "small" else _covers(entry, model.id, model.key):
                return entry
        return None

    def __str__(self) -> str:
        return "|".join(self.entries)


def _entries(value: str) -> tuple[str, ...]:
    return tuple(entry for part in value.split("|") if (entry := part.strip(_BLANKS)))


def _covers(glob: str, model_id: str, key: str | None) -> bool:
    return any(glob_matches(glob, text) for text in (model_id, key) if text)
