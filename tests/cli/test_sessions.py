import json
import os
import threading
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from chi.core.version import VERSION
from chi.sessions.sidecar import Sidecar
from tests.support.harness import eventually
from tests.support.model_server import Reply
from tests.support.records import SAMPLES, plant, transcript


@pytest.fixture
def sessions(chi):
    return partial(chi.here, "sessions")


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat(timespec="milliseconds")


def listed(sessions, *arguments):
    return [one["id"] for one in sessions("list", "--format", "json", *arguments).json]


def test_list_formats(chi, sessions):
    assert sessions("list").out == "No sessions.\n"
    record = plant(chi, SAMPLES[4])
    text = "Find every caller of prune() in this repository and report …"

    assert sessions("list").out == (
        f"{record['id']}  idle                {record['updated_at']}  {text}  ↳ 2b48d6f1\n"
        "1 session(s) (sort=updated_at order=desc)\n"
    )
    desc = "work · Find every caller of prune() in this repository and …"
    assert sessions("list", "--format=tsv").out == f"{record['id']}\t{desc}\n"
    assert sessions("list", "--format", "json").json == [
        {
            "title": text,
            "id": record["id"],
            "short_id": "5e6a19c3",
            "desc": desc,
            "cwd": str(chi.workspace),
            "project": "/home/ana/src/orchard",
            "updated_at": record["updated_at"],
            "live": False,
            "busy": False,
            "owner": None,
            "recap": None,
            "parent_id": record["parent_id"],
            "archived": False,
            "scratch": False,
            "ctx_pct": None,
            "waiting": None,
            "waiting_id": None,
            "relayed_to": None,
            "stopped_by": None,
            "delegate": True,
        }
    ]


def test_list_filters_and_order(chi, sessions, tmp_path):
    (chi.workspace / ".git").mkdir()
    # By the clock `early` is later; by the instant it is not.
    plant(chi, id="early", project_root=None, updated_at="2026-01-01T12:00:00.000+09:00")
    plant(chi, id="late", project_root=None, updated_at="2026-01-01T08:00:00.000+00:00")
    plant(chi, id="tested", project_root=None, test_run=True)
    plant(chi, id="other", working_directory=str(tmp_path / "elsewhere"))

    assert listed(sessions) == ["late", "early"]
    assert listed(sessions, "--order", "asc", "--limit", 1) == ["early"]
    assert listed(sessions, "--scope=all") == ["other", "late", "early"]
    assert listed(sessions, "--cwd", tmp_path / "elsewhere") == ["other"]
    assert listed(sessions, "--live") == []
    assert listed(sessions, "--limit", 10**30) == ["late", "early"]
    text = sessions("list").out
    assert "[test]" in text and text.endswith("3 session(s) in work (--scope=all: every project)\n")


@pytest.mark.parametrize("content", [b"", b'{"id": "bad", "mo', b"[]", b'{"id": "bad"}', b"\xff\0"])
def test_a_corrupt_file_is_named_left_alone_and_hides_nothing(chi, sessions, content):
    good, path = plant(chi), chi.sessions_dir / "bad.json"
    path.write_bytes(content)

    result = sessions("list")
    assert result.code == 0 and good["id"] in result.out and f"{path} is corrupt" in result.err
    assert sessions("show", "bad").code == sessions("fork", "bad").code == 1
    assert sessions("prune", "--days", 1).code == 0
    assert path.read_bytes() == content


@pytest.mark.parametrize("additions", [{"turn": 5}, {"turn": {}}, {"receipts": [1]}])
def test_damage_under_the_chi_key_is_named(chi, sessions, additions):
    path = chi.sessions_dir / f"{plant(chi)['id']}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"chi": additions}))

    assert f"{path} is corrupt (its chi." in sessions("list").err


def test_caches_follow_other_programs_and_can_be_damaged(chi, sessions):
    plant(chi, id="one", last_prompt="before")
    assert "before" in sessions("list", "--format=tsv").out

    plant(chi, id="one", last_prompt="behind")
    plant(chi, id="two")
    assert "behind" in sessions("list", "--format=tsv").out and len(listed(sessions)) == 2
    assert "two" in sessions("search", "watering").out

    (chi.sessions_dir / "two.json").unlink()
    for cache in (chi.state_dir / "index").iterdir():
        cache.write_bytes(b"junk" * 500)
    assert listed(sessions) == ["one"]
    assert [one["id"] for one in sessions("search", "watering", "--format=json").json] == ["one"]


