"""A lean tool's call as a standard one, so that hooks, guards and undo see what really happens."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Sequence

from chi.core.errors import ToolError
from chi.core.text import plural
from chi.engine.tool import Arguments
from chi.features.scaffold.doubts import doubt_about_edit, emptied_files, loses_content, places
from chi.features.scaffold.folder import Folder
from chi.features.scaffold.repair import PathRepair, shell_word
from chi.features.scaffold.showing import Showing
from chi.features.scaffold.standard import Expected, NeedsCallError, Standard
from chi.features.scaffold.tools import narrowed

_FILE_NAME = re.compile(r"[\w/-]{2,}\.[a-z]{2,4}")


class Translator:
    """For one turn. It has a method for each lean tool, and one that guards `write`."""

    def __init__(self, folder: Folder, techniques: Container[str]) -> None:
        self._folder, self._techniques = folder, techniques
        self._show = Showing(folder, techniques)
        self._paths = PathRepair(folder, techniques)
        self._shown_to_edit: set[str] = set()
        # The lines that this turn's calls were to write, by file.
        self._written: set[tuple[str, str]] = set()
        # The files that this turn's commands were the first to fill.
        self._outputs: set[str] = set()

    def translate(self, name: str, arguments: Arguments) -> Standard:
        self._paths.remarks = ""
        standard: Standard = getattr(self, name)(**arguments)
        return standard._replace(before=self._paths.remarks + standard.before)

    def look_first(self, edits: Sequence[Arguments]) -> Standard | None:
        """What to show in place of a first guess at an edit: left in, it would be copied."""
        for edit in edits:
            path = self._paths.likeliest(edit["path"])
            if path not in self._shown_to_edit and self._doubt(path, edit):
                self._shown_to_edit.add(path)
                if new := self._to_create():
                    return self._show.to_use(path, new)
                guesses = [each["old_text"] for each in edits]
                return self._show.to_edit(path, guesses, "Now call edit_file", again=False)
        return None

    def read_file(self, path: str) -> Standard:
        return self._show.to_read(self._paths.likeliest(path))

    def edit_file(self, path: str, old_text: str, new_text: str) -> Standard:
        if self._paths.is_new(path):
            cure = narrowed("create_file", path=[path])
            raise NeedsCallError(f"there is no {path} yet; call create_file", cure)
        path = self._paths.likeliest(path)
        edit = {"path": path, "old_text": old_text, "new_text": new_text}
        if doubt := self._doubt(path, edit):
            advice = f"Nothing was changed: {doubt}. Call edit_file again"
            return self._show.to_edit(path, [old_text], advice, again=True)
        text = self._folder.text(path) or ""
        if len(found := places(text, old_text)) != 1:
            return Standard("edit", edit)
        # As whole lines, since the text may also be part of another word.
        head, tail = text[: found[0]], text[found[0] + len(old_text) :]
        lead, rest, first = head.rpartition("\n")[2], tail.partition("\n")[0], head.count("\n") + 1
        where = {"path": path, "start_line": first, "end_line": first + old_text.count("\n")}
        if not (changed := lead + new_text + rest).strip():
            return Standard("edit", where | {"new_text": ""})
        self._written.add((path, changed.strip()))
        return Standard("edit", where | {"old_text": lead + old_text + rest, "new_text": changed})

    def add_line(self, path: str, line: str) -> Standard:
        line = line.strip("\n")
        if self._paths.is_new(path):
            return self.create_file(path, line)
        path = self._paths.likeliest(path)
        if not (text := self._text(path)):
            return self.create_file(path, line)
        lines = text.removesuffix("\n").split("\n")
        if (path, line.strip()) in self._written and line.strip() in map(str.strip, lines):
            raise ToolError(f"{path} has that line now, so the work is done")
        self._written.add((path, line.strip()))
        last = {"path": path, "start_line": len(lines), "new_text": f"{lines[-1]}\n{line}\n"}
        return Standard("edit", last, report=f"Added the line to the end of {path}.")

    def remove_line(self, path: str, line: str) -> Standard:
        path = self._paths.likeliest(path)
        lines, wanted = self._text(path).split("\n"), line.strip()
        found = [at for at, each in enumerate(lines, 1) if wanted and each.strip() == wanted]
        if not found and self._folder.said(wanted):
            found = [at for at, each in enumerate(lines, 1) if wanted.lower() in each.lower()]
        if len(found) == 1:
            report = f"Removed from {path}: {lines[found[0] - 1].strip()}"
            removal = {"path": path, "start_line": found[0], "new_text": ""}
            return Standard("edit", removal, report=report)
        cure = narrowed("remove_line", path=[path], line=self._show.lines(path))
        if os.path.basename(wanted) == os.path.basename(path):
            cure = narrowed("delete_file", path=[path])
        advice = f"Nothing is changed yet: {plural(len(found), 'line')} match. Call {cure.name}."
        return self._show.to_read(path)._replace(after=advice, then=Expected([cure]))

    def create_file(self, path: str, content: str) -> Standard:
        path = self._paths.new(path)
        content += "\n" * bool(content and not content.endswith("\n"))
        if loses_content(self._folder.text(path) or "", content):
            return self._instead_of_writing(path)
        return self.write(path, content)

    def write(self, path: str, content: str) -> Standard:
        folder = self._folder
        is_file = folder.exists(path) and not folder.is_folder(path)
        if is_file and self._text(path) and not folder.has_seen(path):
            return self._instead_of_writing(path)
        return Standard("write", {"path": path, "content": content})

    def rename_file(self, old_name: str, new_name: str) -> Standard:
        source, target = self._paths.existing(old_name), self._paths.new(new_name)
        if "/" not in target and not self._folder.is_folder(target):
            target = os.path.join(os.path.dirname(source), target)
        return self._transfer("mv -n", "Moved", source, target)

    def move_file(self, path: str, folder: str) -> Standard:
        source, target = self._paths.existing(path), self._paths.new(folder, folder=True)
        if not os.path.splitext(target)[1]:
            target = os.path.join(target, "")
        return self._transfer("mv -n", "Moved", source, target)

    def copy_file(self, source: str, destination: str) -> Standard:
        source, target = self._paths.existing(source), self._paths.new(destination)
        return self._transfer("cp -Rn", "Copied", source, target)

    def delete_file(self, path: str) -> Standard:
        path = self._paths.exact(path)
        return Standard("execute", {"command": f"rm {shell_word(path)}"}, report=f"Deleted {path}.")

    def run_command(self, command: str) -> Standard:
        folder, repaired = self._folder, self._paths.command(command)
        is_users_own = command.strip() in folder.message
        for path in () if is_users_own else emptied_files(repaired, folder.cwd):
            if folder.is_blank(path):
                self._outputs.add(path)
            if path in self._outputs or folder.has_seen(path):
                continue
            if folder.text(path) is None:
                raise ToolError(f"not run, since {path} would be lost; write to another file")
            return self._instead_of_writing(path)
        return Standard("execute", {"command": repaired})

    def _to_create(self) -> str | None:
        """A file that the message names, and that isn't there."""
        names = (word for word in self._folder.words if _FILE_NAME.fullmatch(word))
        return next(filter(self._paths.is_new, names), None)

    def _doubt(self, path: str, edit: Arguments) -> str | None:
        text, message = self._folder.text(path), self._folder.message
        if not text or "look_first" not in self._techniques:
            return None
        return doubt_about_edit(path, text, edit["old_text"], edit["new_text"], message)

    def _text(self, path: str) -> str:
        if (text := self._folder.text(path)) is None:
            raise ToolError(f"{path} is not a small text file; use run_command")
        return text

    def _instead_of_writing(self, path: str) -> Standard:
        change = narrowed("edit_file", path=[path], old_text=self._show.lines(path))
        return self._show.to_read(path)._replace(
            after="Not written, since this would be lost. Use add_line to append, or edit_file.",
            then=Expected([change, narrowed("add_line", path=[path])]),
        )

    def _transfer(self, program: str, verb: str, source: str, target: str) -> Standard:
        folder = self._folder
        if target.endswith("/") or folder.is_folder(target):
            target = os.path.normpath(os.path.join(target, os.path.basename(source.rstrip("/"))))
        if folder.exists(target):
            raise ToolError(f"{target} exists already, so nothing was changed")
        command = f"{program} {shell_word(source)} {shell_word(target)}"
        if (parent := os.path.dirname(target)) and not folder.exists(parent):
            command = f"mkdir -p {shell_word(parent)} && {command}"
        return Standard("execute", {"command": command}, report=f"{verb} {source} to {target}.")
