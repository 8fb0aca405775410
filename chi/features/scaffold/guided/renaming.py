"""Renaming a function, class or variable in every file. The model only says which, and to what."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from chi.core.text import plural
from chi.core.threads import in_thread
from chi.core.work import named
from chi.features.scaffold.guided.editing import edit
from chi.features.scaffold.guided.job import Job
from chi.features.scaffold.guided.message import is_compound
from chi.features.scaffold.guided.steps import GiveUpError
from chi.workspace.search.kinds import is_changelog, is_code, is_generated

_MAX_NAMES = 30


async def rename(job: Job) -> str:
    names, project = job.message.names[:_MAX_NAMES], job.project
    defined = await in_thread(
        lambda: [name for name in names if any(map(is_code, project.files_defining(name)))]
    )
    said = re.findall(r"[\w$]+", job.topic)
    written_as_code = [name for name in defined if name in job.message.identifiers]
    olds = written_as_code[:1] or [name for name in defined if name in said[:1]]
    # The new name is one that the model said too, or one that can be no word of the sentence.
    fresh = [name for name in names if name not in olds]
    marked = [name for name in fresh if is_compound(name) and name not in defined]
    news = marked or [name for name in fresh if name in said[-1:]] or fresh
    commands = [f"rename {old} {new}" for old in olds for new in news]
    if not commands:
        return await edit(job)  # No name of the code is in the message, so it is about some text.
    _, old, new = (await job.asker.choose("act", job.message.text, commands)).split()
    calls = [
        ("edit", arguments)
        for path, text in project.texts.items()
        if old in text and not (is_changelog(path) or is_generated(path))
        for arguments in _edits(path, text, old, new)
    ]
    results = await job.steps.calls(calls)
    paths = [arguments["path"] for _, arguments in calls]
    if missed := [path for path, one in zip(paths, results, strict=True) if one.status != "ok"]:
        raise GiveUpError(f"{old} was not renamed in {named(missed)}; /undo takes back the rest")
    files = list(dict.fromkeys(paths))
    return f"Renamed {old} to {new} in {plural(len(files), 'file')}: {named(files, 10)}."


def _edits(path: str, text: str, old: str, new: str) -> Iterator[dict[str, Any]]:
    pattern = rf"(?<![\w$]){re.escape(old)}(?![\w$])"
    if not (is_code(path) or is_compound(old)):  # In prose, only where it is written as code.
        pattern = rf"(?<=[`.]){re.escape(old)}\b|{pattern}(?=[`(])"
    if len(re.findall(pattern, text)) == text.count(old):
        yield {"path": path, "old_text": old, "new_text": new, "replace_all": True}
        return
    for number, line in enumerate(text.split("\n"), 1):
        if (renamed := re.sub(pattern, lambda _: new, line)) != line:
            yield {"path": path, "old_text": line, "new_text": renamed, "start_line": number}
