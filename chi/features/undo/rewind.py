"""/rewind: back to before an earlier message."""

from __future__ import annotations

from collections.abc import Sequence

from chi.core.errors import ChiError, UsageError
from chi.core.messages import USER
from chi.core.questions import Question
from chi.core.text import one_line, plural
from chi.engine.commands import CommandResult
from chi.features.undo.commands import ALL, SKIP_CHANGED, outcome
from chi.features.undo.moving import carry_out, is_person
from chi.features.undo.turns import Move
from chi.runtime import Runtime
from chi.sessions.tree import numbered_turns
from chi.workspace.changes import turn_starts

_USAGE = f"usage: /rewind [TURN [both|chat|files] [{SKIP_CHANGED}] [{ALL}]]"
_WHAT = {"both": "The chat and the files", "chat": "The chat only", "files": "The files only"}
_OFFERED = 9


async def rewind(runtime: Runtime, arguments: str) -> str | CommandResult:
    messages = runtime.session.messages
    starts = turn_starts(messages)
    prompts = [messages[start] for start in starts.values()]
    if not prompts:
        raise ChiError("nothing to rewind")
    given = arguments.lower().split()
    words = [word for word in given if word not in (SKIP_CHANGED, ALL)]
    if not words and not is_person(runtime):
        return "\n".join([*numbered_turns(messages), _USAGE])
    if not (words := words or await _pick(runtime, numbered_turns(messages))):
        return "nothing was rewound"
    number, what, *rest = words if len(words) > 1 else [words[0], "both"]
    if rest or what not in _WHAT:
        raise UsageError(_USAGE)
    if number not in map(str, range(1, len(prompts) + 1)):
        raise UsageError(
            f"no turn {number}: the session has {plural(len(prompts), 'turn')}. {_USAGE}"
        )
    keys, prompt = list(starts)[int(number) - 1 :], prompts[int(number) - 1]
    move = Move(True, keys, what != "files", what != "chat", SKIP_CHANGED in given, ALL in given)
    ways = f"/rewind {number} {what} {SKIP_CHANGED} leaves those"
    moved = await carry_out(runtime, move, f"turn {number}", ways)
    extent = _WHAT[what].lower() if moved.is_whole else "only in part"
    heading = f"rewound {extent} to before turn {number}: {one_line(prompt.content, 50)}"
    way_back = "/redo brings back " + ("a turn at a time" if move.chat else "the files")
    draft = prompt.content if prompt.role == USER else None
    text = outcome(runtime, [heading, *moved.lines, way_back], moved.is_whole)
    return CommandResult(text, draft=draft)


async def _pick(runtime: Runtime, labels: list[str]) -> list[str]:
    """The turn's number and what to restore; nothing if the person backs out."""
    left, earlier = labels[::-1], "Earlier…"
    while True:
        count = _OFFERED - 1 if len(left) > _OFFERED else _OFFERED
        options, left = left[:count], left[count:]
        if left:
            options.append(earlier)
        if (picked := await _ask(runtime, "Go back to before which message?", options)) != earlier:
            break
    what = picked and await _ask(
        runtime, f"Restore what, to before {picked}?", list(_WHAT.values())
    )
    if not (picked and what):
        return []
    return [str(labels.index(picked) + 1), next(key for key in _WHAT if _WHAT[key] == what)]


async def _ask(runtime: Runtime, text: str, options: Sequence[str]) -> str | None:
    answer = await runtime.bus.ask(Question(text, tuple(options), kind="hook", header="Rewind"))
    return answer.selected[0] if answer and answer.selected else None
