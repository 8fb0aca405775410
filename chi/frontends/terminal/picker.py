"""Choosing a session from a searchable list that shows which was forked from which."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, HSplit, Layout, Window

from chi.client.listing import Query, SessionInfo, current_project, select, with_branches
from chi.core.errors import UsageError
from chi.core.stamps import age
from chi.core.text import plural
from chi.core.threads import in_thread
from chi.frontends.terminal import styles
from chi.frontends.terminal.blocks import flat
from chi.frontends.terminal.keyboard import lone_escape
from chi.frontends.terminal.lines import Line, clip
from chi.frontends.terminal.screen import Screen, can_draw, rows_window
from chi.sessions.tree import Forest

_MAX_INDENT = 15


class PickerRow(NamedTuple):
    session: SessionInfo
    branches: str
    # This is False for an ancestor that is shown only because a descendant matches.
    matches: bool


def session_list(*, all_projects: bool) -> list[SessionInfo]:
    return select(Query(None if all_projects else current_project()))[0]


def arrange(
    sessions: Sequence[SessionInfo], query: str, said_in: Collection[str] = ()
) -> list[PickerRow]:
    """Return the sessions that match every word or are in `said_in`, under their ancestors."""

    def matches(one: SessionInfo) -> bool:
        text = f"{one.id} {one.title} {one.desc} {one.recap or ''}".casefold()
        return one.id in said_in or all(word in text for word in query.casefold().split())

    by_id = {one.id: one for one in sessions}
    found = dict.fromkeys(one.id for one in sessions if matches(one))
    rows: list[tuple[int, SessionInfo]] = []
    for depth, one in reversed(Forest(sessions).trees(found)):
        is_ancestor = rows and rows[-1][0] > depth
        if one.id in found or is_ancestor:
            rows.append((depth, by_id[one.id]))
    drawn = with_branches(rows[::-1])
    return [PickerRow(one, lead[-_MAX_INDENT:], one.id in found) for lead, one in drawn]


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
