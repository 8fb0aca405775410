"""Files as a release wrote them. Never edit these: a later format adds a folder of its own."""

from hashlib import sha256

from tests.support.agent import last_results
from tests.support.harness import CASES
from tests.support.model_server import Reply
from tests.support.records import check_schema, transcript
from tests.support.undo import sh


def restore(chi, release, folder):
    for path in filter(lambda path: path.is_file(), (CASES / release).rglob("*")):
        target = folder / path.relative_to(CASES / release)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(path.read_bytes().replace(b"/WORKSPACE", bytes(chi.workspace)))
    ids = (record.stem for record in chi.sessions_dir.glob("*.json"))
    [session_id] = [one for one in ids if not chi.saved(one)["delegate"]]
    return session_id


def test_a_format_1_session_whose_worker_was_killed_opens_whole(chi):
    session_id = restore(chi, "format-1", chi.sessions_dir)

    assert chi.say(session_id, "again", key="plan") == "Written."
    assert chi.say(session_id, "/retry", queue=True) == "ok"

    record = chi.saved(session_id)
    check_schema(record)
    said = transcript(record)
    assert [text for kind, text in said if kind == "user"] == [
        "Write the plan.",
        "This one is cut short.",
        "This one waits.",
        "This one comes back.",
    ]
    assert ("tool_response", "[execute]\nstdout:\none\nexit: 0") in said
    assert any("Rain is forecast." in text for kind, text in said if kind == "note")
    assert (record["chi"]["thinking"], record["llm_context"]) == ("low", {"strategy": ["stale"]})
    assert "write=1" in chi.say(session_id, "/stats")


def test_the_features_of_release_0_1_find_their_state(chi):
    session_id = restore(chi, "state-0.1", chi.state_dir)
    (plan := chi.workspace / "plan.txt").write_text("Sow leeks.\n")

    assert "exit: 4" in chi.run("sessions", "show", session_id).out
    assert "answered     test:mock  Is the shed locked?" in chi.say(session_id, "/children")
    assert "+Sow leeks." in chi.say(session_id, "/diff")
    assert "removed plan.txt" in chi.say(session_id, "/undo")
    assert not plan.exists()

    calls = [("list_reminders", {}), ("context_read", {"name": "rota"})]
    chi.server.script = [Reply(tools=[*calls, ("recall_history", {"id": "t1"})]), "ok"]
    chi.say(session_id, "What is there?")
    request = chi.server.requests[-1]
    reminders, rota, recalled = last_results(request)
    assert reminders == "water: every 1440 minutes: Water the beds"
    assert rota.endswith("Monday: beans")
    assert "1\n2\n3\nexit: 4" in recalled
    assert "The beds were counted." in request.messages[1]["content"]


def test_checkpoints_of_the_first_format_are_undone_and_redone(chi, workspace):
    session_id = restore(chi, "checkpoints-1", chi.state_dir)
    (store,) = chi.state_dir.glob("checkpoints/*.db")
    store.rename(store.with_stem(sha256(bytes(workspace)).hexdigest()[:16]))
    sh(workspace, "umask 022; mkdir beds notes; echo peas >beds/south; chmod 600 beds/south")
    sh(workspace, "echo 'Sow kale.' >plan.txt; ln -s plan.txt today; echo Monday >notes/rota.txt")

    assert "wrote beds/south" in chi.say(session_id, "/redo")
    assert sh(workspace, "cat beds/south") == "onions\n"
    chi.say(chi.client.fork(session_id), "/rewind 1")

    assert sh(workspace, "ls; cat plan.txt beds/*") == "beds\nplan.txt\nSow leeks.\nbeans\npeas\n"
    assert (workspace / "beds/south").stat().st_mode & 0o777 == 0o644
