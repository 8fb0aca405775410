"""A few sentences on where a session stands, kept in `recap.json` for listings."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial

from chi.config.hosts import side_model
from chi.core.errors import ChiError
from chi.core.files import read_json_object, write_json
from chi.core.refusals import declines
from chi.core.stamps import now
from chi.core.text import one_line
from chi.engine.agent import Agent
from chi.engine.side_question import ask_side_question
from chi.models.calls.pool import ModelPool
from chi.models.calls.side_call import ask_model
from chi.models.types import Model
from chi.runtime import Runtime
from chi.window.entries import Step
from chi.window.summarising import SummaryRequest, ask_about

_REPLY_TOKENS = 300
# This is little enough for a local model to read within `recap.timeout`.
_RECORD_TOKENS = 3000


async def recap(agent: Agent) -> str:
    """Return the saved recap if nothing has been said since, or else write a new one."""
    runtime, window = agent.runtime, agent.window
    path = runtime.session.sidecar.path / "recap.json"
    history = window.contents.history()
    if not any(isinstance(entry, Step) for entry in history.entries):
        return "nothing to recap yet"
    last = history.entries[-1].message.content.encode(errors="replace")
    covers = f"{len(runtime.session.messages)}:{zlib.crc32(last):08x}"
    saved = read_json_object(path)
    if saved.get("covers") == covers and isinstance(saved.get("text"), str):
        return str(saved["text"])
    entries = history.entries
    recent = [*(entries[at] for at in history.pinned), *entries[history.first :]]
    brief = SummaryRequest(
        "recap",
        history.summary.text if history.summary else "",
        f"Write the recap now, in {runtime.config.text('recap.sentences')} sentences.",
        _REPLY_TOKENS,
        _RECORD_TOKENS,
    )
    seconds = runtime.config.number("recap.timeout")
    try:
        async with asyncio.timeout(seconds), _recap_model(runtime) as model:
            info, emit = await model.info(), runtime.bus.emit
            text = await _as_next_message(agent, brief) if model is runtime.models.get() else ""
            tokens = info.window_tokens
            text = text or await ask_about(emit, model, recent, brief, window.estimator, tokens)
    except TimeoutError:
        raise ChiError(f"no recap within {seconds:g} s; recap.timeout allows longer") from None
    text = one_line(text)
    data = {"text": text, "model": model.ref.name, "created_at": now(), "covers": covers}
    write_json(path, data, sync=False)
    return text


async def _as_next_message(agent: Agent, brief: SummaryRequest) -> str:
    question = f"{brief.instructions.replace('below', 'above')} {brief.closing}"
    send = partial(ask_model, agent.runtime.models.get(), emit=agent.runtime.bus.emit)
    reply = await ask_side_question(agent, question, brief.reply_tokens, send)
    if reply is None or reply.finish == "length" or declines(reply.text):
        return ""
    return reply.text.strip()


@asynccontextmanager
async def _recap_model(runtime: Runtime) -> AsyncIterator[Model]:
    ref = side_model(runtime.config, "recap.", lambda: runtime.models.ref)
    if ref == runtime.models.ref:
        yield runtime.models.get()
    else:
        async with aclosing(ModelPool(lambda: runtime.config)) as pool:
            yield pool.get(ref)
