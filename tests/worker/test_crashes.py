import os
import random
import resource
import threading

import pytest

from chi.client.connection import connect
from chi.client.session import SessionClient
from chi.client.waiting import Wait, next_reply
from chi.sessions.sidecar import Sidecar
from tests.support.crashes import kill_once, marking_model
from tests.support.harness import eventually
from tests.support.model_server import Reply, run
from tests.support.records import transcript


def test_kills_at_many_points_lose_nothing(chi):
    chi.server.script = marking_model
    session_id, chance = chi.new(), random.Random(1)

    statuses = [kill_once(chi, session_id, number, chance)[0] for number in range(14)]

    assert "worker_gone" in statuses


def test_a_waiter_hears_of_the_death_and_the_call_in_flight_is_not_run_again(chi):
    session_id = chi.new()
    chi.server.script = [run("echo one"), run("echo x >> started; sleep 60"), "Queued.", "Next."]
    waiter = chi.start("send", "--wait", "--format=json", "--key", "k", "-m", "go", session_id)
    eventually((chi.workspace / "started").exists)
    queued = chi.client.send(session_id, "behind it", queue=True)

    chi.kill(session_id)

    result = chi.finish(waiter)
    assert (result.code, result.json["status"], result.json["kept_steps"]) == (1, "worker_gone", 1)
    assert chi.client.wait(queued).text == "Queued."
    kinds, texts = zip(*transcript(chi.saved(session_id)), strict=True)
    assert kinds[3:] == ("model", "tool_response", "turn_note", "user", "model")
    assert "interrupted" in texts[4] and "failed after 1 tool step: the worker died" in texts[5]
    assert chi.ask(session_id, "go", key="k").status == "worker_gone"
    assert (chi.workspace / "started").read_text() == "x\n"


def test_an_idle_workers_death_strands_no_waiter_and_no_message(chi):
    sidecar = Sidecar(chi.new())
    waiting, sending = connect(sidecar), connect(sidecar)
    chi.server.script = [Reply(hold=threading.Event())]
    torn_save = chi.sessions_dir / f".{sidecar.id}.json.0000.chi-tmp"
    torn_save.touch()

    chi.kill(sidecar.id)

    assert Wait(next_reply(sidecar, waiting)).run(waiting, None, 0).status == "worker_gone"
    with sending:
        sent = SessionClient(sidecar, connection=sending).send("hi")
    assert chi.server.wait_for(1).last == "hi" and not torn_save.exists()

    # A waiter that comes after the next worker hears the same as one that came before.
    chi.kill(sidecar.id)
    before = chi.client.wait(sent).to_json()
    chi.say(sidecar.id, "/help")
    assert before["kept_steps"] == 0 and before.items() <= chi.client.wait(sent).to_json().items()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")
@pytest.mark.parametrize("room", [6000, 20])
def test_a_full_disk_is_reported_at_once_and_the_last_good_file_stays(chi, room):
    """6,000 bytes hold the journal but not the record; 20 hold neither."""
    session_id, hold = chi.new(), threading.Event()
    chi.server.script = ["x" * 6000, Reply("Second.", hold=hold), "Third."]
    chi.say(session_id, "first")
    good = (chi.sessions_dir / f"{session_id}.json").read_bytes()
    waiter = chi.start("send", "--wait", "--format=json", "-m", "second", session_id)
    chi.server.wait_for(2)

    resource.prlimit(chi.pid(session_id), resource.RLIMIT_FSIZE, (room, room))
    hold.set()

    result = chi.finish(waiter)
    assert (result.code, result.json["status"]) == (1, "error")
    assert "could not write" in result.err and "File too large" in result.err
    assert (chi.sessions_dir / f"{session_id}.json").read_bytes() == good
    assert chi.say(session_id, "third") == "Third."
    said = transcript(chi.saved(session_id))
    assert ("user", "second") in said and (("model", "Second.") in said) == (room == 6000)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit")
def test_a_full_disk_is_reported_to_a_sender_that_had_not_begun_to_wait(chi):
    sidecar, hold = Sidecar(chi.new()), threading.Event()
    chi.server.script = [Reply(hold=hold)]
    connection = connect(sidecar)
    sent = SessionClient(sidecar, connection=connection).send("go")
    chi.server.wait_for(1)

    resource.prlimit(chi.pid(sidecar.id), resource.RLIMIT_FSIZE, (20, 20))
    hold.set()
    eventually(lambda: not sidecar.owner())

    assert "File too large" in Wait(sent).run(connection).detail


def test_a_state_folder_that_cannot_be_made_is_named(chi, tmp_path):
    (tmp_path / "file").touch()
    state = {"XDG_STATE_HOME": str(tmp_path / "file")}

    result = chi.run("send", "--new", "--wait", "-m", "hi", env=state)

    assert result.code == 1 and f"could not create {tmp_path / 'file'}" in result.err


def test_a_terminated_worker_saves_its_turn(chi):
    session_id = chi.new()
    chi.server.script = [run("echo one"), Reply(hold=threading.Event())]
    sent = chi.client.send(session_id, "go")
    chi.server.wait_for(2)

    os.kill(chi.pid(session_id), 15)

    assert chi.client.wait(sent).status == "canceled"
    assert len(transcript(chi.saved(session_id))) == 4


def test_a_message_that_a_dead_worker_never_took_runs_first_and_refuses_nobody(chi):
    session_id = chi.new()
    chi.server.script = [Reply(hold=threading.Event()), Reply("Left over.", delay=0.3), "Next."]
    chi.client.send(session_id, "go")
    chi.server.wait_for(1)
    chi.client.send(session_id, "accepted")
    chi.kill(session_id)

    assert chi.run("send", "--wait", "-m", "next", session_id).out == "Next.\n"
    assert chi.server.requests[1].last.endswith("accepted")