def test_ids(chi, sessions):
    for name in ("ab", "abc", "abd"):
        plant(chi, id=name)
    (chi.state_dir / "outside.json").write_text("{}")

    assert sessions("show", "ab", "--format=json").json["id"] == "ab"
    assert "\n  abc\n  abd" in sessions("show", "a").err
    for outside in ("../outside", "/etc", "", ".", "a" * 129):
        assert sessions("delete", outside).code == 1
    assert (chi.state_dir / "outside.json").exists()


@pytest.mark.parametrize(
    "text",
    [
        "ПОЛИВ",
        "деревьев полив",
        "果园",
        "园",
        'hi"',
        '"near(a b)"',
        "“полив деревьев”",
        "NEAR(a",
        "*",
        "%_",
        "--force",
        "CAFE\u0301",
    ],
)
def test_search_takes_any_script_and_no_syntax(chi, sessions, text):
    said = 'Полив деревьев 果园 say "hi" NEAR(a b) * 5%_ --force café'
    plant(chi, id="hit", messages=[{"role": "user", "content": "x " * 99 + said + " y" * 99}])
    plant(chi, id="miss", messages=[{"role": "user", "content": "say hi near a force cafe"}])

    [found] = sessions("search", "--format=json", text).json

    snippet = found["hits"][0]["snippet"]
    assert found["id"] == "hit" and snippet[0] == snippet[-1] == "…"
    assert text.lstrip('"“').split()[0].lower()[:3] in snippet.lower()


def test_show(chi, sessions):
    record = plant(chi)

    text, markdown = (
        sessions("show", "2b", "--format", style).out for style in ("text", "markdown")
    )

    assert 'Tool call:\nread {"path":"water.py"}' in text and "You are chi" not in text
    assert text.endswith("failed: server error from host gw: HTTP 503: upstream overloaded\n")
    assert "## Tool result\n\n```\n[read]\nINTERVAL_DAYS = 2\n```" in markdown
    assert sessions("show", "2b", "--format", "json").json == record


def test_forks_make_a_tree_that_outlives_its_root(chi, sessions):
    from PIL import Image

    Image.new("RGB", (4, 4)).save(picture := chi.workspace / "leaf.png")
    parent = chi.new(read_only=True, mutes=["identity"], llm_context="stale")
    chi.say(parent, "one", images=[picture])
    chi.say(parent, "two")

    child, word = sessions("fork", parent, "--turn", 1).out.split()
    sibling = chi.say(parent, "/fork").split()[0]
    grandchild = chi.client.fork(child)

    assert word == "forked" and sessions("fork", parent, "--turn", 3).code == 1
    forked = chi.saved(child)
    assert transcript(forked) == [("user", "one"), ("model", "ok")]
    assert (forked["parent_id"], forked["muted_memory_names"]) == (parent, ["identity"])
    assert forked["llm_context"] == {"strategy": ["stale"]} and Sidecar(child).read_only
    drawn = (
        f"{parent[:8]}  idle  one\n├─ {child[:8]}  idle  one\n"
        f"│  └─ {grandchild[:8]}  idle  one\n└─ {sibling[:8]}  idle  one"
    )
    assert sessions("tree", grandchild).out == drawn + "\n"
    assert chi.say(parent, "/tree").replace("  ← this session", "") == drawn

    assert "refused: its worker is running" in sessions("delete", parent).out
    assert (
        sessions("delete", "-f", parent).out == f"{parent[:8]}  deleted (stopped its worker)  one\n"
    )
    roots = sessions("tree", "--format=json").json
    assert {one["id"]: [kid["id"] for kid in one["children"]] for one in roots} == {
        child: [grandchild],
        sibling: [],
    }
    chi.say(grandchild, "still there?")
    assert "data:image/png;base64" in json.dumps(chi.server.requests[-1].messages[1])


def test_a_lost_image_and_a_cycle_of_parents_do_no_harm(chi, sessions):
    plant(chi, SAMPLES[3], id="a", parent_id="b")
    plant(chi, id="b", parent_id="a")

    child = chi.client.fork("a")

    assert chi.saved(child)["messages"][2]["content"].endswith("[image leaf.png was not copied]")
    assert len(sessions("tree").out.splitlines()) == 3


