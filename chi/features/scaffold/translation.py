"""A lean tool's call as a standard one, so that hooks, guards and undo see what really happens."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from chi.core.errors import ToolError
from chi.core.text import plural
from chi.engine.tool import Arguments
from chi.features.scaffold.doubts import doubt_about_edit, loses_content, places
from chi.features.scaffold.folder import Folder
from chi.features.scaffold.lookup import best_lines
from chi.features.scaffold.tools import narrowed
from chi.models.types import ToolSpec

SMALL_CHARS = 3000
_MOST_LINES = 5
_REMINDER_CHARS = 400
_HEADING = re.compile(r"[:{\[]\s*$|^\[.*\]\s*$")
_LISTED_FILES = 30
_RUNNERS = {".py": "python3", ".sh": "sh"}


class Standard(NamedTuple):
    tool: str
    arguments: dict[str, Any]
    # What the model reads before and after the result.
    before: str = ""
    after: str = ""
    # Stands for the output of a command that succeeds.
    report: str = ""
    # The next reply must be one of these calls: at once, or only if it begins to talk instead.
    then: Sequence[ToolSpec] = ()
    forces: bool = False


class Translator:
    """For one turn. `seen` maps a path to its text as the model last saw it."""

    def __init__(self, folder: Folder, seen: dict[str, str], uses: Callable[[str], bool]) -> None:
        self._folder, self._seen, self._uses = folder, seen, uses
        self._remark = ""
        self._looked_at: set[str] = set()

    def translate(self, name: str, arguments: Arguments) -> Standard:
        self._remark = ""
        standard: Standard = getattr(self, name)(**arguments)
        return standard._replace(before=self._remark + standard.before)

    def read_file(self, path: str, **_: Any) -> Standard:
        return self._show(self._find(path))

    def look_first(self, edits: Sequence[Arguments]) -> Standard | None:
        """What to show in place of doubtful edits to a file that the model hasn't read.

        Left in the history, such a guess is copied into the next try.
        """
        for edit in edits:
            self._remark = ""
            try:
                path = self._find(edit["path"])
            except ToolError:
                return None
            text = self._folder.text(path)
            if text and path not in self._looked_at and self._doubt(text, edit):
                hints = [each["old_text"] for each in edits]
                return self._show_to_edit(path, text, hints, "Now call edit_file")
        return None

    def edit_file(self, path: str, old_text: str, new_text: str, **_: Any) -> Standard:
        if self._is_new(path):
            raise NeedsCallError(f"there is no {path} yet; call create_file", "create_file", path)
        path = self._find(path)
        text = self._folder.text(path)
        edit: dict[str, Any] = {"path": path, "old_text": old_text, "new_text": new_text}
        if not text or not self._uses("look_first"):
            return Standard("edit", edit)
        if doubt := self._doubt(text, edit):
            advice = f"Nothing was changed: {doubt}. Call edit_file again"
            return self._show_to_edit(path, text, [old_text], advice)._replace(forces=True)
        (start,) = places(text, old_text)
        # Whole lines, since the text may also be part of another word.
        head, tail = text[:start], text[start + len(old_text) :]
        changed = head.rpartition("\n")[2] + new_text + tail.partition("\n")[0]
        first = head.count("\n") + 1
        lines = {"start_line": first, "end_line": first + old_text.count("\n")}
        whole = head.rpartition("\n")[2] + old_text + tail.partition("\n")[0]
        if not changed.strip():
            return Standard("edit", {"path": path, **lines, "new_text": ""})
        return Standard("edit", {"path": path, **lines, "old_text": whole, "new_text": changed})

    def _doubt(self, text: str, edit: Arguments) -> str | None:
        return doubt_about_edit(text, edit["old_text"], edit["new_text"], self._folder.message)

    def _show_to_edit(self, path: str, text: str, hints: Sequence[str], advice: str) -> Standard:
        """Given a whole file, a tiny model edits its first line."""
        self._looked_at.add(path)
        lines = [line for hint in hints for line in self._telling_lines(path, hint)]
        lines = [line for line in dict.fromkeys(lines) if not _HEADING.search(line)]
        shown = self._show_lines(path, lines) if lines else self._show(path)
        choices = [line.strip() for line in lines] or self._lines(path, text)
        said = f"The user said: {self._folder.message[-_REMINDER_CHARS:]}"
        return shown._replace(
            after=f"{advice}, with the old line and the new line. {said}",
            then=[narrowed("edit_file", path=[path], old_text=choices)],
        )

    def add_line(self, path: str, line: str, **_: Any) -> Standard:
        line = line.strip("\n")
        if self._is_new(path):
            return self.create_file(path, line)
        path = self._find(path)
        text = self._folder.text(path)
        if text is None:
            raise ToolError(f"{path} is not a small text file; use run_command")
        if not text:
            return Standard("write", {"path": path, "content": f"{line}\n"})
        lines = text.removesuffix("\n").split("\n")
        where = {"path": path, "start_line": len(lines)}
        report = f"Added the line to the end of {path}."
        return Standard("edit", where | {"new_text": f"{lines[-1]}\n{line}\n"}, report=report)

    def remove_line(self, path: str, line: str, **_: Any) -> Standard:
        path = self._find(path)
        text = self._folder.text(path)
        if text is None:
            raise ToolError(f"{path} is not a small text file; use run_command")
        lines, wanted = text.split("\n"), line.strip()
        found = [at for at, each in enumerate(lines, 1) if each.strip() == wanted]
        if not found and self._folder.said(wanted):
            found = [at for at, each in enumerate(lines, 1) if wanted.lower() in each.lower()]
        if wanted and len(found) == 1:
            report = f"Removed from {path}: {lines[found[0] - 1].strip()}"
            removal = {"path": path, "start_line": found[0], "new_text": ""}
            return Standard("edit", removal, report=report)
        choice = narrowed("remove_line", path=[path], line=self._lines(path, text))
        if os.path.basename(wanted) == os.path.basename(path):
            choice = narrowed("delete_file", path=[path])
        advice = f"Nothing is changed yet: {plural(len(found), 'line')} match. Call {choice.name}."
        return self._show(path)._replace(after=advice, then=[choice], forces=True)

    def create_file(self, path: str, content: str, **_: Any) -> Standard:
        path = self._new_path(path)
        if content and not content.endswith("\n"):
            content += "\n"
        loses = loses_content(self._folder.text(path) or "", content)
        return self.write(path, content, loses=loses)

    def write(self, path: str, content: str, *, loses: bool = False) -> Standard:
        """Never over content that the model hasn't seen, nor as a way to change one line."""
        folder, text = self._folder, self._folder.text(path)
        if folder.exists(path) and text != "" and not folder.is_folder(path):
            if text is None:
                raise ToolError(f"{path} exists and is not small text; delete_file removes it")
            if loses or not self._has_seen(path, text):
                advice = "Not written: the file exists. Use add_line to append, or edit_file."
                change = narrowed("edit_file", path=[path], old_text=self._lines(path, text))
                choices = [change, narrowed("add_line", path=[path])]
                return self._show(path)._replace(after=advice, then=choices, forces=True)
        return Standard("write", {"path": path, "content": content})

    def rename_file(self, old_name: str, new_name: str, **_: Any) -> Standard:
        source, target = self._existing(old_name), self._new_path(new_name)
        if "/" not in target and not self._folder.is_folder(target):
            target = os.path.join(os.path.dirname(source), target)
        return self._transfer("mv -n", "Moved", source, target)

    def move_file(self, path: str, folder: str, **_: Any) -> Standard:
        source, target = self._existing(path), self._new_path(folder, folder=True)
        if not os.path.splitext(target)[1]:
            target = os.path.join(target, "")
        return self._transfer("mv -n", "Moved", source, target)

    def copy_file(self, source: str, destination: str, **_: Any) -> Standard:
        source, target = self._existing(source), self._new_path(destination)
        return self._transfer("cp -Rn", "Copied", source, target)

    def delete_file(self, path: str, **_: Any) -> Standard:
        if not (meant := self._folder.meant(path) if self._uses("paths") else path):
            raise self._missing(path)
        self._note(path, meant)
        return Standard("execute", {"command": f"rm {_word(meant)}"}, report=f"Deleted {meant}.")

    def run_command(self, command: str, **_: Any) -> Standard:
        folder = self._folder

        def mended(found: re.Match[str]) -> str:
            word = found[0]
            if folder.exists(word) or not (meant := folder.meant(word)):
                return word
            self._note(word, meant)
            return _word(meant)

        # Only the script that it runs: any other word may name a file that it is to make.
        script = r"(?:^|(?<=^sh )|(?<=^bash )|(?<=^node )|(?<=^python )|(?<=^python3 ))"
        if self._uses("paths"):
            command = re.sub(rf"{script}[\w./-]+\.(?:py|sh|js)(?!\S)", mended, command.strip())
            first = command.partition(" ")[0]
            runner = _RUNNERS.get(os.path.splitext(first)[1])
            runs = "/" in first and os.access(folder.cwd / first, os.X_OK)
            if runner and folder.exists(first) and not runs:
                command = f"{runner} {command}"
        return Standard("execute", {"command": command})

    def _transfer(self, program: str, verb: str, source: str, target: str) -> Standard:
        folder = self._folder
        if target.endswith("/") or folder.is_folder(target):
            target = os.path.normpath(os.path.join(target, os.path.basename(source.rstrip("/"))))
        if folder.exists(target):
            raise ToolError(f"{target} exists already, so nothing was changed")
        command = f"{program} {_word(source)} {_word(target)}"
        if (parent := os.path.dirname(target)) and not folder.exists(parent):
            command = f"mkdir -p {_word(parent)} && {command}"
        return Standard("execute", {"command": command}, report=f"{verb} {source} to {target}.")

    def _show(self, path: str) -> Standard:
        """A small file whole; of a large one, the lines that the message is about."""
        text = self._folder.text(path)
        if not text:
            return Standard("read", {"path": path})
        if len(text) > SMALL_CHARS and (lines := self._telling_lines(path)):
            return self._show_lines(path, lines)
        size = plural(len(text.splitlines()), "line")
        return Standard("read", {"path": path}, f"{path} has {size}:\n")

    def _show_lines(self, path: str, lines: Sequence[str]) -> Standard:
        pattern = "|".join(f"^{re.escape(line)}$" for line in lines)
        return Standard("grep", {"pattern": pattern, "path": path}, f"From {path}:\n")

    def _telling_lines(self, path: str, hint: str = "") -> list[str]:
        if not self._uses("lookup"):
            return []
        hits = best_lines(self._folder, [path], os.path.basename(path), hint)
        return [hit.line for hit in hits[:_MOST_LINES] if hit.score > 0.9 * hits[0].score]

    def _lines(self, path: str, text: str) -> list[str]:
        """Those that the model is shown, as it would quote them."""
        lines = (len(text) > SMALL_CHARS and self._telling_lines(path)) or text.split("\n")
        return [line.strip() for line in lines if line.strip()]

    def _has_seen(self, path: str, text: str) -> bool:
        return self._seen.get(os.path.normpath(path)) == text

    def _is_new(self, path: str) -> bool:
        return self._folder.said(path) and "." in path and not self._folder.meant(path)

    def _existing(self, path: str) -> str:
        """What the model meant; failing that, the one file that the message names."""
        folder = self._folder
        if not self._uses("paths"):
            return path
        meant = folder.meant(path)
        if meant is None and not folder.said(path) and len(named := folder.named()) == 1:
            meant = named[0]
        if meant is None:
            raise self._missing(path)
        self._note(path, meant)
        return meant

    def _find(self, path: str) -> str:
        """As `_existing`; failing that, the file that the message is most about."""
        try:
            return self._existing(path)
        except ToolError:
            folder = self._folder
            if not self._uses("lookup") or (folder.said(path) and "." in path):
                raise
            if not (hits := best_lines(folder, folder.named() or folder.files)):
                raise
            self._note(path, hits[0].path)
            return hits[0].path

    def _new_path(self, path: str, *, folder: bool = False) -> str:
        if not self._uses("paths"):
            return path
        self._note(path, meant := self._folder.new_path(path, folder=folder))
        return meant

    def _note(self, given: str, meant: str) -> None:
        if os.path.normpath(given) != os.path.normpath(meant):
            self._remark += f"(Used {meant} for {given}.)\n"

    def _missing(self, path: str) -> ToolError:
        files = sorted(self._folder.files, key=lambda file: file.count("/"))
        listed = ", ".join(files[:_LISTED_FILES]) + ", …" * (len(files) > _LISTED_FILES)
        return ToolError(f"there is no {path}. The files here: {listed or 'none'}")


class NeedsCallError(ToolError):
    """The error has one cure, which the next reply is held to."""

    def __init__(self, problem: str, tool: str, path: str) -> None:
        super().__init__(problem)
        self.then = [narrowed(tool, path=[path])]


def _word(path: str) -> str:
    """For the shell, which must take it neither for several words nor for an option."""
    return shlex.quote(os.path.expanduser(f"./{path}" if path.startswith("-") else path))
