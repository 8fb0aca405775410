"""The REPL's entry point."""

from __future__ import annotations

import gc
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chi.client.view.conversation import Conversation
    from chi.client.view.threads import SessionOpener


def run(
    sessions: SessionOpener, session_id: str | None, *, prompt: str | None, prefill: str
) -> int:
    """Talk to a session, or to a new one, until the user leaves. Returns the exit code."""
    # Imports create no garbage, and running the collector would delay the prompt.
    gc.disable()
    import asyncio

    from chi.frontends.terminal.interactive import Interactive
    from chi.frontends.terminal.screen import can_draw

    gc.freeze()
    gc.enable()

    async def interact() -> int:
        interactive = Interactive(sessions)
        await interactive.run(session_id, prompt, prefill)
        _say_how_to_return(interactive.conversation)
        return 0

    if can_draw():
        return asyncio.run(interact())
    from chi.frontends.terminal.plain import Plain

    plain = Plain(sessions)
    code = plain.run(session_id, prompt)
    _say_how_to_return(plain.conversation)
    return code


def _say_how_to_return(conversation: Conversation) -> None:
    from chi.client.listing import info
    from chi.client.tasks import tasks_that_go_on

    session = info(conversation.state.session_id) if conversation.has_content else None
    if session is None or session.scratch:
        return
    text = f"chi --resume {session.short_id} continues this session."
    if session.waiting or session.busy:
        what = "A question waits" if session.waiting else "The turn goes on"
        text = f"{what}; chi --attach {session.short_id} returns to it."
    with suppress(OSError):  # The terminal may be gone.
        print("", *tasks_that_go_on(conversation.state.session_id), text, sep="\n", file=sys.stderr)
