"""Asking git about a repository that a model may have written, so that none of its programs run."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from chi.workspace.git_output import git_bytes

_SECONDS = 60

# For each path, its rows in `git ls-files --stage`: one, or several during a merge.
IndexEntries = dict[bytes, tuple[bytes, ...]]


def ask_git(git_folder: Path, *arguments: str, stdin: bytes = b"") -> bytes | None:
    """None if git fails or is missing."""
    env = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
    env |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
    words = (f"--git-dir={git_folder}", "-c", "protocol.allow=never", *arguments)
    try:
        return git_bytes(git_folder, *words, seconds=_SECONDS, stdin=stdin, env=env)
    except OSError:
        return None


def index_entries(repository: Path, index: bytes) -> IndexEntries | None:
    """What an index says, without the file times that `git status` renews. None if it is broken."""
    with _scratch_repository(repository, index) as scratch:
        listed = ask_git(scratch, "ls-files", "--stage", "-v", "-z")
    if listed is None:
        return None
    entries: IndexEntries = {}
    for row in listed.split(b"\0")[:-1]:
        facts, _, path = row.partition(b"\t")
        entries[path] = (*entries.get(path, ()), facts)
    return entries


def index_with(
    repository: Path, index: bytes, now: IndexEntries, wanted: Mapping[bytes, tuple[bytes, ...]]
) -> bytes | None:
    """`index`, whose entries are `now`, with the entries `wanted`."""
    rows = []
    for path in sorted(now.keys() | wanted.keys()):
        if now.get(path) != wanted.get(path):
            # Each row starts with a letter for its flags. Mode 0 removes a path.
            rows += [b"0 %b\t%b\0" % (row.split()[2], path) for row in now.get(path, ())[:1]]
            rows += [b"%b\t%b\0" % (row[2:], path) for row in wanted.get(path, ())]
    with _scratch_repository(repository, index) as scratch:
        done = ask_git(scratch, "update-index", "-z", "--index-info", stdin=b"".join(rows))
        return None if done is None else (scratch / "index").read_bytes()


@contextmanager
def _scratch_repository(repository: Path, index: bytes) -> Iterator[Path]:
    """A repository without the real one's config, whose filters writing an index can run."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for folder in ("objects", "refs"):
            (scratch / folder).mkdir()
        (scratch / "HEAD").write_text("ref: refs/heads/main\n")
        config = "[core]\nsplitIndex = false\nrepositoryFormatVersion = 1\n"
        if (ask_git(repository, "rev-parse", "--show-object-format") or b"").strip() == b"sha256":
            config += "[extensions]\nobjectFormat = sha256\n"
        (scratch / "config").write_text(config)
        if index:
            (scratch / "index").write_bytes(index)
        yield scratch
