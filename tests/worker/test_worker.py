import asyncio
import fcntl
import json
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from chi import SessionError
from chi.client import connection
from chi.sessions.sidecar import Sidecar
from chi.worker import clients
from chi.worker.settings import LiveConfig
from chi.worker.watching import Watcher
from tests.support.harness import eventually, is_running, worker_pids
from tests.support.model_server import Reply
from tests.support.records import plant, transcript


def echo(request):
    return f"re: {request.last}"


def test_32_queued_senders_each_get_their_own_answer_from_one_worker(chi):
    chi.server.script = echo
    session_id = chi.new()

    senders = [chi.start("send", "--wait", "--queue", "-m", f"m{n}", session_id) for n in range(32)]

    assert [chi.finish(one).out for one in senders] == [f"re: m{n}\n" for n in range(32)]
    assert (chi.state_dir / "samagotchi.log").read_text().count("worker started") == 1
    assert len(transcript(chi.saved(session_id))) == 64


def test_at_most_8_idle_workers_stay_and_none_with_a_client_is_retired(chi):
    watched = chi.new()
    with chi.client.events(watched):
        with ThreadPoolExecutor(2) as pool:
            assert set(pool.map(lambda _: chi.say(chi.new(), "hi"), range(9))) == {"ok"}

        eventually(lambda: len(worker_pids(chi.home)) == 9)
        assert chi.pid(watched)
        assert len(list(chi.sessions_dir.glob("*/worker.sock"))) == 9
    assert not [*chi.state_dir.rglob(".*"), *chi.sessions_dir.glob("*/journal.jsonl")]


def test_an_idle_worker_leaves_and_takes_an_empty_session_with_it(chi):
    chi.configure(session={"idle_exit_minutes": 0.02})
    used, empty = chi.new(), chi.new()
    chi.say(used, "hi")
    chi.say(empty, "/help")

    eventually(lambda: set(os.listdir(chi.sessions_dir)) == {used, f"{used}.json"})
    eventually(lambda: not worker_pids(chi.home))

    assert chi.say(used, "back") == "ok"


def test_a_new_worker_is_not_idle_before_its_starter_has_connected(chi, monkeypatch):
    chi.configure(session={"idle_exit_minutes": 0.0001})
    launch = connection._launch

    def slow_starter(sidecar):
        output = launch(sidecar)
        time.sleep(0.3)
        return output

    monkeypatch.setattr(connection, "_launch", slow_starter)

    assert chi.say(chi.new(), "hi") == "ok"


def test_files_dropped_by_other_programs_are_taken_up(chi):
    chi.server.script = echo
    session_id = chi.new()
    chi.say(session_id, "hi")
    sidecar = Sidecar(session_id)

    def said():
        return [text for _, text in transcript(chi.saved(session_id))]

    with (sidecar.input / "1.json").open("w") as slow_writer:
        slow_writer.write('{"prompt": "dro')
        slow_writer.flush()
        (sidecar.notes / "2-abcdef.json").write_text('{"text": "fyi", "source": "cron"}')
        eventually(lambda: "fyi" in said()[-1])
        slow_writer.write('pped"}')
    eventually(lambda: said()[-1].endswith("dropped") and said()[-1].startswith("re: "))
    (sidecar.input / "1.json").write_text('{"prompt": "!echo a command"}')
    eventually(lambda: said()[-1].startswith("!(echo a command)"))

    junk = chi.workspace / "junk"
    junk.write_text("not JSON")
    os.utime(junk, (0, 0))
    junk.rename(sidecar.input / "3.json")
    eventually((sidecar.input / "3.json.rejected").exists)
    assert "3.json.rejected" in chi.ask(session_id, "next").warnings[0]


def test_a_folder_that_cannot_be_watched_is_scanned(tmp_path):
    (tmp_path / "file").touch()

    async def watch():
        calls, watcher = asyncio.Queue(), Watcher()
        watcher.watch(tmp_path / "file" / "folder", lambda: calls.put_nowait("look"))
        watcher.start()
        looks = [await calls.get(), await calls.get()]
        watcher.close()
        return looks

    assert asyncio.run(watch()) == ["look", "look"]


