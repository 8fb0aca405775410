"""A question about the whole input: each part is read, and the notes are merged into one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from chi.plugin.helpers import one_line
from chi.plugin.search import Passage, read_passages

from ..threads import in_thread
from .job import NO_ANSWER, Job
from .quotes import Evidence, Finding, Quote, new_terms, quotes_of
from .reader import ModelReader

_SOURCES_A_NOTE, _MAX_SOURCES, _NOTES_IN_DRAFT = 4, 8, 10
# The share of a sentence's words that the text must have. A summary has many words of its own.
_GROUNDED = 0.3
# Room in a prompt for its instructions and examples, and the least that is left for text.
_FRAME_CHARS, _MIN_CHARS = 2000, 400
# A weak model can use no more text than this, whatever its window.
_WEAK_CHARS = 6000


async def read_everything(job: Job) -> Finding:
    question, room = job.question, job.model.prompt_chars - len(job.question) - _FRAME_CHARS
    room = max(_MIN_CHARS, min(room, _WEAK_CHARS) if job.model.lean else room)

    async def take_note(reader: ModelReader, part: list[Passage]) -> Finding | None:
        evidence = Evidence(quote for passage in part for quote in quotes_of(passage))
        said = _supported(await reader.note(_shown(part), question), question, evidence)
        if not (sources := evidence.sources_of(new_terms(said, question), _SOURCES_A_NOTE)):
            return None
        note = Finding(one_line(said, room // 3), sources)
        if len(job.draft) < _NOTES_IN_DRAFT:
            job.draft.append(note.written)
        return note

    async def merge(reader: ModelReader, notes: list[Finding]) -> Finding:
        if len(notes) == 1:
            return notes[0]
        text = "\n".join(dict.fromkeys(note.text for note in notes))
        merged = await reader.note(text, question)
        said = _supported(merged, question, Evidence([Quote("", 1, text)])) or text
        cited = Evidence(source for note in notes for source in note.sources)
        sources = cited.sources_of(new_terms(said, question), _MAX_SOURCES)
        return Finding(one_line(said, room // 3), sources)

    total = await in_thread(lambda _: sum(1 for _ in _parts_of(job, room)))
    job.announce_reading(sum(entry.chars for entry in job.entries.values()), total)
    read = await job.reader.read_each("reading everything", _parts_of(job, room), total, take_note)
    notes = [note for note in read if note]
    while len(notes) > 1:
        # A note takes at most a third of a part, so each round leaves fewer.
        size = room // max(len(note.text) for note in notes)
        groups = [notes[at : at + size] for at in range(0, len(notes), size)]
        notes = await job.reader.read_each("merging the notes", groups, len(groups), merge)
    return notes[0] if notes else Finding(f"{NO_ANSWER} The model read all of the input.")


def _parts_of(job: Job, chars: int) -> Iterator[list[Passage]]:
    """The input in order, in parts of at most `chars`. Small files share one."""
    part: list[Passage] = []
    room = chars
    for path, entry in job.entries.items():
        for _, passage in read_passages(path, entry, lambda: None):
            line, text = passage.first_line, passage.text
            while text:
                end = len(text) if len(text) <= chars else text.rfind("\n", 0, chars) + 1 or chars
                if part and end + len(path) > room:
                    yield part
                    part, room = [], chars
                part.append(passage._replace(first_line=line, text=text[:end]))
                room -= end + len(path)
                line, text = line + text.count("\n", 0, end), text[end:]
    if part:
        yield part


def _shown(part: Sequence[Passage]) -> str:
    files = groupby(part, key=lambda passage: passage.path)
    return "\n".join(f"[{path}]\n" + "\n".join(one.text for one in own) for path, own in files)


def _supported(said: str, question: str, evidence: Evidence) -> str:
    """The sentences that the evidence supports. One invented number needn't cost a note."""
    sentences = dict.fromkeys(re.split(r"(?<=[.!?])\s+", said))
    return " ".join(s for s in sentences if evidence.supports(new_terms(s, question), _GROUNDED))
