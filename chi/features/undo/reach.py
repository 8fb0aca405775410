"""What a command line says that it changes, and what of that it would destroy."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from chi.guardrails import programs
from chi.guardrails.readers import reads
from chi.guardrails.removals import spellings
from chi.guardrails.script import Part, Script
from chi.workspace.checkpoints.calls import Reach

_MAX_MATCHES = 10_000
# Programs that change no file. `cd` isn't listed, as a line may or may not get to it.
_HARMLESS = ("sleep", "exit", ":", "wait", "break", "continue")
_QUICK = ("sed", "tee", "touch", "mkdir", "chmod")
# Programs that change only the paths that they name, if given only these options.
_PLAIN_OPTIONS = {
    "rm": "-r -R -f -v -d",
    "mv": "-f -n -v",
    "cp": "-r -R -f -n -v -a -p",
    "mkdir": "-p -v",
    "touch": "",
    "tee": "-a",
}
_COMPRESSORS = ("gzip", "gunzip", "bzip2", "bunzip2", "xz", "unxz", "zstd", "lzma", "compress")
_OVERWRITERS = ("tee", "truncate", "sed", "shred", "unlink", *_COMPRESSORS)
_DROPS_GIT_OBJECTS = ("gc", "prune", "repack", "maintenance", "filter-branch", "filter-repo")
# What a package manager writes when it is told to change a project's dependencies.
_MANIFESTS = {
    "npm": "package.json package-lock.json",
    "pnpm": "package.json pnpm-lock.yaml",
    "yarn": "package.json yarn.lock",
    "uv": "pyproject.toml uv.lock",
    "poetry": "pyproject.toml poetry.lock",
    "cargo": "Cargo.toml Cargo.lock",
    "go": "go.mod go.sum",
    "bundle": "Gemfile Gemfile.lock",
}
_CHANGES_DEPENDENCIES = (
    "add",
    "get",
    "i",
    "install",
    "lock",
    "mod",
    "remove",
    "uninstall",
    "update",
)


class CommandReach:
    def __init__(self, line: str, cwd: Path, tree: Path) -> None:
        """`tree` is the work tree: what is moved out of it is gone from its checkpoints."""
        self._tree, self._paths, self._trees = tree, set[Path](), set[Path]()
        self._removed_from = set[Path]()
        # What it deletes or overwrites, with all that each holds.
        self.destroyed: set[Path] = set()
        parts = Script(line, cwd).parts
        self._is_complete = _shows_its_programs(line, parts)
        self._runs_git = False
        first_slow = next((at for at, part in enumerate(parts) if _may_be_slow(part)), 0)
        for part in parts[:first_slow]:
            self._add(part)
        early, self._paths = self._paths, set()
        for part in parts[first_slow:]:
            self._add(part)
        self._early = early - self._paths
        self._paths |= early

    @property
    def reach(self) -> Reach:
        named = self._paths, self._trees, self._removed_from, self._early
        paths, trees, removed_from, early = (sorted(map(str, each)) for each in named)
        return Reach(paths, trees, self._is_complete, self._runs_git, removed_from, early)

    def _add(self, part: Part) -> None:
        self._paths.update(self._located(part, part.writes))
        self.destroyed.update(self._located(part, part.empties))
        if not part.words or part.words[0] in _HARMLESS:
            return
        if part.words[0] != "cd" and reads(part.words):
            return
        name, *arguments = part.words
        flags, operands = programs.flags_and_operands(arguments)
        if name not in _PLAIN_OPTIONS or not flags <= set(_PLAIN_OPTIONS[name].split()):
            self._is_complete = False
        if name == "git":
            self._add_git(part)
        elif name == "rm" or (name == "find" and "-delete" in arguments):
            self._add_removal(part, operands)
        elif name in ("mv", "cp", "rsync", "install") and len(operands) > 1:
            self._add_transfer(part, operands[::-1] if "-t" in flags else operands)
        elif name in _MANIFESTS and operands[:1] and operands[0] in _CHANGES_DEPENDENCIES:
            self._paths.update(self._located(part, _MANIFESTS[name].split()))
        else:
            self._add_other(part, flags, operands)

    def _add_git(self, part: Part) -> None:
        self._runs_git = True
        options, (command, *arguments) = programs.split_git([*part.words, ""])
        if command in _DROPS_GIT_OBJECTS:
            self.destroyed.add(self._tree / ".git/objects")
        elif command in ("checkout", "restore", "rm", "mv") and not options:
            operands = filter(None, programs.flags_and_operands(arguments)[1])
            self._trees.update(self._located(part, operands, follow=False))

    def _add_removal(self, part: Part, operands: Sequence[str]) -> None:
        if part.words[0] == "find":
            removed = list(self._located(part, programs.found_paths(part.words)))
        else:
            words = operands if operands and "{}" not in operands else part.fed
            removed = list(self._located(part, words, follow=False))
        # With `find`, these are only the folders that it searches.
        self._removed_from.update(removed)
        self.destroyed.update(removed)

    def _add_transfer(self, part: Part, operands: Sequence[str]) -> None:
        sources = list(self._located(part, operands[:-1], follow=False))
        # `cp -r a/. b` and `rsync a/ b` fill `b` itself.
        ending = "/" if part.words[0] == "rsync" else "."
        merges = any(word.endswith(ending) for word in operands[:-1])
        for place in self._located(part, operands[-1:]):
            into_folder = place.is_dir() and not merges
            targets = [place / source.name for source in sources] if into_folder else [place]
            targets += [Path(os.path.realpath(target)) for target in targets]
            self._trees.update(targets)
            self.destroyed.update(targets)
            if part.words[0] == "mv":
                self._trees.update(sources)
                if not place.is_relative_to(self._tree):
                    self.destroyed.update(sources)

    def _add_other(self, part: Part, flags: set[str], operands: Sequence[str]) -> None:
        name, words = part.words[0], programs.files_changed(part.words)
        if name == "dd":
            words = [word[3:] for word in operands if word.startswith("of=")]
        elif name == "shred" or (name in _COMPRESSORS and not flags & {"-c", "-k", "-l", "-t"}):
            words = list(operands)
        changed = list(self._located(part, words))
        (self._trees if "-R" in flags else self._paths).update(changed)
        if name in _COMPRESSORS:
            for path in self._located(part, operands):
                packed = (Path(f"{path}.{suffix}") for suffix in ("gz", "bz2", "xz", "zst", "lzma"))
                self._paths.update((path.parent / path.stem, *packed))
        if name == "dd" or (name in _OVERWRITERS and "-a" not in flags):
            self.destroyed.update(changed)

    def _located(self, part: Part, words: Iterable[str], *, follow: bool = True) -> Iterator[Path]:
        """The paths that words name, and with `follow` also those that their links lead to."""
        for word in words:
            if (named := part.locate(word)) is None or re.search(r"[$`*?\[{]", word):
                self._is_complete = False
            if named is None:
                continue
            for path in _matches(part, word) or [named]:
                # An earlier part of the line may have replaced a link on the way to it.
                yield Path(os.path.normpath(path))
                if follow or word.endswith(("/", ".")):
                    yield Path(os.path.realpath(path))
                if path.name not in ("", ".."):
                    yield Path(os.path.realpath(path.parent), path.name)


def _may_be_slow(part: Part) -> bool:
    return bool(part.words) and not (part.words[0] in _QUICK or reads(part.words))


def _matches(part: Part, word: str) -> list[Path]:
    """What a word stands for, if it has braces or is a glob."""
    paths: list[Path] = []
    for spelling in spellings(part.expand(word)):
        found = islice(glob.iglob(spelling, root_dir=part.cwd), _MAX_MATCHES)
        paths += filter(None, map(part.locate, list(found) or [spelling]))
    return paths


def _shows_its_programs(line: str, parts: Sequence[Part]) -> bool:
    """A part's program is a bare name, whether that was `rm`, `xargs rm` or `./rm`."""
    if "PATH" in line or "<>" in line or any(map(programs.is_wrapper, re.findall(r"[\w-]+", line))):
        return False
    names = {part.words[0] for part in parts if part.words}
    return not any(re.search(rf"/{re.escape(name)}(?![\w./-])", line) for name in names)
