"""Masks secrets in whatever is sent to a model, shown or saved."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from chi.config.load import Config
from chi.config.secrets import MASK, key_values
from chi.core import paths
from chi.core.errors import StorageError
from chi.core.events import Event
from chi.core.files import locked, make_dir, write_atomic
from chi.core.messages import Message, ToolCall
from chi.secrets.files import SecretFiles, secret_file_names
from chi.secrets.known import KnownSecrets
from chi.secrets.names import ALL_VALUES, kind_of_file
from chi.secrets.values import Secret, secrets_in_environment, secrets_in_file

Value = TypeVar("Value")

_RECORDS = (Message, ToolCall, Event)
_NUMBERS = (int, float, bool)
_MIN_TEXT_LENGTH = 6
_MAX_CLEAN_TEXTS, _MAX_CLEAN_TEXT_LENGTH = 256, 1 << 16


def mask(value: Value, config: Config, cwd: Path | None = None) -> Value:
    """Mask one value outside a session. A session has its own `Masker`."""
    return Masker(lambda: config, cwd)(value)


class Masker:
    """Call it with a text, a JSON value, a message or an event, from any thread.

    It knows the environment and the secret files around `cwd`, and learns of more from the texts
    that it is given: one that names a secret file has that file read before it is masked.
    """

    def __init__(
        self,
        config: Callable[[], Config],
        cwd: Path | None = None,
        allowed: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        """`allowed` returns what the user has let through, besides the setting `secrets.allow`."""
        self._config, self._cwd, self._allowed = config, cwd, allowed
        self._files = SecretFiles(cwd) if cwd else None
        self._known = KnownSecrets()
        self._settled_for: Config | None = None
        # Texts without secrets are cached, as each passes several times on its way to disk and
        # clients.
        self._clean: set[str] = set()
        self._lock = threading.RLock()

    def __call__(self, value: Value) -> Value:
        with self._lock:
            if self._settled_for is not self._config():
                self.reload()
            return cast(Value, self._without_secrets(value))

    @property
    def known(self) -> KnownSecrets:
        with self._lock:
            if self._settled_for is not self._config():
                self.reload()
            self._known.salt = self._known.salt or _salt()
            return self._known

    def reload(self) -> None:
        """Follow a change in the settings, or in what the user allows."""
        with self._lock:
            config = self._settled_for = self._config()
            names = [*filter(None, config.text("secrets.allow").split("|")), *self._allowed()]
            top = self._cwd and (paths.work_tree(self._cwd) or self._cwd)
            files = [os.path.normpath(top / os.path.expanduser(at)) for at in names] if top else []
            self._known.allowed = frozenset((*names, *files))
            self._known.keys = dict.fromkeys(key_values(config), MASK)
            if names:
                self._known.salt = self._known.salt or _salt()
            self._clean.clear()
            self._learn(secrets_in_environment(os.environ))
            self.look_around()

    def look_around(self, folder: Path | None = None, *, deep: bool = False) -> None:
        """Read the secret files that are new or have changed, in `folder` or in the project."""
        if files := self._files:
            with self._lock:
                self.recheck()
                self._learn(files.in_folder(folder) if folder else files.in_project(deep=deep))

    def follow_link(self, path: str) -> None:
        """Read a link's target, which may be a secret file that no text names."""
        if (files := self._files) and os.path.islink(path):
            with self._lock:
                self._learn(files.at(path))

    def look_after_command(self, line: str, folder: Path) -> None:
        """Read the secret files that a command may have made, or printed without their names."""
        if files := self._files:
            with self._lock:
                self.look_around()
                self._learn(files.reached_by(line, folder))

    def recheck(self) -> None:
        """Reread the known secret files that have changed, without looking for new ones."""
        if files := self._files:
            with self._lock:
                self._learn(files.changed())

    def _learn(self, secrets: Iterable[Secret]) -> None:
        if self._known.add(secrets):
            self._clean.clear()

    def _without_secrets(self, value: Any) -> Any:
        if isinstance(value, str):
            is_clean = len(value) < _MIN_TEXT_LENGTH or value in self._clean
            return value if is_clean else self._masked(value)
        if isinstance(value, dict):
            return {
                name: self._without_secrets(each) if each and type(each) not in _NUMBERS else each
                for name, each in value.items()
            }
        if type(value) in (list, tuple):
            return type(value)(map(self._without_secrets, value))
        if isinstance(value, _RECORDS):
            fields = self._without_secrets(vars(value))
            return value if fields == vars(value) else type(value)(**fields)
        return value

    def _masked(self, text: str) -> str:
        known = self._known
        names = secret_file_names(text)
        if names and self._files:
            self._learn(self._files.named(names, text))
        if known.learn_shapes(text):
            self._clean.clear()
        if spans := known.spans(text):
            known.salt = known.salt or _salt()
            return known.replaced(text, spans)
        if len(self._clean) >= _MAX_CLEAN_TEXTS:
            self._clean.clear()
        # A text that names a secret file isn't cached, because that file may exist next time.
        if len(text) <= _MAX_CLEAN_TEXT_LENGTH and not names:
            self._clean.add(text)
        return text


def _salt() -> bytes:
    """Return the salt. It is stored, so that masks stay the same after a resume or fork."""
    path, salt = paths.state_dir() / "mask-salt", os.urandom(16)
    with suppress(OSError, StorageError), locked(make_dir(paths.state_dir() / "locks") / "salt"):
        if not path.exists():
            write_atomic(path, salt)
        return path.read_bytes()[:32] or salt
    return salt


def compile_patterns() -> None:
    """Compile the patterns in a spare worker, so that its first turn doesn't wait for that."""
    for name in ("a/.git/config", "a/token.py", "a/api.key", "a/.bashrc"):
        kind_of_file(name)
    list(secrets_in_file(".env", ALL_VALUES, "API_KEY=a1b2c3d4e5\nURL=https://a/?b=c\nMODE=d\n"))
