"""The sources of one run or session, and the context that they add up to."""

from __future__ import annotations

import asyncio
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Container
from pathlib import Path
from typing import IO, Any

from chi.plugin import ChiError, UsageError
from chi.plugin.helpers import git_clone, is_secret_file, well_formed, without_login
from chi.plugin.search import PassageIndex

from ..threads import Check, in_thread
from ..workspace import Workspace
from .pack_cache import PackCache
from .packs import ContextVersion, PackedFile, PackUpdate, writing
from .source import SkippedError, Source, text_blocks

_SKIPS_REPORTED = 64


class SourceLibrary:
    def __init__(
        self,
        workspace: Workspace,
        cwd: Path,
        mask: Callable[[str], str],
        unlisted: Container[str] = (),
    ) -> None:
        """`unlisted` holds real paths to leave out when a folder is listed."""
        self.snapshot = ContextVersion({})
        self._workspace = workspace
        self._cwd = os.path.realpath(cwd)
        self._mask, self._unlisted = mask, unlisted
        # The sources that the user named, as opposed to those that the model added.
        self.granted: list[str] = []
        self._sources: dict[str, Source] = {}
        # This maps each real path to its first spelling, which is how an answer cites it.
        self._as_written: dict[str, str] = {}
        # Texts that were piped in or passed directly, and so can't be read again.
        self.texts: dict[str, PackedFile] = {}
        self._lock = asyncio.Lock()
        self._index: PassageIndex | None = None

    @property
    def index(self) -> PassageIndex:
        """The search index. It is named after the sources, so that a later run reuses it."""
        if self._index is None:
            texts = [entry.sha256 for entry in self.texts.values()]
            name = _hash(repr(sorted(self.granted) if self._sources else texts))[:24]
            self._index = PassageIndex(self._workspace.indexes / name, self.snapshot.entries)
        return self._index

    @property
    def skipped(self) -> dict[str, str]:
        return {
            path: packed.result
            for source in self._sources.values()
            for path, packed in source.files.items()
            if isinstance(packed.result, str) and path not in self.snapshot.entries
        }

    @property
    def gaps(self) -> dict[str, str]:
        """For each file that was read only in part, what its text lacks."""
        sources = self._sources.values()
        return {path: file.gaps for one in sources for path, file in one.files.items() if file.gaps}

    @property
    def missing(self) -> dict[str, str]:
        """The skipped files and the gaps together, worded for a model."""
        return {path: f"only this of it: {gaps}" for path, gaps in self.gaps.items()} | self.skipped

    @property
    def skipped_digest(self) -> str:
        """A hash that changes when a skipped file is changed, added or removed."""
        stamps = [
            (path, packed.stamp[:2])
            for source in self._sources.values()
            for path, packed in source.files.items()
            if isinstance(packed.result, str)
        ]
        return _hash(repr(stamps))

    def locate(self, source: str) -> str:
        """Return the URL or real path that `source` names. A secret file is refused."""
        if not source.strip() or "\0" in source:
            raise UsageError("a source must be a path or a URL")
        if is_url(source):
            return source
        path = os.path.normpath(os.path.join(self._cwd, os.path.expanduser(source)))
        real = os.path.realpath(path)
        if is_secret_file(path) or is_secret_file(real):
            raise ChiError(f"{source} looks like a secret, and secrets are never read")
        written = os.path.normpath(os.path.expanduser(source))
        self._as_written.setdefault(real, written)
        return real

    def grant(self, source: str) -> None:
        self.granted.append(self.locate(source))

    def is_granted(self, located: str) -> bool:
        if located in self._sources or located in self.granted:
            return True
        # Granting the home folder doesn't grant the dot-files that programs keep there.
        hidden = os.path.join(os.path.realpath(Path.home()), ".")
        return not is_url(located) and any(
            Path(located).is_relative_to(root)
            and (root.startswith(hidden) or not located.startswith(hidden))
            for root in self.granted
        )

    async def add_text(self, path: str, text: str | IO[bytes]) -> PackedFile:
        def write(check: Check) -> PackedFile:
            with writing(self._workspace.packs) as writer:
                blocks = [text] if isinstance(text, str) else text_blocks(text, check)
                return writer.add(map(self._mask, blocks))

        try:
            entry = self.texts[path] = await in_thread(write)
        except SkippedError as reason:
            raise ChiError(f"{path} can't be read: it is {reason}") from None
        self.snapshot = self.snapshot.after(PackUpdate({path: entry}))
        return entry

    async def add(self, located: str) -> tuple[dict[str, PackedFile], dict[str, Any]]:
        """Add a source and return its entries and a report. Concurrent callers share one scan."""
        async with self._lock:
            before = self.snapshot.entries
            source = self._sources.get(located) or await self._open(located)
            self._sources[located] = source
            self._collect()
        files = source.files
        entries = {p: f.result for p, f in files.items() if isinstance(f.result, PackedFile)}
        skips = [{"path": p, "reason": f.result} for p, f in files.items() if p not in entries]
        return entries, {
            "source": without_login(located),
            "source_id": _source_id(located),
            "path_prefix": source.prefix,
            "files": len(entries),
            "chars": sum(entry.chars for entry in entries.values()),
            "context_len": len(self.snapshot.entries),
            "already_loaded": bool(entries) and entries.keys() <= before.keys(),
            "documents": sum(files[path].document for path in entries),
            "converted": sum(file.converted for file in files.values()),
            "skipped": skips[:_SKIPS_REPORTED],
            "gaps": {p: f.gaps for p, f in files.items() if f.gaps},
        }

    async def refresh(self) -> PackUpdate:
        """Notice what was edited, added or deleted on disk, by whatever means."""
        async with self._lock:
            for located, source in self._sources.items():
                if not is_url(located):
                    await in_thread(source.scan)
            return self._collect()

    def _collect(self) -> PackUpdate:
        entries = dict(self.texts)
        for source in self._sources.values():
            for path, packed in source.files.items():
                if isinstance(packed.result, PackedFile):
                    entries.setdefault(path, packed.result)
        change = self.snapshot.changes_to(entries)
        if change.changed or change.removed:
            self.snapshot = ContextVersion(entries)
        return change

    async def _open(self, located: str) -> Source:
        if not is_url(located):
            if not os.path.exists(located):
                raise UsageError(f"there is no file or folder {located}")
            prefix, workspace = self._prefix(located), self._workspace
            pack_cache = PackCache(workspace.kept_packs, workspace.packs, located, prefix)
            return await self._scanned(located, prefix, pack_cache)
        if not located.startswith(("https://", "git@")):
            raise ChiError("a URL must name a git repository and start with https:// or git@")
        folder = Path(tempfile.mkdtemp(dir=self._workspace.root)).resolve()
        try:
            await git_clone(located, folder)
            return await self._scanned(str(folder), f"ctx/{_source_id(located)}/")
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    async def _scanned(self, root: str, prefix: str, pack_cache: PackCache | None = None) -> Source:
        source = Source(root, prefix, self._workspace.packs, pack_cache, self._unlisted, self._mask)
        await in_thread(source.scan)
        if isinstance(reason := getattr(source.files.get(prefix), "result", None), str):
            raise ChiError(f"{root} can't be read: {reason}")
        return source

    def _prefix(self, path: str) -> str:
        if Path(path).is_relative_to(self._cwd):
            name = os.path.relpath(path, self._cwd)
        else:
            name = well_formed(self._as_written.get(path, path))
        if name == ".":
            return ""
        return os.path.join(name, "") if os.path.isdir(path) else name


def is_url(source: str) -> bool:
    return source.startswith("git@") or "://" in source


def _hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()


def _source_id(located: str) -> str:
    name = re.split("[/:]", without_login(located).rstrip("/"))[-1].removesuffix(".git")
    name = re.sub(r"[^\w.-]+", "-", name)[:40] or "source"
    return f"{name}-{_hash(without_login(located))[:8]}"
