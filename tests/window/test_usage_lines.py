from tests.support.simulation import Simulation, execute


def session_with(window=10_000, status=None, **llm_context):
    return Simulation(
        window, config={"context": {"compact": "off"} | (status or {})}, **llm_context
    )


def told(session):
    return [message.content for message in session.messages if message.kind == "context"]


def tokens(count):
    return execute("word" * count)


def reached(session):
    return [each.chi["reached"] for each in session.messages if each.kind == "context"]


def test_a_line_comes_on_each_rise_from_the_second_threshold():
    session = session_with()

    session.turn(tokens(2500), tokens(2500), tokens(100))
    session.chars_per_token = 4
    session.turn(tokens(3000))

    first, second = told(session)
    assert first == (
        "[CONTEXT: about 51% of the context window is in use (estimated). "
        "Read line ranges rather than whole files.]"
    )
    assert "(as the server reports). Little room is left" in second
    assert session.requests[2][-1].role == "tool"
    assert session.requests[2][-1].text.endswith(f"word\n\n{first}")


def test_the_budget_replaces_a_larger_window_and_refuses_nothing():
    session = session_with(1_000_000, budget_tokens=4000)

    session.turn(tokens(2000), tokens(6000))

    assert ["about 51%" in told(session)[0], "about 202%" in told(session)[1]] == [True, True]
    assert len(session.requests[-1]) == 5


def test_settings_turn_lines_off_move_them_or_repeat_them():
    off = session_with(status={"status": False})
    moved = session_with(status={"status_thresholds": [5, 10]})
    regular = session_with(status={"status_cadence": 2, "status_thresholds": "x"})
    for session in (off, moved, regular):
        session.turn(*[tokens(1100)] * 4)

    assert told(off) == []
    assert reached(moved) == [10]
    assert reached(regular) == [20, 40]
    assert "status_thresholds must be percentages" in regular.notices[0]


def test_offers_to_forget_come_at_a_turns_start_or_in_the_top_tier():
    session = session_with(1_000_000, strategy=["forget"], budget_tokens=10_000)

    session.turn(tokens(6200))
    assert told(session) == ["[CONTEXT: ~6k/10k tokens in use.]"]

    session.turn(prompt="The question")
    assert session.requests[-1][-1].text == f"{told(session)[1]}\n\nThe question"
    session.turn()
    assert told(session)[1:] == [
        "[CONTEXT: ~6k/10k tokens in use. "
        "Finish the current work, then tidy once with forget_outputs.]"
    ]

    session.turn(tokens(4000), tokens(1))
    session.turn()
    session.turn()
    assert len(told(session)) == 5
    for line in told(session)[2:]:
        assert "in use, over the budget. Use forget_outputs now" in line


def test_after_a_compaction_no_old_line_is_sent():
    session = Simulation(10_000, config={"context": {}})

    session.turn(*[tokens(880)] * 10)

    sent = "".join(message.text for message in session.requests[-1])
    assert reached(session) == [40, 60, 80]
    assert [line in sent for line in told(session)] == [False, False, False]