def test_cancel_restart_and_stop(chi, sessions):
    session_id = chi.new()
    assert sessions("restart", session_id).code == 1
    chi.server.script = [Reply("Partly written", chunk=7, pause=threading.Event(), after=2)]
    with chi.client.events(session_id) as events:
        sent = chi.client.send(session_id, "go")
        next(event for event in events if event.type == "text_delta")

    assert "not now: a turn is running" in sessions("restart", session_id).out
    assert "refused: a turn is running" in sessions("archive", session_id).out
    assert sessions("cancel", session_id).out == f"{session_id[:8]}  canceled\n"
    assert chi.client.wait(sent).to_json()["cancel_reason"] == "user"
    assert chi.saved(session_id)["messages"][2] == {
        "role": "model",
        "content": "Partly\n[interrupted]",
        "interrupted": True,
    }

    before = chi.pid(session_id)
    assert (
        sessions("restart", session_id).out == f"Restarted session {session_id} on chi {VERSION}.\n"
    )
    assert chi.pid(session_id) not in (None, before)

    waiter = chi.start("send", "--wait", "--format=json", "-m", "again", session_id)
    chi.server.wait_for(2)
    assert sessions("stop", session_id).out.startswith(f"Stopped session {session_id}. ")
    assert chi.finish(waiter).json["status"] == "stopped" and not chi.pid(session_id)
    assert "  stopped  " in sessions("list").out
    chi.server.script = ["Back."]
    assert chi.say(session_id, "hello") == "Back." and not Sidecar(session_id).stopped


def test_archive_covers_descendants_and_a_message_brings_one_back(chi, sessions):
    plant(chi, id="parent")
    plant(chi, id="child", parent_id="parent")
    empty = chi.new()
    chi.say("parent", "hi")

    assert sessions("archive", "parent", empty).out == (
        "parent  archived (stopped its worker, and 1 delegate)\n"
        f"{empty[:8]}  empty session discarded\n"
    )
    assert listed(sessions) == [] and len(listed(sessions, "--archived")) == 2
    chi.say("child", "hi")
    assert listed(sessions) == ["child"]
    assert (
        sessions("unarchive", "child", "parent").out == "child  not archived\nparent  unarchived\n"
    )


def test_prune_and_clean(chi, sessions):
    for name, age in {"new": 0, "week": 7, "old": 30, "archived": 30, "back": 30}.items():
        plant(chi, id=name, updated_at=days_ago(age))
    plant(chi, id="failed", updated_at=days_ago(30), status="error")
    plant(chi, id="test", updated_at=days_ago(0.5), test_run=True)
    plant(chi, id="empty", updated_at=days_ago(1), messages=[], last_prompt="", first_preview="")
    for name, states in {"archived": [True], "back": [True, False]}.items():
        for state in states:
            Sidecar(name).set_archived(state)
    orphan = chi.sessions_dir / "orphan"
    orphan.mkdir()
    os.utime(orphan, (0, 0))

    assert sessions("prune", "--dry-run", "--keep-status", "error").out == (
        "Would delete 2 sessions (kept 5, skipped 1)\n  empty\n  old\n"
    )
    assert sessions("clean").out == "Deleted 1 sessions (kept 0, skipped 7)\n  test\n"
    sessions("prune", "--days", 0, "--keep", 1)
    assert listed(sessions, "--archived") == ["new", "archived"] and not orphan.exists()


def test_only_retention_keys_that_the_user_set_delete_by_themselves(chi):
    plant(chi, id="old", updated_at=days_ago(400))
    chi.say(chi.new(), "hi")
    assert (chi.sessions_dir / "old.json").exists()

    chi.configure(session={"retention_days": 365})
    chi.say(chi.new(), "hi")
    eventually(lambda: not (chi.sessions_dir / "old.json").exists())


def test_a_note_that_cannot_be_stored_is_an_error_on_stderr(chi):
    broken, sound = chi.new(), chi.new()
    (chi.sessions_dir / broken / "notes").touch()

    result = chi.here("note", "-m", "x", broken, sound)

    assert result.code == 1 and result.err.startswith("chi note: could not")
    assert result.out.startswith(f"{sound[:8]}  waits")


def test_notes_wait_for_a_worker_and_start_no_turn(chi):
    session_id = chi.new()
    assert (
        chi.here("note", "--all", "-m", "x").code
        == chi.here("note", "-m", " ", session_id).code
        == 1
    )
    assert chi.here("note", "-m", "x" * 300_000, session_id).code == 1
    assert chi.here("note", "--source", "broadcast", "-m", "x", session_id).code == 2

    assert (chi.here("note", session_id).code, chi.run("note", session_id, stdin="").code) == (2, 1)

    waiting = chi.run("note", "--source", "ci", session_id, stdin="build is red\n")
    assert waiting.out == f"{session_id[:8]}  waits for the session's next start (1 note queued)\n"
    assert not chi.pid(session_id)
    chi.say(session_id, "/help")
    assert "queued: its worker adds it" in chi.here("note", "--all", "-m", "green again").out

    record = chi.saved(session_id)
    assert [one["source"] for one in record["messages"]] == ["ci", "cli"]
    assert record["first_preview"] == "note: build is red" and not chi.server.requests
    chi.say(session_id, "status?")
    assert "[CONTEXT NOTE from ci, " in chi.server.requests[0].last
    assert chi.saved(session_id)["first_preview"] == "status?"
