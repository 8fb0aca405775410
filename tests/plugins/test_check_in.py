import threading

import pytest

from chi.core import paths
from chi.plugin import ToolCall
from chi.plugin.testing import load
from tests.support.model_server import Reply, run
from tests.support.plugins import script


@pytest.mark.parametrize(
    ("settings", "at", "nudges"),
    [
        ({}, [50, 100], 0),
        ({"mode": "nudge", "after": 10, "every": 45}, [10, 55, 100], 3),
        ({"mode": "notify", "after": 100}, [100], 0),
    ],
)
def test_when_it_checks_in(settings, at, nudges):
    with load(paths.bundled("plugins") / "check_in", settings=settings) as plugin:
        for calls in (9, 120):
            plugin.fire("before_turn")
            for _ in range(calls):
                plugin.fire("after_tool_call", call=ToolCall("id", "read", {}))

        assert plugin.notices == [f"{calls} tool calls so far in this turn" for calls in at]
        assert len(plugin.actions) == nudges


def test_the_cards_actions_nudge_and_stop_the_turn(chi):
    chi.configure(bundles={"check-in": {"after": 1}})
    session, hold = chi.new(), threading.Event()
    second = Reply(tools=run("echo 2").tools, hold=hold)
    script(chi.server, run("echo 1"), second, Reply("never", hold=threading.Event()))
    with chi.client.events(session) as stream:
        sent = chi.client.send(session, "go")
        card = next(event for event in stream if event.type == "card")
    commands = {action["label"]: action["command"] for action in card.actions}
    chi.server.wait_for(2)

    assert "next check-in comes at 51" in chi.say(session, commands["Keep going"])
    chi.say(session, commands["Nudge"])
    hold.set()
    chi.server.wait_for(3)
    assert "what you have found" in chi.server.requests[2].last
    chi.say(session, commands["Stop"])

    assert chi.client.wait(sent).status == "canceled"
    assert "No turn is running" in chi.say(session, "/checkin nudge")
