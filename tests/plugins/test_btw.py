import re
import threading

from tests.support.model_server import Reply
from tests.support.plugins import events_of, install, script


def test_a_side_question_is_answered_during_a_turn_and_can_be_kept(chi):
    install("btw")
    session, hold = chi.new(), threading.Event()
    script(chi.server, Reply("built", hold=hold), "about a minute")
    sent = chi.client.send(session, "build it")
    chi.server.wait_for(1)

    heard = events_of(chi, session, "/btw how long?")

    [card] = [event for event in heard if event.type == "card"]
    assert card.body == "about a minute" and heard[-1].text.startswith("about a minute")
    assert chi.server.requests[1].last == "build it\n\nhow long?"
    hold.set()
    chi.client.wait(sent)
    assert [m["content"] for m in chi.saved(session)["messages"][1:]] == ["build it", "built"]

    chi.client.stop(session)
    fork = re.search(r"session (\S+);", chi.say(session, card.actions[0]["command"]))[1]

    kept = [message["content"] for message in chi.saved(fork)["messages"]]
    assert kept == ["build it", "how long?", "about a minute"]
    assert "no side question 9" in chi.ask(session, "/btw keep 9").detail
    script(chi.server, "yes")
    assert chi.say(fork, "sure?") == "yes"
