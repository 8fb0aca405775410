"""Parses a command line into the simple commands that it would run, without wrappers."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from chi.core import paths
from chi.core.errors import ToolError
from chi.guardrails import programs, runners
from chi.guardrails.plain import split_plain

# Linux takes no longer argument. These limits also keep the analysis quick.
_MAX_CHARS = 128 << 10
_MAX_WORDS = 5000
_MAX_NESTING = 20
_PIPELINE_REACH = 16
_MAX_GUESSES, _MAX_MATCHES = 2000, 1000
_KNOWN_OUTPUT = r"(?:\$\(|`)\s*(pwd|git rev-parse --(?:show-toplevel|git-dir))\s*[)`]"


def _too_complex() -> ToolError:
    return ToolError(
        "the command is too long or too deeply nested to be checked; "
        "split it up, and create files with write"
    )


class Part(NamedTuple):
    """One simple command. Its words are unquoted, and the first is a bare program name."""

    words: Sequence[str]
    # This is None after a `cd` to a place that can't be known.
    cwd: Path | None
    variables: Mapping[str, str]
    # The files that its output is redirected to.
    writes: Sequence[str] = ()
    # Those of `writes` that it truncates.
    empties: Sequence[str] = ()
    # The files that its input is redirected from.
    reads: Sequence[str] = ()
    # The paths that the pipeline hands it, as `xargs` would.
    fed: Sequence[str] = ()

    @property
    def text(self) -> str:
        """The command in one normal spelling, without git's global options."""
        words = self.words
        if words and words[0] == "git":
            words = ["git", *programs.split_git(words)[1]]
        return " ".join(word if re.fullmatch(r"[^\s|]+", word) else f"'{word}'" for word in words)

    def expand(self, word: str) -> str:
        """Expand `~` and the known variables in a word."""

        def value(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            if name == "PWD":
                return str(self.cwd or found[0])
            return self.variables.get(name) or os.environ.get(name) or found[0]

        def output(found: re.Match[str]) -> str:
            place = self.cwd and (
                self.cwd if found[1] == "pwd" else paths.work_tree(self.cwd) or self.cwd
            )
            return f"{place}{'/.git' if found[1].endswith('dir') else ''}" if place else found[0]

        word = re.sub(_KNOWN_OUTPUT, output, word)
        return os.path.expanduser(re.sub(r"\$(?:(\w+)|\{(\w+)\})", value, word))

    def locate(self, word: str) -> Path | None:
        """The absolute path that a word names, if that can be known without running anything."""
        path = self.expand(word)
        if "$" in path or "`" in path or "\0" in path:
            return None
        return Path(path) if os.path.isabs(path) else self.cwd and self.cwd / path

    def files(self) -> Iterator[Path]:
        """Yield the existing files that the command names, and those that it would create."""
        name, *arguments = self.words or [""]
        made = [*self.writes, *(programs.files_changed(self.words) if name else ())]
        yield from filter(None, map(self.locate, made))
        named = (
            [] if name in ("echo", "printf") else [re.sub(r"^.*=|^@", "", at) for at in arguments]
        )
        if {"-c", "-e"} & set(arguments):  # Look inside code passed to an interpreter.
            named += re.findall(r"""['"]([^'"\s]+)['"]""", " ".join(arguments))
        for path in filter(None, map(self.locate, filter(None, {*named, *self.reads}))):
            yield from ([path] if os.path.lexists(path) else [])
            if glob.has_magic(path.name):
                found = glob.iglob(os.path.join(glob.escape(str(path.parent)), path.name))
                yield from map(Path, islice(found, _MAX_MATCHES))


class Script:
    """Follows a command line from left to right, as the shell would."""

    def __init__(self, line: str, cwd: Path) -> None:
        self.parts: list[Part] = []
        # A rule's `command` is searched for in these: the line, each part, and each pipeline.
        self.texts = [line]
        self._shell = Part((), cwd, {})
        self._pipeline: list[str] = []
        self._printed: str | None = None
        self._paths: Sequence[str] = [programs.UNKNOWN]
        self._depth = self._words = self._guesses = 0
        if len(line) > _MAX_CHARS:
            raise _too_complex()
        try:
            self.read(line)
        except RecursionError:
            raise _too_complex() from None

    def read(self, line: str) -> None:
        commands = split_plain(line)
        if commands is None:
            from chi.guardrails.syntax import walk

            walk(line, self)
            return
        for command in commands:
            self.run(command.words, piped=command.piped, reads=command.reads)

    @contextmanager
    def subshell(self) -> Iterator[None]:
        """Enter a subshell, in which a `cd` or an assignment ends with the block."""
        if self._depth >= _MAX_NESTING:
            raise _too_complex()
        outer = self._shell
        self._depth += 1
        yield
        self._depth -= 1
        self._shell = outer

    @contextmanager
    def substitution(self) -> Iterator[None]:
        """Enter a subshell whose output becomes a word, and so isn't part of the pipeline."""
        outer = self._pipeline, self._printed
        with self.subshell():
            yield
        self._pipeline, self._printed = outer

    def run(
        self,
        words: Sequence[str],
        *,
        piped: bool = False,
        writes: Sequence[str] = (),
        empties: Sequence[str] = (),
        reads: Sequence[str] = (),
        stdin: str | None = None,
        guessed: bool = False,
    ) -> None:
        if words and words[0].startswith("$") and "(" not in words[0]:
            words = [*self._shell.expand(words[0]).split(), *words[1:]]
        fed = self._paths if piped else [programs.UNKNOWN]
        part = self._unwrapped(
            self._shell._replace(words=words, writes=writes, empties=empties, reads=reads, fed=fed)
        )
        self.parts.append(part)
        if not part.words:
            self._shell = self._shell._replace(variables=part.variables)
            return
        self._pipeline = [*self._pipeline[-_PIPELINE_REACH:], part.text] if piped else [part.text]
        self.texts += dict.fromkeys([part.text, " | ".join(self._pipeline)])
        stdin = stdin or (self._printed if piped else None)
        self._printed = " ".join(part.words[1:]) if part.words[0] in ("echo", "printf") else stdin
        self._paths = programs.printed_paths(part.words, fed)
        self._apply_builtin(part)
        self._run_nested(part, stdin)
        if not guessed and runners.may_run_another(part.words):
            self._guess(part, stdin)

    def bind(self, name: str, value: str) -> None:
        """Set a loop's variable. For a substitution, use the path that its commands print."""
        if value.startswith(("$(", "`")) and self._shell.locate(value) is None:
            value = next(iter(self._paths), value)
        self._shell = _assign(self._shell, f"{name}={value}")

    def _guess(self, part: Part, stdin: str | None) -> None:
        earlier, stage = self._pipeline[:-1], self._pipeline[-1]
        for words in runners.later_commands(part.words):
            if (count := self._guesses + 1) > _MAX_GUESSES and not runners.is_followed(words):
                continue
            self._guesses, text = count, part._replace(words=words).text
            self.texts += dict.fromkeys([text, " | ".join([*earlier, text])])
            if runners.is_followed(words):
                with self.substitution():
                    self._shell, self._pipeline = part, earlier
                    paths_after, self._paths = self._paths, part.fed
                    self.run(words, piped=bool(earlier), stdin=stdin, guessed=True)
                    self._paths = paths_after
            elif words[0] in ("curl", "wget", "base64"):  # The rest of the pipeline reads this.
                stage = text
        for code in runners.quoted_commands(part.words):
            with self.substitution():
                self.read(code)
        self._pipeline = [*earlier, stage]

    def _unwrapped(self, part: Part) -> Part:
        while part.words:
            self._words += len(part.words)
            if self._words > _MAX_WORDS:
                raise _too_complex()
            first, *rest = part.words
            if programs.is_assignment(first):
                part = _assign(part, first)._replace(words=rest)
                continue
            part = part._replace(words=[programs.program_name(first), *rest])
            inner = programs.unwrap(part.words)
            if inner is None or not inner[0]:
                break
            # A rule may be about the wrapper itself: `^sudo `.
            self.texts.append(part.text)
            words, folder = inner
            part = part._replace(words=words, cwd=part.locate(folder) if folder else part.cwd)
        return part

    def _apply_builtin(self, part: Part) -> None:
        name, *arguments = part.words
        if name in ("cd", "pushd", "popd"):
            target = next(iter(programs.flags_and_operands(arguments)[1]), "~")
            known = name != "popd" and "-" not in arguments
            self._shell = self._shell._replace(cwd=part.locate(target) if known else None)
        elif name == "read" and arguments and part.fed:
            self._shell = _assign(self._shell, f"{arguments[-1]}={part.fed[0]}")
        elif name in ("export", "declare", "local", "readonly"):
            for word in filter(programs.is_assignment, arguments):
                self._shell = _assign(self._shell, word)

    def _run_nested(self, part: Part, stdin: str | None) -> None:
        code = programs.inline_script(part.words, stdin)
        found = programs.found_commands(part.words)
        if code or found:
            with self.substitution():
                self._shell = part
                self.read(code or "")
                for words in found:
                    self.run(words)


def _assign(part: Part, assignment: str) -> Part:
    name, _, value = assignment.partition("=")
    # The value is cut short, or `a=$a$a; a=$a$a; …` would fill the memory.
    return part._replace(variables={**part.variables, name: part.expand(value)[:4096]})
