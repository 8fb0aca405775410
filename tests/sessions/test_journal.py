import json
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chi.core.ids import new_id
from chi.core.messages import Message
from chi.sessions import store
from chi.sessions.notes import failure_note, noted_failure
from chi.sessions.owned import OwnedSession
from chi.sessions.record import Record, preview
from chi.sessions.turns import open_turn


def owned():
    return closing(OwnedSession(store.create(Record(new_id(), "model", "/"))))


def contents(sidecar):
    return [message.content for message in store.load(sidecar).messages]


@given(st.lists(st.tuples(st.sampled_from("aaartsk"), st.text(), st.integers(0, 9)), max_size=12))
def test_readers_and_saves_always_agree_with_the_owner(operations):
    with owned() as session:
        for kind, text, number in operations:
            count = len(session.messages)
            if kind == "a":
                session.append(Message("user", text))
            elif kind == "r" and count:
                session.replace(number % count, Message("model", text))
            elif kind == "t":
                session.truncate(min(number, count))
            elif kind == "k":
                session.keep("x", text or None)
            elif kind == "s":
                session.save()
            assert store.load(session.sidecar).to_json()["messages"] == [
                message.to_json() for message in session.messages
            ]
        session.save()
        assert json.loads(session.sidecar.record_path.read_bytes()) == session.record.to_json()


def test_a_journal_torn_at_any_byte_gives_whole_changes_only():
    with owned() as session:
        session.append(Message("user", "é one"))
        session.append(Message("user", "two"), Message("user", "three"))
        sidecar, whole = session.sidecar, session.sidecar.journal.read_bytes()

    seen = []
    for size in range(len(whole) + 1):
        sidecar.journal.write_bytes(whole[:size])
        seen.append(tuple(contents(sidecar)))

    assert list(dict.fromkeys(seen)) == [(), ("é one",), ("é one", "two", "three")]


def test_a_journal_beside_a_newer_record_brings_nothing_back():
    with owned() as session:
        session.append(Message("user", "undone"))
        stale = session.sidecar.journal.read_bytes()
        session.truncate(0)
        session.save()

    session.sidecar.journal.write_bytes(stale)

    assert contents(session.sidecar) == []


def test_a_report_that_wakes_a_session_is_not_its_last_prompt():
    with owned() as session:
        open_turn(session, "t1", "client", Message("user", "delegate it"), None)
        open_turn(session, "t2", "delegate_report", Message("user", "done", "input"), None)

        assert session.record.last_prompt == "delegate it"


@pytest.mark.parametrize(("steps", "returned"), [(0, True), (0, False), (1, False), (3, False)])
def test_the_reason_can_be_read_back_from_a_failure_note(steps, returned):
    why = "host gw: HTTP 503. Try again [soon]"

    assert noted_failure([failure_note(why, steps, returned=returned)]) == why


@pytest.mark.parametrize(
    ("text", "expected"),
    [("> quoted\n\nown\twords", "own words"), ("> only", "only"), ("x" * 81, "x" * 80 + "…")],
)
def test_preview(text, expected):
    assert preview(text) == expected
