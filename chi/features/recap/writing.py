"""A few sentences on where a session stands, kept in `recap.json` for listings."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING

from chi.config.host_entries import parse_host
from chi.config.hosts import ModelRef
from chi.core.errors import ChiError
from chi.core.files import read_json_object, write_json
from chi.core.stamps import now
from chi.core.text import one_line
from chi.models.calls.pool import ModelPool
from chi.models.types import Model
from chi.window.digests import Brief, ask_about
from chi.window.entries import Step
from chi.window.window import Window

if TYPE_CHECKING:
    from chi.engine.agent import Host

_REPLY_TOKENS = 300
# Little enough for a local model to read within `recap.timeout`.
_RECORD_TOKENS = 3000


async def recap(host: Host) -> str:
    """The saved recap if nothing has been said since; else a new one."""
    window, path = host.part(Window), host.session.sidecar.path / "recap.json"
    transcript = window.transcript()
    if not any(isinstance(entry, Step) for entry in transcript.entries):
        return "nothing to recap yet"
    last = transcript.entries[-1].message.content.encode(errors="replace")
    covers = f"{len(host.session.messages)}:{zlib.crc32(last):08x}"
    saved = read_json_object(path)
    if saved.get("covers") == covers and isinstance(saved.get("text"), str):
        return str(saved["text"])
    entries = transcript.entries
    recent = [*(entries[at] for at in transcript.pinned), *entries[transcript.first :]]
    brief = Brief(
        "recap",
        transcript.summary.text if transcript.summary else "",
        f"Write the recap now, in {host.config.text('recap.sentences')} sentences.",
        _REPLY_TOKENS,
        _RECORD_TOKENS,
    )
    seconds = host.config.number("recap.timeout")
    try:
        async with asyncio.timeout(seconds), _recap_model(host) as model:
            tokens = (await model.info()).window_tokens
            text = one_line(await ask_about(host, model, recent, brief, window.gauge, tokens))
    except TimeoutError:
        raise ChiError(f"no recap within {seconds:g} s; recap.timeout allows longer") from None
    data = {"text": text, "model": model.ref.name, "created_at": now(), "covers": covers}
    write_json(path, data, sync=False)
    return text


@asynccontextmanager
async def _recap_model(host: Host) -> AsyncIterator[Model]:
    name, host_name, url = (
        host.config.text(f"recap.{key}") for key in ("model", "host_ref", "base_url")
    )
    model_id = name or host.model_ref.id
    if url:
        ref = ModelRef(parse_host("recap", {"url": url, "api": "openai"}), model_id, model_id)
        async with aclosing(ModelPool(lambda: host.config)) as pool:
            yield pool.get(ref)
    elif host_name:
        yield host.model(f"{host_name}:{model_id.removeprefix(f'{host_name}:')}")
    else:
        yield host.model(name or None)
