"""A project's stored runs to replay, and its notes. An error here never stops a run."""

from __future__ import annotations

import asyncio
import hashlib
import os
import re
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path

from chi.plugin import ChiError, Context
from chi.plugin.helpers import describe, one_line, plural

from . import prompts
from .episodes import EPISODES_FILE, Episode, Episodes
from .notes import NOTES_FILE, Notes, RunNote
from .settings import Settings

_NOTES_SHOWN, _SHOWN_CHARS, _NOTES_DISTILLED, _EPISODES_DISTILLED = 6, 280, 12, 24


def episode_key(*parts: str) -> str:
    keyed = repr((*parts, _engine_digest()))
    return hashlib.sha256(keyed.encode(errors="surrogatepass")).hexdigest()


@cache
def _engine_digest() -> str:
    """It changes with RLM's own code and prompts, so that an upgrade replays no mended fault."""
    folder = Path(__file__).parent
    files = sorted(file for ending in ("py", "md", "json") for file in folder.rglob(f"*.{ending}"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


class RunMemory:
    def __init__(self, ctx: Context, settings: Callable[[], Settings]) -> None:
        self._ctx = ctx
        self._settings = settings
        self._distilling = asyncio.Lock()

    def files(self) -> set[str]:
        """The memory's own files. They are left out of sources, or every replay would miss."""
        if not self._settings().memory_dir or not (folder := self._folder()):
            return set()
        return {os.path.realpath(folder / name) for name in (EPISODES_FILE, NOTES_FILE, "lock")}

    async def replay(self, key: str) -> Episode | None:
        folder = self._folder()
        return await asyncio.to_thread(Episodes(folder).find, key) if folder else None

    async def record(self, episode: Episode) -> None:
        if problem := await self._write(lambda folder: Episodes(folder).add(episode)):
            self._ctx.log(f"an episode was not kept: {problem}", "warning")

    async def block(self, task: str, most_chars: int) -> str:
        """Return the notes that are relevant to `task`, for a run's prompt."""
        room = min(most_chars, self._settings().inject_note_tokens * 4)
        lines = []
        for note in await self._find(task, _NOTES_SHOWN):
            line = f"- {one_line(note.content, _SHOWN_CHARS)}"
            if (room := room - len(line)) >= 0:
                lines.append(line)
        return "\n".join(["Notes from earlier runs; they may be stale:", *lines]) if lines else ""

    async def query(self, query: str, k: int) -> str:
        rows = [
            f"- {note.content}" + (f" ({', '.join(note.paths)})" if note.paths else "")
            for note in await self._find(query, max(1, min(k, 100)))
        ]
        return "\n".join(rows) or "No notes match."

    async def add(self, text: str, paths: list[str], tags: list[str]) -> str:
        if not text.strip():
            return "Error: the note is blank"
        problem = await self._write(
            lambda folder: Notes(folder).add([RunNote(0, text, tags, paths)])
        )
        return f"Error: the note was not kept: {problem}" if problem else "Noted."

    async def stats(self) -> str:
        if not (folder := self._folder()):
            return "Memory is off."
        notes = await asyncio.to_thread(Notes(folder).all)
        episodes = await asyncio.to_thread(Episodes(folder).all)
        return f"{plural(len(notes), 'note')}, {plural(len(episodes), 'episode')}"

    async def distil(self, ask: Callable[[str], Awaitable[str]], prompt_chars: int) -> None:
        """Turn the latest episodes into notes, if enough have gathered."""
        every, folder = self._settings().evolve_every, self._folder()
        if not every or not folder or self._distilling.locked():
            return
        async with self._distilling:
            until = await asyncio.to_thread(lambda: Notes(folder).distilled_until)
            fresh = [e for e in await asyncio.to_thread(Episodes(folder).all) if e.at > until]
            if len(fresh) < every:
                return
            fresh = fresh[-_EPISODES_DISTILLED:]
            share = max(80, min(2000, (prompt_chars - 600) // len(fresh)))
            excerpts = [f"{one_line(e.prompt, share // 3)} → {e.answer}"[:share] for e in fresh]
            try:
                reply = await ask(prompts.text("distil", episodes="\n\n".join(excerpts)))
            except ChiError:
                reply = ""
            found = re.findall(r"(?m)^\s*[-*] +(\S.*)", reply) or excerpts
            notes = [RunNote(0, content, ["distilled"]) for content in found[-_NOTES_DISTILLED:]]
            await self._write(lambda folder: Notes(folder).add(notes, fresh[-1].at))

    async def _find(self, query: str, k: int) -> list[RunNote]:
        folder = self._folder()
        return await asyncio.to_thread(Notes(folder).find, query, k) if folder else []

    async def _write(self, change: Callable[[Path], None]) -> str | None:
        """Apply a change. Returns the reason if it failed, and otherwise None."""
        if not (folder := self._folder()) or self._ctx.scratch:
            return "memory is off"
        try:
            await asyncio.to_thread(change, folder)
        except (ChiError, OSError) as error:
            return describe(error)
        return None

    def _folder(self) -> Path | None:
        settings = self._settings()
        if not settings.enable_memory:
            return None
        if settings.memory_dir:
            return self._ctx.cwd / os.path.expanduser(settings.memory_dir)
        project = self._ctx.repo_root or self._ctx.cwd
        name = f"{project.name[:40]}-{hashlib.sha256(os.fsencode(project)).hexdigest()[:8]}"
        try:
            return self._ctx.data_dir / "memory" / name
        except ChiError:
            return None
