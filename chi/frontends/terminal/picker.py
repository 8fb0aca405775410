"""Choosing a session from a searchable list that shows which was forked from which."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, HSplit, Layout, Window

from chi.core.errors import UsageError
from chi.core.stamps import age
from chi.core.text import plural
from chi.core.threads import in_thread
from chi.frontends.terminal import styles
from chi.frontends.terminal.blocks import flat
from chi.frontends.terminal.keyboard import lone_escape
from chi.frontends.terminal.lines import Line, clip
from chi.frontends.terminal.screen import Screen, can_draw, rows_window

if TYPE_CHECKING:
    from chi.client.listing import SessionInfo

_MAX_INDENT = 12


class PickerRow(NamedTuple):
    session: SessionInfo
    branches: str
    # This is False for an ancestor that is shown only because a descendant matches.
    matches: bool


def session_list(*, all_projects: bool) -> list[SessionInfo]:
    from chi.api import Client

    return Client().list(all_projects=all_projects)


def arrange(
    sessions: Sequence[SessionInfo], query: str, said_in: Collection[str] = ()
) -> list[PickerRow]:
    """Return the sessions that match every word or are in `said_in`, under their ancestors."""
    by_id = {session.id: session for session in sessions}
    words = query.casefold().split()
    children: dict[str | None, list[str]] = {}
    matching, placed = set(), set()
    for session in sessions:
        text = f"{session.id} {session.title} {session.desc} {session.recap or ''}".casefold()
        if session.id not in said_in and not all(word in text for word in words):
            continue
        matching.add(session.id)
        at: str | None = session.id
        lineage = set()
        while at and at not in placed:
            placed.add(at)
            lineage.add(at)
            parent = by_id[at].parent_id
            parent = parent if parent in by_id and parent not in lineage else None
            children.setdefault(parent, []).append(at)
            at = parent
    return [PickerRow(by_id[id], branches, id in matching) for id, branches in _walk(children)]


def _walk(children: dict[str | None, list[str]]) -> Iterator[tuple[str, str]]:
    stack = [(root, "", "") for root in reversed(children.get(None, []))]
    while stack:
        at, branches, below = stack.pop()
        yield at, branches
        below = below[:_MAX_INDENT]
        for index, child in enumerate(reversed(children.get(at, []))):
            fork, stem = ("├ ", "│ ") if index else ("└ ", "  ")
            stack.append((child, below + fork, below + stem))


def entry_row(
    entry: PickerRow, current: str, *, chosen: bool = False, folder: bool = False
) -> Line:
    session = entry.session
    state = (
        "waiting"
        if session.waiting
        else "busy"
        if session.busy
        else ("live" if session.live else "")
    )
    state = "current" if session.id == current else state
    style = styles.PROMPT if chosen else styles.PLAIN if entry.matches else styles.DIM
    return [
        (styles.PROMPT, "❯ " if chosen else "  "),
        (styles.DIM, f"{session.short_id} {age(session.updated_at):>4}  "),
        (styles.GOOD, f"{state:<9}"),
        (styles.DIM, entry.branches + (flat(Path(session.cwd).name) + " · " if folder else "")),
        (style, flat(session.title) or "(empty)"),
        (styles.DIM, f" · {flat(session.text)}" if session.recap else ""),
    ]


class Picker:
    def __init__(self, screen: Screen, current: str = "") -> None:
        self._screen, self._current = screen, current
        self._search = Buffer(multiline=False, on_text_changed=lambda _: self._follow_typing())
        self._said_in: Collection[str] = ()
        self._searching: asyncio.Task[None] | None = None
        self._load(all_projects=False)
        if not self._sessions:
            self._load(all_projects=True)

    async def run(self) -> str | None:
        """Show the picker and return the chosen session's id."""
        search = Window(
            BufferControl(self._search),
            height=1,
            get_line_prefix=lambda *_: [(styles.PROMPT, "search: ")],
        )
        layout = Layout(HSplit([search, rows_window(self._rows), Window()]))
        application = self._screen.application(layout, self._bindings(), full_screen=True)
        chosen: str | None = await application.run_async()
        return chosen

    def _load(self, *, all_projects: bool) -> None:
        self._all_projects = all_projects
        self._sessions = session_list(all_projects=all_projects)
        self._filter()

    def _follow_typing(self) -> None:
        self._said_in = ()
        self._filter()
        if self._searching is None or self._searching.done():
            self._searching = get_app().create_background_task(self._search_messages())

    async def _search_messages(self) -> None:
        """Search message text in the background, because its index may have to be built first."""
        from chi.sessions.search import matching_ids

        searched = None
        while searched != self._search.text:
            searched = self._search.text
            found = await in_thread(partial(matching_ids, searched))
        self._said_in = found
        self._filter()
        get_app().invalidate()

    def _filter(self) -> None:
        self._entries = arrange(self._sessions, self._search.text, self._said_in)
        self._at = next((index for index, entry in enumerate(self._entries) if entry.matches), 0)

    def _move(self, step: int) -> None:
        self._at = max(0, min(self._at + step, len(self._entries) - 1))

    def _rows(self) -> list[Line]:
        height = max(self._screen.size.rows - 4, 1)
        start = max(0, min(self._at - height // 2, len(self._entries) - height))
        rows = [
            entry_row(entry, self._current, chosen=index == self._at, folder=self._all_projects)
            for index, entry in enumerate(self._entries[start : start + height], start)
        ]
        scopes = ("all projects", "this project")[:: 1 if self._all_projects else -1]
        count = plural(sum(entry.matches for entry in self._entries), "session")
        keys = f"  {count} in {scopes[0]} · Enter opens · Tab: {scopes[1]} · Esc closes"
        return [clip(row, self._screen.width()) for row in ([], *rows, [], [(styles.DIM, keys)])]

    def _bindings(self) -> KeyBindings:
        keys = KeyBindings()
        steps = {"up": -1, "c-p": -1, "down": 1, "c-n": 1, "pageup": -10, "pagedown": 10}
        for key in steps:
            keys.add(key)(lambda event: self._move(steps[event.key_sequence[0].key]))
        for key in ("escape", "c-c", "c-d"):
            keys.add(key, eager=lone_escape)(lambda event: event.app.exit(result=None))
        keys.add("tab")(lambda _: self._load(all_projects=not self._all_projects))

        @keys.add("enter")
        def choose(event: KeyPressEvent) -> None:
            if self._entries:
                event.app.exit(result=self._entries[self._at].session.id)

        return keys


def pick_session() -> str | None:
    """Run the picker by itself. Returns None if the user chose nothing."""
    if not can_draw():
        raise UsageError("this terminal can't show the picker; pass an id from chi sessions list")
    return asyncio.run(Picker(Screen()).run())
