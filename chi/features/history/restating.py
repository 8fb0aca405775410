"""What the model is told again after a compaction, as a summary may well lose it."""

from __future__ import annotations

from collections.abc import Iterator

from chi.core.work import named
from chi.engine.agent import Agent
from chi.sessions.notes import turn_note
from chi.window.entries import Output, Step
from chi.window.file_calls import WRITERS, argument, failed
from chi.window.tokens import size_of

# The share of the window's room that all restated skills and memories may take.
_SKILL_SHARE = 0.12
# Notes may fill the room only this far, so that they don't cause the next compaction.
_FULLEST = 0.9
_NAMED_FILES = 20


def restate(agent: Agent) -> None:
    """Remind the model of the skills that it had read, and of the files this turn has changed."""
    window = agent.window
    window.contents.sync()
    history = window.view.history
    steps = [(at, each) for at, each in enumerate(history.entries) if isinstance(each, Step)]
    gone = [
        (at, output)
        for at, step in steps
        for output in step.outputs
        if at < history.whole_from and not failed(output)
    ]
    notes = list(_skills(agent, [output for _, output in gone]))
    # Only this turn's edits are listed. Those of earlier turns are in the work record.
    edits = (out for at, out in gone if history.task < at < history.first)
    paths = [str(argument(out.call, "path")) for out in edits if out.call.name in WRITERS]
    if paths:
        files = named(list(dict.fromkeys(paths)), _NAMED_FILES)
        notes.append(f"files that you have changed since the last prompt: {files}.")
    spare = window.capacity.room * _FULLEST - window.view.size
    for note in reversed(notes):
        if size_of(note) <= spare:
            spare -= size_of(note)
            agent.runtime.session.append(turn_note(note))


def _skills(agent: Agent, gone: list[Output]) -> Iterator[str]:
    """Yield a note with each skill's text, newest first, while they fit. Name the others."""
    reads = (output for output in gone if output.call.name == "memory_read")
    texts = {str(name): each.body for each in reads if (name := argument(each.call, "name"))}
    if not texts:
        return
    sent = [message.text for message in agent.window.view.messages()]
    room, too_long = agent.window.capacity.room * _SKILL_SHARE, []
    for name, text in reversed(texts.items()):
        if name in agent.runtime.session.record.muted_memory_names:
            continue
        if any(text in each for each in sent):
            room -= size_of(text)
        elif size_of(text) <= room:
            room -= size_of(text)
            yield f"you read {name} with memory_read earlier, and it still applies:\n{text}"
        else:
            too_long.append(name)
    if too_long:
        yield f"you had also read {', '.join(too_long)}; memory_read gives the text again."
