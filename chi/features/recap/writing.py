"""A few sentences on where a session stands, kept in `recap.json` for listings."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from chi.config.host_entries import parse_host
from chi.config.hosts import ModelRef
from chi.core.errors import ChiError
from chi.core.files import read_json_object, write_json
from chi.core.stamps import now
from chi.core.text import one_line
from chi.models.calls.pool import ModelPool
from chi.models.types import Model
from chi.runtime import Runtime
from chi.window.digests import Brief, ask_about
from chi.window.entries import Step
from chi.window.window import Window

_REPLY_TOKENS = 300
# Little enough for a local model to read within `recap.timeout`.
_RECORD_TOKENS = 3000


async def recap(runtime: Runtime, window: Window) -> str:
    """The saved recap if nothing has been said since; else a new one."""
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
    brief = Brief(
        "recap",
        history.summary.text if history.summary else "",
        f"Write the recap now, in {runtime.config.text('recap.sentences')} sentences.",
        _REPLY_TOKENS,
        _RECORD_TOKENS,
    )
    seconds = runtime.config.number("recap.timeout")
    try:
        async with asyncio.timeout(seconds), _recap_model(runtime) as model:
            tokens = (await model.info()).window_tokens
            text = await ask_about(runtime.bus.emit, model, recent, brief, window.gauge, tokens)
    except TimeoutError:
        raise ChiError(f"no recap within {seconds:g} s; recap.timeout allows longer") from None
    text = one_line(text)
    data = {"text": text, "model": model.ref.name, "created_at": now(), "covers": covers}
    write_json(path, data, sync=False)
    return text


@asynccontextmanager
async def _recap_model(runtime: Runtime) -> AsyncIterator[Model]:
    name, host_name, url = (
        runtime.config.text(f"recap.{key}") for key in ("model", "host_ref", "base_url")
    )
    model_id = name or runtime.models.ref.id
    if url:
        ref = ModelRef(parse_host("recap", {"url": url, "api": "openai"}), model_id, model_id)
        async with aclosing(ModelPool(lambda: runtime.config)) as pool:
            yield pool.get(ref)
    elif host_name:
        yield runtime.models.get(f"{host_name}:{model_id.removeprefix(f'{host_name}:')}")
    else:
        yield runtime.models.get(name or None)
