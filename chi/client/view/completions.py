"""Completions for a draft: commands and their arguments, `@paths` and `#memories`."""

from __future__ import annotations

import asyncio
import re
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice

from chi.client.mentions import mention
from chi.client.terminal_commands import TERMINAL_COMMANDS
from chi.client.view.paths import PathFinder
from chi.client.view.state import SessionState
from chi.config.load import load_config
from chi.config.settings import THINKING_LEVELS
from chi.core.errors import ChiError
from chi.core.text import one_line
from chi.sessions.sidecar import Sidecar

# A choice is the text to insert and a short description.
Choice = tuple[str, str]

_MAX_CHOICES = 200
_LISTING_SECONDS = 0.5
_MEMORY_COMMANDS = ("/memory", "/mute", "/unmute")


class Completions:
    """This reads the disk and may query a host, so don't call it on the drawing thread."""

    def __init__(self, state: SessionState) -> None:
        self._state = state
        self._asked_hosts = False
        self._paths = PathFinder()

    def after(self, before: str) -> tuple[str, list[Choice]]:
        """Return the last word before the cursor, and the choices that may replace it."""
        line = before[-300:].rpartition("\n")[2]
        if found := re.search(r'(?<!\S)(?:@"[^"]*|\S*)$', line):
            # A bad config or an unreadable folder is reported later, when the line is sent.
            with suppress(ChiError, OSError):
                return found[0], list(islice(self._choices(before, found[0]), _MAX_CHOICES))
        return "", []

    def _choices(self, before: str, word: str) -> Iterable[Choice]:
        commands = {at["name"]: at for at in (*self._state.commands, *TERMINAL_COMMANDS)}
        if word.startswith("@"):
            paths = self._paths.find(self._state.cwd, word[1:].removeprefix('"'))
            return [*((mention(path), "") for path in paths), *self._offered(word)]
        if word.startswith("#"):
            return _matching(word, [(f"#{name}", "memory") for name in self._memories()])
        if not before.startswith("/"):
            return []
        if word == before:
            names = [(name, commands[name]["description"]) for name in sorted(commands)]
            names = list(dict([*names, *self._offered(word)]).items())
            return [choice for choice in names if choice[0].startswith(word.lower())]
        command = commands.get(before.split()[0])
        if command is None or "\n" in before:
            return []
        is_first = len(before.removesuffix(word).split()) == 1
        return _matching(word, self._arguments(command, word, is_first))

    def _offered(self, word: str) -> list[Choice]:
        """Return the plugins' commands or mentions that start with the same sign and match."""
        lists = (names for key, names in self._state.status.items() if key.startswith("offers:"))
        return [
            (name, one_line(about, 60))
            for names in lists
            for name, about in (names or {}).items()
            if name[0] == word[0] and word[1:].lower() in name.lower()
        ]

    def _arguments(self, command: Mapping[str, str], word: str, is_first: bool) -> list[Choice]:
        """Derive choices from the usage text, where `--default` is literal and `MODEL` a list."""
        choices: list[Choice] = []
        for term in dict.fromkeys(re.findall(r"[\w-]+", command.get("usage", ""))):
            if term.startswith("--"):
                choices += [(term, "")] if word.startswith("-") or not is_first else []
            elif is_first:
                choices += [(term, "")] if term.islower() else self._values(command, term, word)
        return choices

    def _values(self, command: Mapping[str, str], term: str, word: str) -> list[Choice]:
        if term == "MODEL":
            return [(name, "") for name in self.models()]
        if term == "ID":
            from chi.client import listing

            sessions, _ = listing.select(listing.Query(listing.current_project()))
            return [(entry.short_id, entry.title) for entry in sessions]
        if term == "TURN":
            from chi.client.changes import turns

            listed = turns(Sidecar(self._state.session_id))
            return [(str(turn["number"]), one_line(turn["prompt"], 60)) for turn in listed]
        if term == "LEVEL":
            return [(level, "") for level in THINKING_LEVELS]
        if term == "NAME" and command["name"] in _MEMORY_COMMANDS:
            return [(name, "") for name in self._memories()]
        return (
            [(path, "") for path in self._paths.find(self._state.cwd, word)]
            if term in ("PATH", "FILE")
            else []
        )

    def models(self) -> list[str]:
        from chi.models.catalog import known, list_hosts

        config = load_config()
        if not self._asked_hosts:
            # A slow host's models appear at a later keystroke, so that typing isn't held up.
            self._asked_hosts = True
            listing = list_hosts.ask_hosts(config, known.own_hosts(config))
            asking = threading.Thread(target=asyncio.run, args=[listing], daemon=True)
            asking.start()
            asking.join(_LISTING_SECONDS)
        return known.known_models(config)

    def _memories(self) -> list[str]:
        from chi.memory.library import names

        return names(self._state.cwd)


def _matching(word: str, choices: list[Choice]) -> list[Choice]:
    """Return the choices that start with the word, then those that only contain it."""
    wanted = word.lower().removeprefix("#")
    matches = [choice for choice in choices if wanted in choice[0].lower()]
    return sorted(matches, key=lambda choice: not choice[0].lower().startswith(word.lower()))
