"""Finds the secret files that a session may come across, and rereads them when they change."""

from __future__ import annotations

import glob
import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from chi.core import paths
from chi.core.files import decode_text
from chi.secrets.names import SECRETS_FOLDER, kind_of_file, name_fragments_in
from chi.secrets.values import Secret, secrets_in_file

_MAX_BYTES = 8 << 20
# A search stops after this many names, shallow ones first. A deeper file is read once it is named.
_MAX_NAMES = 10_000
_MAX_MENTIONS, _MAX_PATH_LENGTH = 4000, 300
_MAX_WORDS, _MAX_MATCHES = 100, 500
_SKIPPED = ("node_modules", "site-packages", "__pycache__", "vendor", "target", "dist", "build")
_SEARCHED_HIDDEN = (".streamlit", ".secrets", ".devcontainer", ".vscode", ".dlt", ".docker")


class SecretFiles:
    def __init__(self, cwd: Path) -> None:
        self._cwd = cwd
        # The inode, time and size of each file when it was last read.
        self._versions: dict[str, object] = {}

    def in_folder(self, folder: Path, *, deep: bool = False) -> Iterator[Secret]:
        """Yield the secrets of new or changed files in a folder. The other methods skip alike."""
        waiting, seen = deque([str(folder)]), 0
        while waiting and seen < _MAX_NAMES:
            with suppress(OSError), os.scandir(current := waiting.popleft()) as listing:
                entries = list(islice(listing, _MAX_NAMES))
                seen += len(entries)
                fragments = name_fragments_in("\n".join([entry.name for entry in entries]))
                holds_secrets = os.path.basename(current) == SECRETS_FOLDER
                for entry in entries:
                    if entry.name == ".git":
                        yield from self._read(f"{entry.path}/config")
                    elif entry.is_symlink():
                        yield from self.at(entry.path)
                    elif entry.is_dir():
                        if deep and _is_searched(entry.name):
                            waiting.append(entry.path)
                    elif holds_secrets or any(map(entry.name.lower().__contains__, fragments)):
                        yield from self._read(entry.path)

    def in_project(self, *, deep: bool) -> Iterator[Secret]:
        folders = paths.folders_down_to(self._cwd)
        for folder in folders:
            yield from self.in_folder(folder, deep=deep and folder in (folders[0], self._cwd))

    def changed(self) -> Iterator[Secret]:
        for path in list(self._versions):
            yield from self._read(path)

    def named(self, names: Iterable[str], text: str) -> Iterator[Secret]:
        """Read the files that `text` names, also relative to any folder that it enters with
        `cd`.
        """
        entered = re.findall(r"\bcd +[\"']?([^\s;&|\"']+)", text)[:8]
        for name in names:
            for folder in ("", *entered):
                parts = (os.path.expanduser(part.replace("$HOME", "~")) for part in (folder, name))
                yield from self._read(os.path.join(self._cwd, *parts))

    def at(self, path: str) -> Iterator[Secret]:
        """Read a path and, if it is a link, its target, since either name may mark a secret
        file.
        """
        yield from self._read(path)
        if os.path.islink(path):
            yield from self._read(os.path.realpath(path))

    def reached_by(self, line: str, folder: Path) -> Iterator[Secret]:
        """Read the secret files that a command names, also through a glob, a link or a search."""
        searches = "find" in line and secret_file_names(line)
        for word in re.findall(r"""[^\s;&|<>()'"=\0]+""", line)[:_MAX_WORDS]:
            named = os.path.expanduser(word.replace("$HOME", "~"))
            found = glob.iglob(named, root_dir=folder) if glob.has_magic(named) else [named]
            for path in (os.path.join(folder, each) for each in islice(found, _MAX_MATCHES)):
                yield from self.at(path)
                if searches and os.path.isdir(path):
                    yield from self.in_folder(Path(path), deep=True)

    def _read(self, path: str) -> Iterator[Secret]:
        path = os.path.normpath(path)
        if not (kind := kind_of_file(path)):
            return
        try:
            status = os.stat(path)
            version = status.st_ino, status.st_ctime_ns, status.st_size
            if self._versions.get(path) == version:
                return
            if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_BYTES:
                return
            text = decode_text(Path(path).read_bytes())
        except (OSError, ValueError):
            return
        self._versions[path] = version
        if "\0" not in text:
            found = secrets_in_file(os.path.basename(path), kind, text)
            yield from (secret._replace(source=path) for secret in found)


def secret_file_names(text: str) -> list[str]:
    """Find secret files' names in a text, such as a command, grep's output or an attachment."""
    return list(filter(kind_of_file, _possible_paths(text)))


def _possible_paths(text: str) -> set[str]:
    """Return the word, and the line or quotation, around each fragment of a secret file's name."""
    lowered = text.encode("ascii", "replace").lower().decode()  # Offsets stay the same.
    found: set[str] = set()
    for fragment in name_fragments_in(lowered):
        at = lowered.find(fragment)
        while at >= 0 and len(found) < _MAX_MENTIONS:
            before, after = (
                text[max(at - _MAX_PATH_LENGTH, 0) : at],
                text[at : at + _MAX_PATH_LENGTH],
            )
            # grep puts `-12-` after the name of a file, on the lines around a match.
            end = re.sub(r"-\d+-.*", "", _first_word(after))
            word = _first_word(before[::-1])[::-1] + end
            if "." in word or "/" in word:
                phrase = before.rpartition("\n")[2].rpartition('"')[2].rpartition("'")[2]
                found |= {word.removeprefix("@"), phrase + end}
            at = lowered.find(fragment, at + max(len(end), 1))
    return found


def _first_word(text: str) -> str:
    word = re.match(r"[\w.~/@+$-]*", text)
    return word[0] if word else ""


def _is_searched(folder: str) -> bool:
    return folder in _SEARCHED_HIDDEN or not (folder.startswith(".") or folder in _SKIPPED)
