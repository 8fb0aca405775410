"""The facts in a user's message: the files, names and quotations that it holds.

What the message means is for the model to say. Nothing here knows a word of any language.
"""

from __future__ import annotations

import mimetypes
import os
import re
from collections.abc import Sequence
from functools import cached_property

from chi.features.scaffold.guided.project import Project
from chi.workspace.search.kinds import is_code
from chi.workspace.search.terms import terms

_MOST_CHARS = 1200
_ATTACHMENT = '\n\n<file path="'
# Scripts without spaces run into the names in them, so a name ends where its script does.
_WORD = r"[A-Za-z0-9_\u00c0-\u024f\u0370-\u052f~./+*-]+"
_QUOTED = r"""(?<![A-Za-z0-9])'(.+?)'(?![A-Za-z0-9])|"(.+?)"|`(.+?)`|[“„«「](.+?)[”“»」]"""
_OTHER_ENDINGS = (".toml", ".yml", ".yaml", ".cfg", ".ini", ".md", ".rst", ".in", ".typed", ".env")
_FILE_NAME = r"(?:[\w.~-]*/)*(?:[\w-][\w.-]*\.[A-Za-z][\w-]{0,9}|\.[A-Za-z][\w.-]+)"


class UserMessage:
    def __init__(self, whole: str, project: Project) -> None:
        self._project = project
        # Piped text is quoted above what was typed, and attached files follow it.
        typed = re.sub(r"\A(?:>.*\n)+\n", "", whole.partition(_ATTACHMENT)[0])
        self.text = typed[-_MOST_CHARS:].strip()
        self.has_data = self.text != whole.strip()
        words = (word.rstrip(".").removeprefix("./") for word in re.findall(_WORD, self.text))
        self.words = [word for word in dict.fromkeys(words) if re.search(r"\w", word)]
        self.names = list(dict.fromkeys(re.findall(r"[A-Za-z_$][\w$]*", self.text, re.ASCII)))
        self.quotations = ["".join(groups) for groups in re.findall(_QUOTED, self.text)]

    @cached_property
    def files(self) -> list[str]:
        """The files that it names, in its order. Of several with one name, the shallowest."""
        paths = (*self.quotations, *self.words)
        found = (self._project.files_named(path) for path in paths if self._may_be_file(path))
        return list(dict.fromkeys(files[0] for files in found if files))

    def _may_be_file(self, word: str) -> bool:
        return bool(re.search(r"[./]", word)) or self._project.exists(word)

    @cached_property
    def folders(self) -> list[str]:
        found: list[str] = []
        for word in (word.rstrip("/*") for word in self.words):
            inner = sorted(each for each in self._project.folders if each.endswith(f"/{word}"))
            found += [word] if word and self._project.is_folder(word) else inner[:1]
        return found

    @cached_property
    def new_paths(self) -> list[str]:
        """The words that look like the name of a file, and name none."""
        words = (word for word in self.words if re.fullmatch(_FILE_NAME, word))
        return [
            word for word in words if _is_file_name(word) and not self._project.files_named(word)
        ]

    @cached_property
    def hinted_files(self) -> list[str]:
        """Files at the top that it names without their ending, such as `readme`."""
        words = set(terms(self.text))
        tops = (file for file in self._project.texts if "/" not in file)
        parts = {file: set(terms(os.path.splitext(file.lstrip("."))[0])) for file in tops}
        named = [file for file in parts if parts[file] and parts[file] <= words]
        return [file for file in named if not any(parts[file] < parts[other] for other in named)]

    def is_echoed_in(self, lines: Sequence[str]) -> bool:
        """A model that is lost writes the message itself into the file."""
        return any(self.text.lower()[:40] in line.lower() for line in lines)


def _is_file_name(word: str) -> bool:
    """`Job.seconds` has the form of one too, but no ending that files have."""
    name = os.path.basename(word)
    is_known = mimetypes.guess_type(name)[0] or is_code(name) or name.endswith(_OTHER_ENDINGS)
    return bool(is_known) or "/" in word or name.startswith(".")
