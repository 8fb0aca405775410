from dataclasses import replace

import pytest

from tests.support.simulation import Simulation, edit, execute, read

CODE = "line of code\n" * 100
WHOLE = f"[read]\n{CODE}"
STUB = "[read] a.py: superseded by a later read"


def stale(apply="next_request", window=1_000_000, **settings):
    config = {"llm_context": settings}
    return Simulation(window, strategy=["stale"], apply=apply, config=config)


def after(session, *calls):
    session.begin()
    for call in calls:
        session.step(call)
    return session.results()


@pytest.mark.parametrize(
    ("first", "later", "shown"),
    [
        ({}, {}, ""),
        ({"start_line": 1, "end_line": 200}, {}, " lines 1-200"),
        ({"start_line": "5"}, {"start_line": 2}, " lines 5-end"),
        ({"end_line": 9}, {"start_line": 1, "end_line": 9}, " lines 1-9"),
        ({}, {"start_line": 1, "end_line": 5000}, None),
        ({"start_line": 3, "end_line": 9}, {"start_line": 4, "end_line": 20}, None),
    ],
)
def test_a_read_is_stale_once_a_later_one_covers_it(first, later, shown):
    results = after(stale(), read("./a.py", CODE, **first), read("/project/a.py", CODE, **later))

    stub = f"[read] ./a.py{shown}: superseded by a later read"
    assert results == [WHOLE if shown is None else stub, WHOLE]


def test_it_takes_one_later_read_not_two_halves():
    spans = [(10, 20), (1, 15), (16, 30), (2, 3), (40, 50), (17, 29), (35, 60)]

    results = after(stale(), *(read("a.py", CODE, start_line=a, end_line=b) for a, b in spans))

    assert [text == WHOLE for text in results] == [True, True, True, True, False, True, True]


@pytest.mark.parametrize(
    "later",
    [
        read("a.py", "Error: no such file"),
        read("a.py", "truncated=true\n[TRUNCATED_PREVIEW_HEAD]\nhead"),
        read("a.py", "head\n[cut: 4 of 900 chars; read it in parts]"),
        read("b.py", CODE),
        execute(CODE),
    ],
)
def test_what_does_not_supersede(later):
    assert after(stale(), read("a.py", CODE), later)[0] == WHOLE


def test_an_output_shorter_than_its_stub_stays():
    assert after(stale(), read("a.py", "x"), read("a.py", "x"))[0] == "[read]\nx"


def test_reads_of_a_file_being_edited_are_protected_across_turns():
    session = stale()
    session.turn(read("a.py", CODE), edit("a.py", "Error: not found"), read("a.py", CODE))

    assert after(session, execute("1"))[0] == WHOLE
    session.step(execute("2"))
    assert session.results()[0] == STUB


def test_an_edit_counts_only_with_stale_edits_and_waits_for_the_turns_end():
    calls = read("a.py", CODE), read("b.py", CODE), edit("a.py"), edit("b.py", "Error: no")
    plain, session = stale(protect_steps=0), stale(protect_steps=0, stale_edits=True)

    assert after(session, *calls)[0] == WHOLE
    session.answer()
    plain.turn(*calls)

    assert after(session)[:2] == ["[read] a.py: superseded by a later edit", WHOLE]
    assert after(plain)[0] == WHOLE


@pytest.mark.parametrize("apply", ["turn_end", "payoff"])
def test_edits_are_saved_at_the_end_of_an_answered_turn_only(apply):
    session = stale(apply)
    assert after(session, read("a.py", CODE), execute("x"), read("a.py", CODE))[0] == WHOLE
    session.window.end_turn(False)
    assert not session.messages[3].edits

    session.turn()

    saved = session.messages[3].edits["t1"]
    assert list(saved) == ["kind", "note", "by", "staged_at", "applied_at"]
    assert (saved["kind"], saved["by"], saved["applied_at"][-1]) == ("stale", "chi", "Z")
    assert session.messages[3].content == WHOLE
    assert after(session)[0] == STUB


def test_payoff_applies_a_batch_that_frees_more_than_it_costs():
    assert after(stale("payoff"), read("a.py", CODE * 3), read("a.py", CODE))[0] == STUB


def test_payoff_applies_any_batch_in_the_top_bucket():
    assert after(stale("payoff", window=820), read("a.py", CODE), read("a.py", CODE))[0] == STUB


def test_an_old_output_is_stubbed_under_a_derived_id():
    old = Simulation()
    old.turn(read("a.py", CODE))
    messages = [replace(message, tool_ids=()) for message in old.messages]
    session = Simulation(messages=messages, strategy=["stale", "forget"], apply="next_request")

    assert after(session, read("a.py", CODE)) == [STUB, f"[read]\n[#t1] {CODE}"]
    assert list(session.messages[3].edits) == ["e3.1"]


@pytest.mark.parametrize("same_worker", [True, False])
def test_a_stub_goes_when_the_read_that_superseded_it_is_taken_back(same_worker):
    session = stale()
    session.turn(read("a.py", CODE))
    count = len(session.messages)
    session.turn(read("a.py", CODE))
    assert session.messages[3].edits

    session.session.truncate(count)
    if not same_worker:
        session = Simulation(messages=session.messages, strategy=["stale"])

    assert after(session) == [WHOLE]
