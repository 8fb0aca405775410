"""What the next owner, and those who wait, make of what a killed worker left."""

import os
import signal
import threading
import time

import pytest

from chi.client import control
from chi.client.creation import fork_session
from chi.client.results import Sent
from chi.client.waiting import Wait, next_reply
from chi.core.messages import MODEL, USER, Message
from chi.sessions import store
from chi.sessions.inbox import keyed_id
from chi.sessions.owned import OwnedSession
from chi.sessions.sidecar import Sidecar
from chi.sessions.turns import open_turn
from tests.support.harness import eventually, is_running
from tests.support.model_server import Reply
from tests.support.records import transcript


def left_by_a_kill(chi, *said, schema=None):
    sidecar = Sidecar(chi.new())
    session = OwnedSession(sidecar)
    open_turn(session, "t", "client", Message(USER, "go", turn_id="t"), keyed_id("k"), schema)
    for message in said:
        session.append(message)
    session.close()
    return sidecar


def test_an_answer_in_the_journal_is_reported_as_answered(chi):
    sidecar = left_by_a_kill(chi, Message(MODEL, "Done.", chi={"truncated": True}))

    before = chi.client.wait(Sent(sidecar.id, keyed_id("k"))).to_json()
    after = chi.ask(sidecar.id, "go", key="k").to_json()

    assert before == after and (after["status"], after["text"]) == ("answered", "Done.")
    assert after["truncated"] and not chi.server.requests
    assert transcript(chi.saved(sidecar.id))[-1] == ("model", "Done.")


@pytest.mark.parametrize(("text", "status"), [("[1]", "answered"), ("no list", "worker_gone")])
def test_but_only_if_it_fits_its_schema(chi, text, status):
    sidecar = left_by_a_kill(chi, Message(MODEL, text), schema={"type": "array"})
    assert chi.client.wait(Sent(sidecar.id, keyed_id("k"))).status == status


def test_a_waiter_starts_a_worker_for_what_the_dead_one_left_queued(chi):
    sidecar = Sidecar(chi.new())
    chi.server.script = [Reply(hold=threading.Event()), "Queued."]
    first = chi.client.send(sidecar.id, "go")
    chi.server.wait_for(1)
    chi.client.send(sidecar.id, "behind it", queue=True)
    chi.kill(sidecar.id)

    outcome = Wait(next_reply(sidecar, None)).run(None, None, 0)
    assert outcome.status == "worker_gone" and "has taken what was queued" in outcome.detail
    assert chi.server.wait_for(2).last.endswith("behind it")
    assert chi.client.wait(first).status == "worker_gone"


def test_a_waiter_that_can_start_no_worker_does_not_say_it_has(chi, workspace):
    session = chi.new()
    chi.server.script = [Reply(hold=threading.Event())]
    first = chi.client.send(session, "go")
    chi.server.wait_for(1)
    chi.client.send(session, "behind it", queue=True)
    chi.kill(session)
    workspace.rmdir()

    outcome = chi.client.wait(first)
    assert "no worker starts" in outcome.warnings[0] and "has taken" not in outcome.detail


@pytest.mark.parametrize("damage", [b"{not json", b"7", b""])
def test_a_damaged_line_costs_that_line_alone(chi, damage):
    sidecar = left_by_a_kill(chi, *(Message(USER, word, "input") for word in ("one", "two")))
    lines = sidecar.journal.read_bytes().split(b"\n")
    lines[2:3] = [damage] if damage else [b"", lines[2]]
    sidecar.journal.write_bytes(content := b"\n".join(lines))

    outcome = chi.ask(sidecar.id, "next")

    said = [text for _, text in transcript(chi.saved(sidecar.id))]
    assert "two" in said and ("one" in said) == (not damage)
    kept = list(sidecar.path.glob("journal.damaged-*"))
    assert [path.read_bytes() for path in kept] == ([content] if damage else [])
    if damage:
        assert "line 3 of" in outcome.warnings[0] and str(kept[0]) in outcome.warnings[0]
        assert kept[0].name in chi.here("self", "--check").out


def test_clean_removes_what_a_killed_fork_left(chi, monkeypatch):
    parent = Sidecar(chi.new())
    parent.set_read_only(True)
    before = set(os.listdir(chi.sessions_dir))
    monkeypatch.setattr(store, "create", lambda record: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fork_session(parent)
    assert len(set(os.listdir(chi.sessions_dir)) - before) == 2

    chi.here("sessions", "clean")
    assert set(os.listdir(chi.sessions_dir)) == before


def test_stop_ends_a_worker_that_hears_nothing(chi, monkeypatch):
    monkeypatch.setattr(control, "_UNRESPONSIVE_SECONDS", 0.2)
    session_id = chi.new()
    chi.server.script = [Reply(hold=threading.Event())]
    sent, pid = chi.client.send(session_id, "go"), chi.pid(session_id)
    chi.server.wait_for(1)
    os.kill(pid, signal.SIGSTOP)
    time.sleep(0.05)

    assert chi.here("sessions", "stop", session_id).code == 0
    eventually(lambda: not is_running(pid))
    assert chi.client.wait(sent).status == "stopped"
