"""The facts in a user's message: the files, names and quotations that it holds.

What the message means is for the model to say. Nothing here knows a word of any language.
"""

from __future__ import annotations

import mimetypes
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from chi.features.scaffold.guided.project import Project
from chi.workspace.search.kinds import is_code, is_test
from chi.workspace.search.terms import terms

_MAX_CHARS = 1200
_ATTACHMENT = '\n\n<file path="'
# Scripts without spaces run into the names in them, so a name ends where its script does.
_WORD = r"[A-Za-z0-9_\u00c0-\u024f\u0370-\u052f~./+*-]+"
_QUOTED = r"""(?<![A-Za-z0-9])'(.+?)'(?![A-Za-z0-9])|"(.+?)"|`(.+?)`|[“„«「](.+?)[”“»」]"""
_OTHER_ENDINGS = (".toml", ".yml", ".yaml", ".cfg", ".ini", ".md", ".rst", ".in", ".typed", ".env")
_FILE_NAME = r"(?:[\w.~-]*/)*(?:[\w-][\w.-]*\.[A-Za-z][\w-]{0,9}|\.[A-Za-z][\w.-]+)"
_AMOUNT = r"(?:([<>=!~^]=?=?) ?|(?<![\w.]))v?(\d+(?:\.\d+)*+)((?:[.-]?[A-Za-z]+\d*(?:\.\d+)?)?)"
_LONGEST_EXCERPT, _MAX_EXCERPTS = 10, 300


class Amount(NamedTuple):
    """A number with what is written against it: `>=2.1`, `100kb`, `2.0.0rc1`."""

    operator: str
    number: str
    unit: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.operator + self.number + self.unit


def amounts_in(text: str) -> list[Amount]:
    amounts = []
    for found in re.finditer(_AMOUNT, text, re.ASCII):
        is_assignment = found[1] in (None, "=")
        operator, start = ("", found.start(2)) if is_assignment else (found[1], found.start())
        amounts.append(Amount(operator, found[2], found[3], start, found.end()))
    return amounts


def numbers_in(text: str) -> set[str]:
    return {amount.number for amount in amounts_in(text)}


class UserMessage:
    def __init__(self, whole: str, project: Project) -> None:
        self._project = project
        # Piped text is quoted above what was typed, and attached files follow it.
        typed = re.sub(r"\A(?:>.*\n)+\n", "", whole.partition(_ATTACHMENT)[0])
        self.text = typed[-_MAX_CHARS:].strip()
        self.has_data = self.text != whole.strip()
        words = (word.rstrip(".").removeprefix("./") for word in re.findall(_WORD, self.text))
        self.words = [word for word in dict.fromkeys(words) if re.search(r"\w", word)]
        self.names = list(dict.fromkeys(re.findall(r"[A-Za-z_$][\w$]*", self.text, re.ASCII)))
        self._quoted = ["".join(groups) for groups in re.findall(_QUOTED, self.text)]
        self.amounts = amounts_in(re.sub(r"(?<=\d),(?=\d{3}\b)", "", self.text))

    @cached_property
    def quotations(self) -> list[str]:
        """What is in quotes, but for the names of files."""
        return [one for one in self._quoted if not self._files_named(one)]

    @cached_property
    def identifiers(self) -> list[str]:
        """The names that are written as code is, and as no word of a sentence would be."""
        return [name for name in self.names if is_compound(name) or self._is_code(name)]

    def _is_code(self, name: str) -> bool:
        if name[0].isupper():  # A sentence starts with a capital too.
            return not self.text.startswith(name) or bool(self._project.files_defining(name))
        written = re.escape(name)
        return bool(re.search(rf"`{written}\b|\b{written}\(|\)\.{written}\b", self.text))

    @cached_property
    def excerpts(self) -> list[str]:
        """Every run of a few of its words: what a model may copy from it."""
        words = self.text.split()
        runs = (
            " ".join(words[start : start + length])
            for length in range(1, _LONGEST_EXCERPT + 1)
            for start in range(len(words) - length + 1)
        )
        bare = (re.sub(r"(?<=\S)[.,;:!?]$", "", run) for run in runs)
        return list(dict.fromkeys([*self.quotations, *self.words, *bare]))[:_MAX_EXCERPTS]

    @cached_property
    def files(self) -> list[str]:
        """The files that it names, in its order. Of several with one name, the shallowest."""
        found = map(self._files_named, (*self._quoted, *self.words))
        return list(dict.fromkeys(files[0] for files in found if files))

    def _files_named(self, word: str) -> list[str]:
        may_be_file = re.search(r"[./]", word) or self._project.exists(word)
        return self._project.files_named(word) if may_be_file else []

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
        # Within a longer quotation, it is part of some text.
        texts = " ".join(one for one in self._quoted if " " in one).split()
        words = (one for one in self.words if re.fullmatch(_FILE_NAME, one) and one not in texts)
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

    @cached_property
    def hinted_modules(self) -> list[str]:
        """Source files that it names without their ending, such as `utils`."""
        sources = (file for file in self._project.texts if is_code(file) and not is_test(file))
        names = {name.lower() for name in self.names}
        return [one for one in sources if Path(one).stem.strip("_").lower() in names]

    @property
    def is_vague(self) -> bool:
        """Whether it names no file, name of code, number or text."""
        paths = self.files or self.hinted_files or self.new_paths
        return not (paths or self.identifiers or self.amounts or self.quotations)

    @cached_property
    def points_at_code(self) -> bool:
        """Whether it gives a value, or names a file or a definition that is not a test's."""
        defining = (
            file for name in self.identifiers for file in self._project.files_defining(name)
        )
        files = (*self.files, *self.hinted_files, *self.new_paths, *defining)
        has_value = self.amounts or any(" " in one or one.isalpha() for one in self.quotations)
        return bool(has_value) or not all(map(is_test, files))

    def is_echoed_in(self, lines: Sequence[str]) -> bool:
        """A model that is lost writes the message itself into the file."""
        return any(self.text.lower()[:40] in line.lower() for line in lines)


def is_compound(name: str) -> bool:
    """Such a name is no word of ordinary prose."""
    return bool(re.search(r"_|[a-z][A-Z]", name))


def _is_file_name(word: str) -> bool:
    """`Job.seconds` has the form of one too, but no ending that files have."""
    name = os.path.basename(word)
    is_known = mimetypes.guess_type(name)[0] or is_code(name) or name.endswith(_OTHER_ENDINGS)
    return bool(is_known) or "/" in word or name.startswith(".")
