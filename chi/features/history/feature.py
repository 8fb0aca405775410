"""Commands about what the model is sent and what that costs."""

from __future__ import annotations

from chi.engine.agent import Host
from chi.engine.prompt import SystemPrompt
from chi.features.attached.feature import listing
from chi.features.recap.writing import recap as make_recap
from chi.features.stats.feature import Metrics
from chi.features.stats.text import stats_text
from chi.window import choices
from chi.window.breakdown import breakdown
from chi.window.compactor import Compactor
from chi.window.strategy import current_settings
from chi.window.window import Window


async def llm_context(host: Host, arguments: str) -> str:
    session, before = host.session, current_settings(host)
    if not arguments.strip():
        return choices.listing(before, session.record.llm_context)
    session.update(llm_context=choices.changed(session.record.llm_context, arguments))
    after, transcript = current_settings(host), host.part(Window).transcript()
    costs = choices.consequences(before, after, transcript, str(host.cwd))
    return "\n".join([choices.listing(after, session.record.llm_context), *costs])


async def compact(host: Host, arguments: str) -> str:
    window = await _measured_window(host)
    report = await Compactor(host, window, window.capacity.room).on_request(arguments.strip())
    host.part(Metrics).save()
    return report


async def context(host: Host, arguments: str) -> str:
    window = await _measured_window(host)
    sections = host.part(SystemPrompt).upcoming().sections
    filling = breakdown(window.view, window.capacity, sections)
    return f"{filling}\n\n{listing(host) or 'no attached context'}"


async def stats(host: Host, arguments: str) -> str:
    return stats_text(host.part(Metrics).totals(), current_settings(host).summary)


async def recap(host: Host, arguments: str) -> str:
    return await make_recap(host)


async def _measured_window(host: Host) -> Window:
    """The window as the next request would find it."""
    window, info = host.part(Window), await host.model().info()
    if host.turn_id is None:
        window.begin_turn()
    elif window.measured:
        # The running turn must find the view as it left it.
        return window
    window.measure(host.part(SystemPrompt).current(info).text, host.tools.specs(), info)
    return window
