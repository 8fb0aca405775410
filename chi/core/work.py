"""The work record: what chi itself saw a turn do. Nothing in it comes from the model's words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from chi.core.text import plural

_NAMED_FILES = 3


class Work(NamedTuple):
    # The files that the turn changed, relative to the session's folder.
    changed: tuple[str, ...] = ()
    # Calls of `write` and `edit` that failed or were refused.
    failed_edits: int = 0
    # The turn's last check, with the keys `command` and `passed`.
    check: Mapping[str, Any] | None = None
    changed_since_check: bool = False
    # The changed files that are part of the check itself, such as tests.
    check_files: tuple[str, ...] = ()
    attempts: int = 1
    # True if no attempt passed, so the files were put back as they were.
    put_back: bool = False
    branch: str | None = None

    @classmethod
    def from_json(cls, data: Mapping[str, Any] | None) -> Work:
        known = {key: value for key, value in (data or {}).items() if key in cls._fields}
        work = cls(**known)
        return work._replace(changed=tuple(work.changed), check_files=tuple(work.check_files))

    def to_json(self) -> dict[str, Any]:
        """Return only the fields that differ from their defaults."""
        return {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in self._asdict().items()
            if value != self._field_defaults[key]
        }

    def line(self) -> str:
        """Return the line shown under the answer, or "" if the turn edited and checked nothing."""
        if not (self.changed or self.failed_edits or self.check):
            return ""
        parts = [self._files()]
        if self.check:
            parts.append(self._check(passed=self.check["passed"]))
        if self.check_files:
            parts.append(f"the check's own files changed: {named(self.check_files)}")
        return ", ".join(parts)

    def _files(self) -> str:
        if self.changed:
            return f"{plural(len(self.changed), 'file')} changed"
        if self.put_back:
            return "files put back as they were"
        if self.failed_edits:
            return f"no file changed: {plural(self.failed_edits, 'edit')} tried and none applied"
        return "no file changed"

    def _check(self, *, passed: bool) -> str:
        text = "check passed" if passed else "check failed"
        if self.attempts > 1:
            text += f" on attempt {self.attempts}" if passed else f" in {self.attempts} attempts"
        return f"{text} before the last change" if self.changed_since_check else text


def named(paths: tuple[str, ...] | list[str], most: int = _NAMED_FILES) -> str:
    """List the first few paths, and count the rest."""
    more = f" and {len(paths) - most} more" if len(paths) > most else ""
    return ", ".join(paths[:most]) + more