def test_a_client_that_falls_far_behind_is_told_so_and_dropped(monkeypatch):
    monkeypatch.setattr(clients, "_MAX_UNREAD_BYTES", 1000)

    async def flood():
        ours, theirs = socket.socketpair()
        peer = clients.ConnectedClient((await asyncio.open_connection(sock=ours))[1])
        for _ in range(20):
            peer.send({"type": "text_delta", "text": "x" * 100_000})
        reader, writer = await asyncio.open_connection(sock=theirs)
        received = await reader.read()
        writer.close()
        return [json.loads(line) for line in received.splitlines()]

    *deltas, last = asyncio.run(flood())

    assert 0 < len(deltas) < 20 and (last["type"], last["reason"]) == ("worker_left", "behind")


def test_a_very_long_state_path_works(chi, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ("deep" * 50) / ("er" * 90)))
    session_id = chi.new()
    try:
        assert chi.say(session_id, "hi") == "ok"
        assert Sidecar(session_id).socket.stat().st_mode & 0o777 == 0o600
    finally:
        chi.client.stop(session_id)


def test_a_samagotchi_worker_is_respected_and_named(chi):
    sidecar = Sidecar(plant(chi)["id"])
    sidecar.path.mkdir()
    with sidecar.lock.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lock.write(json.dumps({"pid": os.getpid(), "kind": "worker"}))
        lock.flush()

        for action in (lambda: chi.say(sidecar.id, "hi"), lambda: chi.client.stop(sidecar.id)):
            with pytest.raises(SessionError, match=rf"samagotchi worker \(pid {os.getpid()}\)"):
                action()
        assert chi.client.list(all_projects=True)[0].live

    assert chi.say(sidecar.id, "hi") == "ok"


def test_a_worker_of_another_version_is_replaced_once_idle(chi, monkeypatch):
    session_id, hold = chi.new(), threading.Event()
    chi.server.script = [Reply("First.", hold=hold), "Second."]
    sent = chi.client.send(session_id, "hi")
    old = chi.pid(session_id)
    monkeypatch.setattr(connection, "VERSION", "99.0")

    chi.say(session_id, "/help")
    assert chi.pid(session_id) == old
    hold.set()
    assert chi.client.wait(sent).text == "First."

    assert chi.say(session_id, "again") == "Second."
    eventually(lambda: not is_running(old))


def test_a_config_that_an_editor_has_just_emptied_is_not_taken(chi, workspace, monkeypatch):
    settings, file = LiveConfig(workspace), chi.config_dir / "config.yml"
    before = settings()
    file.write_text("")
    monkeypatch.setattr("chi.worker.settings._SAVING_SECONDS", 3600)
    settings.reload(print)
    assert settings() is before
    os.utime(file, (0, 0))
    settings.reload(print)
    assert not settings().text("default.model")


def test_config_edits_apply_and_a_broken_one_keeps_the_last_good_settings(chi):
    session_id = chi.new()
    chi.say(session_id, "hi")

    chi.configure(default={"max_tokens": 55, "modle": "x"})
    warned, again = chi.ask(session_id, "one"), chi.ask(session_id, "two")
    (chi.config_dir / "draft").write_text("a: [")
    (chi.config_dir / "draft").replace(chi.config_dir / "config.yml")
    broken = chi.ask(session_id, "three")

    assert warned.warnings == (
        "config: unknown key 'default.modle' (did you mean 'default.model'?)",
    )
    assert again.warnings == () and "not valid YAML" in broken.warnings[0]
    assert [one.json.get("max_tokens") for one in chi.server.requests] == [None, 55, 55, 55]


def test_a_wait_with_no_worker_gets_the_next_reply(chi):
    session_id = chi.new()
    assert chi.client.wait(session_id, timeout=0.1).status == "running"
    assert not chi.pid(session_id)

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(chi.client.wait, session_id, 60)
        eventually(lambda: chi.say(session_id, "hi") and waiting.done())

    assert waiting.result().text == "ok"


def test_a_late_follower_catches_up_and_a_stalled_one_holds_nobody_up(chi):
    session_id, pause = chi.new(), threading.Event()
    text = "word " * 400_000
    chi.server.script = [Reply(text, chunk=50_000, pause=pause)]

    with chi.client.events(session_id), chi.client.events(session_id) as early:
        sent = chi.client.send(session_id, "go")
        next(event for event in early if event.type == "text_delta")
        with chi.client.events(session_id) as late:
            pause.set()
            assert chi.client.wait(sent).text == text.strip()
            seen = []
            while not seen or seen[-1].type != "turn_ended":
                seen.append(next(late))

    assert (seen[0].type, seen[0].running, seen[1].prompt) == ("attached", True, "go")
    assert "".join(one.text for one in seen if one.type == "text_delta").strip() == text.strip()
