import json
from dataclasses import replace

import pytest

from chi.client.session import SessionClient
from chi.client.view import items
from chi.client.view.stored import all_items, page_of, read_page
from chi.client.view.transcript import Transcript
from chi.core import events
from chi.core.messages import Message
from chi.core.questions import Question
from chi.sessions import store
from chi.sessions.record import Record
from chi.sessions.sidecar import Sidecar
from tests.support.model_server import Reply, call
from tests.support.records import SAMPLES, check_schema, plant


def follow(happenings):
    """The items, once it is clear that the changes alone give the same."""
    transcript, mirror = Transcript(), {}
    for event in happenings:
        for change in transcript.apply(event):
            if isinstance(change, items.Grew):
                grown = mirror[change.id]
                mirror[change.id] = replace(grown, text=grown.text + change.text)
            elif getattr(change, "dropped", None):
                del mirror[change.id]
            else:
                mirror[change.id] = change
        assert list(mirror.values()) == transcript.items
    return transcript.items


def until_turn_ends(stream):
    for event in stream:
        yield event
        if isinstance(event, events.TurnEnded):
            return


def lasting(found):
    kinds = items.Prompt | items.Thinking | items.Answer | items.Call
    return [one for one in found if isinstance(one, kinds)]


def test_a_turn_is_the_same_live_and_from_disk(chi):
    both = [("execute", {"command": "echo exit: 0; exit 3"}), ("read", {"path": "missing"})]
    chi.server.script = [
        Reply("Broken off in the middle of a sentence", chunk=4, cut="drop"),
        Reply("Let me look.\n", thinking="Two things to try.", tools=both),
        call("write", path="a.txt", content="one\n"),
        Reply(""),
        Reply("All **done**.", chunk=3),
    ]
    session = chi.new()
    front = SessionClient(Sidecar(session))
    stream = front.follow()
    front.send("Go")
    live = follow(until_turn_ends(stream))
    while_owned = paged(lambda *where: read_page(session, *where), 2)
    with chi.client.events(session) as stream:
        assert read_page(session, next(stream).history_end).items == while_owned
    front.detach()

    stored = all_items(store.load(store.resolve(session)))

    assert lasting(live) == lasting(stored)
    assert while_owned == stored
    check_schema(chi.saved(session))
    calls = [one for one in stored if isinstance(one, items.Call)]
    assert [(one.kind, one.label, one.status, one.exit_code) for one in calls] == [
        ("execute", "echo exit: 0; exit 3", "ok", 3),
        ("read", "missing", "error", None),
        ("edit", "a.txt", "ok", None),
    ]
    assert calls[2].diff.endswith("+one\n")
    assert (live[-1].id, live[-1].status) == (stored[-1].id, "answered")


def test_a_replayed_turn_changes_items_and_adds_none():
    attached = events.Attached("s", "/", True, {}, [], [])
    turn = [
        events.TurnStarted("t", "hi"),
        events.GenerationStarted(1),
        events.TextDelta("One"),
        events.ToolStarted("c", "execute", "ls", {}),
        events.QuestionAsked(Question("Sure?", id="q").to_json()),
    ]
    once = follow([attached, *turn])
    left = follow([attached, *turn, events.WorkerLeft("behind")])

    assert (left[2].status, left[3].state) == ("stopped", "interrupted")
    assert follow([attached, *turn, events.WorkerLeft("behind"), attached, *turn]) == once


def test_an_answer_that_a_tool_gave_follows_its_call():
    found = follow(
        [
            events.TextDelta("Submitting."),
            events.ToolFinished("c", "submit", "ok", 0, ""),
            events.TurnEnded("t", "answered", 1, "42"),
        ]
    )
    assert [getattr(one, "text", None) for one in found] == ["Submitting.", "", "42", None]


def long_record(count):
    """One turn, so that no page can start at a prompt."""
    step = [
        {"role": "model", "tool_calls": [{"id": "c", "name": "read", "arguments": {}}]},
        {"role": "tool_response", "content": "[read]\nx", "tool_call_id": "c"},
    ]
    opening = [{"role": "system"}, {"role": "user", "content": "go", "turn_id": "t"}]
    return Record("s", "m", "/", messages=[*map(Message.from_json, opening + step * (count // 2))])


def paged(read, limit):
    page = read(None, limit)
    found = page.items
    while page.before is not None:
        page = read(page.before, limit)
        assert page.items
        found = page.items + found
    return found


@pytest.mark.parametrize("limit", [1, 2, 3, 50])
def test_pages_add_up_to_the_whole(limit):
    samples = [Record.from_json(json.loads(path.read_text())) for path in SAMPLES]
    for record in (long_record(9), *samples):
        whole = all_items(record)
        assert paged(lambda *where, record=record: page_of(record, *where), limit) == whole


def test_the_last_page_of_a_long_session_holds_only_its_own_items():
    page = page_of(long_record(20_000), limit=10)
    assert [one.id for one in page.items] == [f"t:{step}:call1" for step in range(9995, 10_000)]


def test_history_wakes_no_worker(chi):
    session = plant(chi)["id"]
    found = paged(lambda *where: read_page(session, *where), 2)

    assert not chi.pid(session)
    assert found == all_items(store.load(store.resolve(session)))
    assert found[-1].reason.endswith("HTTP 503: upstream overloaded")


def test_a_result_that_a_tool_shortened_is_marked(chi):
    (chi.workspace / "long").write_text("a line\n" * 30_000)
    reads = [{}, {"start_line": 1}, {"start_line": 1, "end_line": 2}]
    calls = [("read", {"path": "long"} | lines) for lines in reads]
    chi.server.script = [Reply(tools=[*calls, ("execute", {"command": "cat long"})]), "ok"]
    session = chi.new()
    chi.say(session, "Go")

    found = read_page(session).items
    assert [one.cut for one in found if isinstance(one, items.Call)] == [True, True, False, True]
