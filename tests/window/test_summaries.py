"""A summary that is cut, empty or refused never stands in for the history."""

import pytest

from chi.core.refusals import declines
from tests.support.model_server import Reply

CUT = Reply("The gardener wants", finish="length")
ONLY_THINKING = Reply(thinking="Let me see", finish="length")


@pytest.fixture
def session(chi):
    session = chi.new()
    for number in range(3):
        chi.say(session, f"turn {number} " + "leeks " * 700)
    return session


def test_a_bad_summary_changes_nothing(chi, session):
    before = chi.saved(session)["messages"]
    for reply, why in (
        (CUT, "cut at its output limit"),
        (ONLY_THINKING, "cut at its output limit"),
        ("", "empty"),
        (Reply("The gardener", finish="content_filter"), "refused"),
        ("I'm sorry, but I can't help with that.", "declined"),
        ("I apologize, but I cannot summarize this conversation.", "declined"),
        ("Unfortunately, I'm not able to help with that.", "declined"),
        ("I'm sorry, I can't.", "declined"),
        (Reply("The gardener", finish="model_length"), "cut at its output limit"),
        (Reply("Let me look.", tools=[("read", {"path": "a"})]), "called a tool"),
    ):
        chi.server.script = [reply]
        outcome = chi.ask(session, "/compact")
        assert outcome.exit_code == 1 and why in outcome.detail
    assert chi.saved(session)["messages"] == before


@pytest.mark.parametrize(
    "summary",
    [
        "I will not touch db.py, as the user asked.",
        "Unfortunately I can't get the tests to pass yet.",
        "I am not able to run docker here, so we used a mock.",
        pytest.param("sorry " * 49, id="a model that loops"),
        pytest.param("as an ai " * 33, id="another that loops"),
    ],
)
def test_a_summary_may_say_what_could_not_be_done(summary):
    assert not declines(summary)


def test_dropping_history_is_a_warning(chi, session):
    chi.configure(models={"mock": {"window_tokens": 6000}})
    chi.client.stop(session)
    chi.server.script = lambda request: "ok" if "tools" in request.json else CUT
    warnings = [chi.ask(session, "leeks " * 700).warnings for _ in range(3)]
    assert "with no summary" in str(warnings)


def test_a_cut_one_is_asked_for_again_and_thinking_gets_room(chi, session):
    chi.server.script = [ONLY_THINKING, "Leeks.", CUT, "All about leeks."]
    assert chi.say(session, "/recap").endswith("Leeks.")
    assert "summarised" in chi.say(session, "/compact")

    caps = [request.json["max_tokens"] for request in chi.server.requests[3:]]
    assert caps[1] > caps[0] + 8000 and caps[3] == 2 * caps[2]
    chi.say(session, "next")
    sent = chi.server.requests[-1].body
    assert b"All about leeks." in sent and b"gardener" not in sent
