"""The commands and keys that belong to the terminal rather than to the session."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

TERMINAL_COMMANDS: Sequence[Mapping[str, str]] = [
    {"name": name, "usage": usage, "description": description}
    for name, usage, description in (
        ("/archive", "", "archive this session and leave"),
        ("/clear", "", "start a new session on a clear screen"),
        ("/copy", "", "copy the last answer"),
        ("/detach", "", "leave; the session goes on"),
        ("/exit", "[--delete]", "leave and let the worker go"),
        ("/new", "", "start a new session with this model"),
        ("/queue", "TEXT", "send once the running turn is over"),
        ("/quit", "[--delete]", "the same as /exit"),
        ("/restart", "", "replace the worker, and keep the session"),
        ("/resume", "[ID]", "the same as /sessions"),
        ("/sessions", "[ID]", "move to another session"),
        ("/web", "", "open this session in a browser"),
    )
]

KEYS = (
    ("Enter", "send; during a turn, steer it"),
    ("Alt-Enter", "new line (also \\ then Enter)"),
    ("Tab", "complete a /command, @path or #memory"),
    ("Shift-Tab", "go to the next approval mode"),
    ("Up", "take back a waiting message, or recall an earlier one"),
    ("Esc", "stop the turn"),
    ("Ctrl-C", "stop the turn, or clear the draft; twice, detach"),
    ("Ctrl-D", "detach"),
    ("Ctrl-G", "edit the draft in $EDITOR"),
    ("Ctrl-O", "step through each call's full output"),
    ("Ctrl-R", "search the history"),
    ("Ctrl-T", "show the last thinking in full"),
)


def terminal_help(keys: Sequence[tuple[str, str]]) -> str:
    """Return the terminal's part of `/help`, which follows the worker's part."""
    commands = [(f"{at['name']} {at['usage']}", at["description"]) for at in TERMINAL_COMMANDS]
    lines = ["terminal:", *(f"  {name:<26}{text}" for name, text in commands)]
    if keys:
        lines += ["keys:", *(f"  {name:<26}{text}" for name, text in keys)]
    return "\n".join(lines)
