"""Taking back what calls did to a git folder: all of its state together, or none of it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chi.core.text import plural
from chi.workspace.checkpoints import calls, contents
from chi.workspace.checkpoints.calls import RESTORES
from chi.workspace.checkpoints.git_commands import ask_git, index_entries, index_with
from chi.workspace.checkpoints.git_layout import (
    INCIDENTAL,
    INDEX,
    OBJECT,
    REMOTE,
    STATE,
    GitFile,
    git_file,
)
from chi.workspace.checkpoints.history import NetChange, way_back
from chi.workspace.checkpoints.store import Checkpoints, ContentGoneError
from chi.workspace.checkpoints.versions import (
    FILE,
    LEFT_OUT,
    PIECE_BYTES,
    FileChange,
    OnDisk,
    Version,
    kind_of,
    same,
)

_MAX_COMMITS = 200
_OBJECT_ID = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?")
# What the reflog says when HEAD moves to a commit that has just been made.
_MAKES_A_COMMIT = re.compile(
    r"(commit|cherry-pick|revert|am)\b(?!.*: fast-forward$)|[^:]*: Merge made by"
    r"|[^:]*\((pick|reword|edit|squash|fixup|continue)\)"
)


class _RefMove(NamedTuple):
    old: str
    new: str
    message: str


class RepositoryPlan:
    """Objects are brought back and never removed, so that /redo finds its commits."""

    def __init__(
        self, checkpoints: Checkpoints, repository: Path, files: Mapping[Path, list[NetChange]]
    ) -> None:
        self._checkpoints, self._repository, self._files = checkpoints, repository, files
        # The calls made the repository, so all of it goes.
        self._is_new = repository in files and files[repository][0].change.before is None
        self.changes: list[FileChange] = []
        # The changes that only bring back objects. They are safe even in a conflict.
        self.repairs: list[FileChange] = []
        self.lost: dict[Path, str] = {}
        # Why the repository can't be taken back; empty if it can.
        self.conflict = ""
        self.is_unsure = self._matters = False
        try:
            for path, nets in files.items():
                self._add(git_file(repository, path), path, nets)
            if self._matters:
                self.conflict = next(self._objections(), self.conflict)
        except ContentGoneError as error:
            self.lost[repository], self._matters, self.conflict = str(error), False, ""
        if not self._matters:
            self.changes = []

    def _add(self, file: GitFile, path: Path, nets: list[NetChange]) -> None:
        disk, (_, first, _, _), last = OnDisk(path), nets[0].change, nets[-1].change.after
        if first and first.kind == LEFT_OUT:
            if not disk.holds(first) and not nets[0].is_unsure:
                self.lost[path] = first.ref
            return
        way = way_back(nets, disk.holds, with_unsure=True)
        change = FileChange(path, way.now, way.target, self._repository)
        if all(net.change.is_folder for net in nets):
            self._plan(change, nets, matters=first is not None)
        elif file.role == INDEX:
            self._add_index(change, nets, disk, is_blocked=way.is_blocked)
        elif self._is_new:
            self._plan(change, nets, matters=True)
            if way.is_blocked and file.role == STATE:
                self._block(file, nets)
        elif file.role == OBJECT:
            if first and not same(way.now, way.target):
                self._plan(change, nets, matters=True)
                self.repairs.append(change)
        elif file.role in (REMOTE, INCIDENTAL):
            is_damage = first is not None and (last is None or last.size < first.size)
            if is_damage or file.role == INCIDENTAL:
                is_worth_it = file.role == REMOTE or file.name.startswith("logs/")
                self._plan(change, nets, matters=is_damage and is_worth_it)
        elif way.is_blocked and first and not disk.status and self._is_packed(file, last):
            # `git gc` has only moved the ref, and a ref's own file outranks `packed-refs`.
            self._plan(change._replace(before=None, after=first), nets, matters=True)
        elif way.is_blocked:
            self._block(file, nets)
        else:
            self._plan(change, nets, matters=True)

    def _is_packed(self, file: GitFile, version: Version | None) -> bool:
        line = os.fsencode(f"{_text(self._checkpoints, version)} {file.name}")
        with suppress(OSError):
            return line in (file.git_folder / "packed-refs").read_bytes().splitlines()
        return False

    def _plan(self, change: FileChange, nets: Sequence[NetChange], *, matters: bool) -> None:
        if not same(change.before, change.after):
            self.changes.append(change)
            self._matters |= matters
            self.is_unsure |= matters and any(net.is_unsure for net in nets)

    def _block(self, file: GitFile, nets: Sequence[NetChange]) -> None:
        self._matters = True
        self.is_unsure |= all(net.is_unsure for net in nets)
        self.conflict = self.conflict or f"{_title(file.name)} has changed since"

    def _add_index(
        self, change: FileChange, nets: list[NetChange], disk: OnDisk, *, is_blocked: bool
    ) -> None:
        """Entry by entry, so that what someone else has staged since stays staged."""
        repository, content = self._repository, self._checkpoints.content
        current = change.path.read_bytes() if kind_of(disk.version) == FILE else b""
        now = index_entries(repository, current)
        start = index_entries(repository, content(nets[0].change.before))
        # git takes a missing index for an empty one, and an empty file for a broken one.
        is_empty_file = disk.status is not None and not current
        if now is not None and now == start and not (self._is_new or is_empty_file):
            return
        if not is_blocked:
            self._plan(change, nets, matters=True)
            return
        wanted = dict(now or {})
        for net in reversed(nets):
            before, after = (index_entries(repository, content(at)) for at in net.change[1:3])
            if now is None or before is None or after is None:
                self._block(git_file(repository, change.path), nets)
                return
            for name in before.keys() | after.keys():
                if wanted.get(name) == after.get(name):
                    wanted[name] = before.get(name, ())
            wanted = {name: rows for name, rows in wanted.items() if rows}
        target = nets[0].change.before
        if wanted == now and wanted != start:
            return
        if wanted != start:
            if (merged := index_with(repository, current, now or {}, wanted)) is None:
                self._block(git_file(repository, change.path), nets)
                return
            target = self._stored(merged)
        self._plan(change._replace(before=disk.version, after=target), nets, matters=True)

    def _stored(self, data: bytes) -> Version:
        pieces = [data[at : at + PIECE_BYTES] for at in range(0, len(data), PIECE_BYTES)]
        ref, size = self._checkpoints.log.database.write(lambda db: contents.put_pieces(db, pieces))
        return Version(FILE, ref, 0o644, size, store=calls.NAME)

    def _objections(self) -> Iterator[str]:
        planned = {git_file(self._repository, one.path): one for one in self.changes}
        for path, nets in self._files.items():
            file = git_file(self._repository, path)
            if file.name == "logs/HEAD":
                yield from self._built_on(file.git_folder, nets, planned)
        for file, change in planned.items():
            if file.role == INDEX and os.path.exists(f"{change.path}.lock"):
                yield "git is at work in it, or has left index.lock"
            if file.role == STATE and (file.name == "HEAD" or file.name.startswith("refs/")):
                yield from self._unsafe_ref(file, change)

    def _built_on(
        self, folder: Path, nets: Sequence[NetChange], planned: Mapping[GitFile, FileChange]
    ) -> Iterator[str]:
        ours = {file.name for file in planned if file.role in (STATE, REMOTE)}
        # The lines that a restore brings back into the reflog are not of new commits.
        logs = [net.change for net in nets if any(one.tool not in RESTORES for one in net.calls)]
        moves = [move for log in logs for move in _ref_moves(self._checkpoints, log)]
        made = [move.new for move in moves if _MAKES_A_COMMIT.match(move.message)]
        yield from self._refs_that_hold(folder, made, ours)
        log = self._checkpoints.content(nets[-1].change.after).splitlines()
        left_at = os.fsdecode(log[-1]).split()[1:2] if log else []
        head = os.fsdecode(ask_git(folder, "rev-parse", "--verify", "HEAD") or b"").split()
        has_moved = not OnDisk(folder / "logs/HEAD").holds(nets[-1].change.after)
        if ours and has_moved and head and head != left_at:
            yield "HEAD has moved on since"

    def _refs_that_hold(self, folder: Path, commits: list[str], ours: set[str]) -> Iterator[str]:
        """`ours` are the git files that go back with the commits."""
        for commit in commits[:_MAX_COMMITS]:
            found = ask_git(folder, "for-each-ref", "--format=%(refname)", "--contains", commit)
            for ref in os.fsdecode(found or b"").split():
                is_ours = ref in ours or ("packed-refs" in ours and not (folder / ref).exists())
                if not ref.startswith("refs/remotes/"):
                    if not is_ours:
                        yield f"commit {commit[:7]} has been built on, in {_title(ref)}"
                elif not (ref.endswith("/HEAD") or (is_ours and self._is_new)):
                    yield f"commit {commit[:7]} has been pushed to {_title(ref)}"

    def _unsafe_ref(self, file: GitFile, change: FileChange) -> Iterator[str]:
        folder, commit = file.git_folder, _text(self._checkpoints, change.after)
        if _OBJECT_ID.fullmatch(commit) and not self.repairs:
            found = ask_git(folder, "cat-file", "--batch-check", stdin=commit.encode())
            if found and b"missing" in found:
                yield f"git has dropped commit {commit[:7]} since"
        logged = {git_file(self._repository, path).name for path in self._files}
        if f"logs/{file.name}" in logged and "logs/HEAD" not in logged:
            with suppress(OSError):
                if os.fsdecode((folder / "HEAD").read_bytes()).split() == ["ref:", file.name]:
                    yield f"{_title(file.name)} has been checked out since"


def _ref_moves(checkpoints: Checkpoints, log: FileChange) -> list[_RefMove]:
    """The lines that a change added to a reflog."""
    earlier = set(checkpoints.content(log.before).splitlines())
    added = (line for line in checkpoints.content(log.after).splitlines() if line not in earlier)
    rows = (re.match(r"(\w+) (\w+) [^\t]*\t?(.*)", os.fsdecode(line)) for line in added)
    return [_RefMove(*row.groups()) for row in rows if row]


def files_checked_out(
    checkpoints: Checkpoints, tree: Path, changes: Sequence[FileChange]
) -> set[Path]:
    """The files that git wrote if it made these changes: by moving HEAD, or by using the stash."""
    files: set[Path] = set()
    for change in changes:
        if not change.repository:
            continue
        file = git_file(change.repository, change.path)
        with suppress(ContentGoneError):
            for commits in _checked_out(checkpoints, file, change):
                command = ("diff-tree", "-r", "-z", "--name-only", "--root", *commits)
                names = os.fsdecode(ask_git(file.git_folder, *command) or b"").split("\0")
                files.update(tree / name for name in names if name)
    return files | {folder for file in files for folder in file.parents}


def _checked_out(checkpoints: Checkpoints, file: GitFile, log: FileChange) -> Iterator[list[str]]:
    """Pairs of commits that the work tree went between, or one whose files all came or went."""
    if file.name == "logs/HEAD":
        for move in _ref_moves(checkpoints, log):
            if not move.message.startswith("commit"):
                yield [move.old, move.new]
    elif file.name == "logs/refs/stash":
        for move in (*_ref_moves(checkpoints, log), *_ref_moves(checkpoints, log.reversed())):
            yield [f"{move.new}^", move.new]
            yield [f"{move.new}^3"]  # The untracked files, if it has any.


def is_refresh(checkpoints: Checkpoints, change: FileChange) -> bool:
    """Whether it is only what `git status` does to an index."""
    if not change.repository or git_file(change.repository, change.path).role != INDEX:
        return False
    try:
        before, after = (checkpoints.content(version) for version in change[1:3])
    except ContentGoneError:
        return False
    entries = index_entries(change.repository, before)
    return entries is not None and entries == index_entries(change.repository, after)


def describe(checkpoints: Checkpoints, changes: Sequence[FileChange]) -> list[str]:
    """What these changes do to one repository, a line for each thing that people know of."""
    lines, others = [], 0
    folder = changes[0].repository
    assert folder
    packed = _packed_refs(checkpoints, folder / "packed-refs", changes)
    for change in changes:
        if change.is_folder or change.repository is None:
            continue
        file = git_file(change.repository, change.path)
        is_inner = file.git_folder != change.repository
        title = f"{_title(file.name)} of {file.git_folder.name}" if is_inner else _title(file.name)
        if file.role == STATE and re.match(r"HEAD$|refs/(?!stash$)", file.name):
            old, new = (
                _pointer(checkpoints, version) if version else refs.get(file.name, "none")
                for version, refs in zip(change[1:3], packed, strict=True)
            )
            for refs in packed:
                refs.pop(file.name, None)
            if old == new != "damaged":
                others += 1
            else:
                lines.append(f"{title}: {old} → {new}")
        elif file.role in (STATE, INDEX) and file.name not in ("refs/stash", "packed-refs"):
            lines.append(title)
        elif file.role in (STATE, OBJECT) or file.name.startswith("logs/"):
            others += 1
    for name in sorted(packed[0].keys() | packed[1].keys()):
        old, new = (refs.get(name, "none") for refs in packed)
        if old != new and name != "refs/stash" and not (folder / name).exists():
            lines.append(f"{_title(name)}: {old} → {new}")
    if others and not lines:
        return [f"{plural(others, 'file')} of objects, packed refs and reflogs"]
    return lines


def _packed_refs(
    checkpoints: Checkpoints, file: Path, changes: Sequence[FileChange]
) -> list[dict[str, str]]:
    """The packed refs before and after. They count for a ref that has no file of its own."""
    texts = [b"", b""]
    with suppress(OSError, ContentGoneError):
        if change := next((one for one in changes if one.path == file), None):
            texts = [checkpoints.content(version) for version in change[1:3]]
        else:
            texts = [file.read_bytes()] * 2
    rows = (re.findall(r"(?m)^(\w{7})\w+ (refs/.+)", os.fsdecode(text)) for text in texts)
    return [{name: commit for commit, name in found} for found in rows]


def _text(checkpoints: Checkpoints, version: Version | None) -> str:
    is_short = version is not None and version.size < 1000
    return os.fsdecode(checkpoints.content(version)).strip() if is_short else ""


def _pointer(checkpoints: Checkpoints, version: Version | None) -> str:
    try:
        text = _text(checkpoints, version)
    except ContentGoneError:
        return "unknown"
    if text.startswith("ref: "):
        return text.removeprefix("ref: ").removeprefix("refs/heads/")
    if _OBJECT_ID.fullmatch(text):
        return text[:7]
    return "damaged" if version else "none"


def _title(name: str) -> str:
    if name in ("refs/stash", "logs/refs/stash", "index"):
        return f"the {os.path.basename(name)}"
    for prefix, kind in (("refs/heads/", "branch "), ("refs/tags/", "tag "), ("refs/remotes/", "")):
        if name.startswith(prefix):
            return kind + name.removeprefix(prefix)
    return name
