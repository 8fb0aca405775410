import json

import pytest

from plugins.rlm import episodes, memory
from plugins.rlm.episodes import Episode, Episodes
from plugins.rlm.notes import Notes, RunNote
from tests.support.model_server import Reply
from tests.support.rlm import block, is_leaf, scripted, submit, write


def test_a_replay_needs_the_same_task_models_and_files(rlm, workspace, server):
    write(workspace, {f"f{n}.txt": "x" for n in range(70)} | {"blob": b"\0"})
    server.script = [submit("len(context)")]
    assert not rlm.ask().replayed

    again = rlm.ask()
    assert (again.replayed, again.text, again.tokens, len(server.requests)) == (True, "70", 0, 1)
    assert not rlm.ask(replay=False).replayed and not rlm.ask("another task").replayed

    for change in (
        lambda: write(workspace, {"f69.txt": "y"}),
        lambda: write(workspace, {"added.txt": "x"}),
        lambda: (workspace / "f1.txt").unlink(),
        lambda: (workspace / "f2.txt").rename(workspace / "g2.txt"),
        lambda: write(workspace, {"blob": b"\0\0"}),
        lambda: rlm.configure(llm="test:other"),
    ):
        change()
        assert not rlm.ask().replayed
    assert rlm.ask().replayed and not list(workspace.glob(".*"))


def test_an_upgrade_of_the_engine_replays_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "__file__", str(tmp_path / "memory.py"))
    monkeypatch.setattr(memory, "_engine_digest", memory._engine_digest.__wrapped__)
    keys = []
    for text in ("old", "old", "mended"):
        write(tmp_path, {"tables/units.py": text})
        keys.append(memory.episode_key("task"))

    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    "root",
    [
        submit('"none found" if "Error" in llm_query("fail") else "found"'),
        submit('"The child says: " + rlm_query("child")'),
        submit('add_context("dist/extra.txt")["files"]'),
        submit('"Error: I could not tell"'),
        block('answer["content"] = "a draft"'),
    ],
    ids=["leaf error", "partial child", "added source", "error text", "partial"],
)
def test_only_sound_answers_are_replayed(rlm, workspace, server, root):
    write(workspace, {"dist/extra.txt": "x"})
    rlm.configure(max_iterations=1)
    runs = {"the task": [root], "child": [block('answer["content"] = "half"')]}
    server.script = scripted(runs, lambda _: Reply("broken", status=400))

    assert rlm.ask().text
    assert not rlm.ask().replayed


def test_notes_reach_only_the_runs_that_they_bear_on(rlm, server):
    server.script = [submit("1")]
    rlm("""
        assert memory.add("The retryDelay is set in net.py. " + "x" * 500, "net.py") == "Noted."
        assert memory.query("retry delay").endswith("(net.py)")
        assert memory.query("colours") == "No notes match."
        assert memory.stats() == "1 note, 0 episodes"
    """)

    rlm.ask("What is the retry delay?")
    rlm.ask("What is the name of the project?")

    related, unrelated = (request.last for request in server.requests)
    assert "- The retryDelay is set" in related and "x" * 281 not in related
    assert "Notes" not in unrelated


@pytest.mark.parametrize(
    ("reply", "note"),
    [("Notes:\n- tea costs 3", "tea costs 3"), (Reply("no", status=400), "tea two → 3")],
)
def test_episodes_are_distilled_when_due(rlm, server, reply, note):
    rlm.configure(evolve_every=2)
    server.script = scripted([submit("3")], lambda _: reply)

    for task in ("tea one", "tea two", "tea three"):
        rlm.ask(task)
        rlm.run(rlm.engine.distil())

    assert sum(map(is_leaf, server.requests)) == 1
    assert note in server.requests[-1].last


def test_memory_that_cannot_be_used_stops_no_run(rlm, tmp_path, server):
    write(tmp_path, {"a file": ""})
    rlm.configure(memory_dir=str(tmp_path / "a file/memory"))
    server.script = [submit('memory.add("note")')]

    assert rlm.ask().text.startswith("Error: the note was not kept")
    server.script = [submit("1")]
    assert rlm.ask().status == "answered"


def test_damaged_files_lose_only_what_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(episodes, "_EPISODES_KEPT", 5)
    write(tmp_path, {"episodes.jsonl": b'\xff\n[]\n{"key": "k1"}\n{"key": "k1", "tor'})
    write(tmp_path, {"notes.json": json.dumps({"notes": [7, {"id": 1, "content": "tea time"}]})})
    kept, notes = Episodes(tmp_path), Notes(tmp_path)

    kept.add(Episode("k1", "m", "p", "a", 1, 1.0))
    assert kept.find("k1").answer == "a"
    for number in range(2, 8):
        kept.add(Episode(f"k{number}", "m", "p", "a", 1, 1.0))
    assert [episode.key for episode in kept.all()] == ["k3", "k4", "k5", "k6", "k7"]
    notes.add([RunNote(0, "green tea"), RunNote(0, "green tea"), RunNote(0, "coffee")])
    assert [(note.id, note.links) for note in notes.all()] == [(1, []), (2, [1]), (3, [])]


def test_memory_kept_among_the_sources_is_not_one_of_them(rlm, workspace, server):
    write(workspace, {"a.txt": "x"})
    rlm.configure(memory_dir="kept")
    server.script = [submit('memory.add("a fact") and len(context)')]

    assert rlm.ask().text == "1" and (workspace / "kept/notes.json").exists()
    assert rlm.ask().replayed
