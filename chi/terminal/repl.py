"""The REPL's entry point."""

from __future__ import annotations

import asyncio
import sys
from contextlib import suppress

from chi.config.load import load_config
from chi.terminal.conversation import Conversation
from chi.terminal.interactive import Interactive
from chi.terminal.link import Sessions
from chi.terminal.screen import can_draw


def run(sessions: Sessions, session_id: str | None, *, prompt: str | None, prefill: str) -> int:
    """Talk to a session, or to a new one, until the user leaves. Returns the exit code."""
    if not can_draw():
        from chi.terminal.plain import Plain

        plain = Plain(sessions)
        code = plain.run(session_id, prompt)
        _say_how_to_return(plain.conversation)
        return code

    async def interact() -> Conversation:
        interactive = Interactive(sessions, load_config())
        await interactive.run(session_id, prompt, prefill)
        return interactive.conversation

    _say_how_to_return(asyncio.run(interact()))
    return 0


def _say_how_to_return(conversation: Conversation) -> None:
    state = conversation.state
    if not conversation.has_content:
        return
    text = f"chi --resume {state.session_id[:8]} continues this session."
    if state.question or state.running:
        what = "A question waits" if state.question else "The turn goes on"
        text = f"{what}; chi --attach {state.session_id[:8]} returns to it."
    with suppress(OSError):  # The terminal may be gone.
        print(f"\n{text}", file=sys.stderr)
