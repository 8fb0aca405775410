"""`chi rlm --session`: a run kept as a session, with its sources, for later questions."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from chi.plugin import ChiError, Context, Message, ToolCall
from chi.plugin.helpers import in_thread, read_json_object, without_login, write_atomic, write_json

from .branch import Branch
from .context.library import SourceLibrary, is_url
from .context.packs import PackedFile
from .guided.quotes import new_terms
from .guided.reader import ModelReader
from .settings import parse

_SOURCES_FILE = "sources.json"


class Origin(NamedTuple):
    """The sources and settings of the run that a session began with."""

    sources: list[str]
    # Text that came through a pipe, by its name in the context.
    piped: dict[str, Path]
    overrides: dict[str, Any]

    @classmethod
    def of(cls, ctx: Context) -> Origin | None:
        if ctx.session_id is None or ctx.scratch:
            return None
        folder = ctx.session_dir
        if not (kept := read_json_object(folder / _SOURCES_FILE)):
            return None
        piped = {name: folder / f"piped-{at}.txt" for at, name in enumerate(kept.get("piped", ()))}
        given = kept.get("settings", {})
        overrides = {name: value for name, value in vars(parse(given)[0]).items() if name in given}
        return cls(kept.get("sources", []), piped, overrides)

    async def load(self, library: SourceLibrary) -> None:
        for name, path in self.piped.items():
            with path.open("rb") as file:
                await library.add_text(name, file)
        for source in self.sources:
            library.grant(source)
            await library.add(library.locate(source))


async def keep(
    ctx: Context, library: SourceLibrary, overrides: Mapping[str, Any], question: str, answer: str
) -> str:
    """Save a run as a session and return its id. The call in its history teaches a small model."""
    call = ToolCall("rlm-1", "rlm", {"prompt": question})
    session, folder = await ctx.new_session(
        [
            Message("user", question),
            Message("model", tool_calls=(call,)),
            Message("tool_response", answer, tool_call_id=call.id),
            Message("model", answer),
        ]
    )
    await in_thread(lambda: _save_piped(library.texts, folder))
    sources = [without_login(one) if is_url(one) else one for one in library.granted]
    facts = {"sources": sources, "piped": list(library.texts), "settings": overrides}
    write_json(folder / _SOURCES_FILE, {"format": 1, **facts})
    return session


def _save_piped(texts: Mapping[str, PackedFile], folder: Path) -> None:
    for at, entry in enumerate(texts.values()):
        write_atomic(folder / f"piped-{at}.txt", entry.blocks())


async def standalone_question(branch: Branch, question: str, earlier: str) -> str:
    """A follow-up question with names in place of its pronouns, if the model does only that."""
    prompt = f"{earlier}\nLast question: {question}"
    try:
        rewritten = await ModelReader(branch, branch.node()).text("follow-up", prompt, 200)
    except ChiError:
        return question
    is_faithful = not new_terms(rewritten, f"{question} {earlier}") - {"s"}
    return rewritten if is_faithful and len(new_terms(question, rewritten)) <= 1 else question
