import io
import threading

import pytest
from PIL import Image

from chi.core.version import VERSION
from tests.support.harness import eventually, worker_pids
from tests.support.model_server import Reply, call, run
from tests.support.plugins import install_plugin
from tests.support.records import plant


def until(frames, kind):
    """The frames up to the first of that kind."""
    seen = [next(frames)]
    while seen[-1]["type"] != kind:
        seen.append(next(frames))
    return seen


def refusal(response):
    return response.status_code, response.json()["error"]


def png():
    Image.new("RGB", (4, 4)).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def test_a_script_follows_a_turn_and_resumes(chi, server, web):
    asking = call("ask_user_question", question="Which?", options=["Red", "Blue"])
    server.script = [run("echo hello"), asking, "It is **blue**."]
    made = web.post("sessions", idle=True)
    assert (made.status_code, made.json()["bridge_up"]) == (201, True)
    path = f"sessions/{made.json()['id']}"

    with web.events(f"{path}/stream", params={"snapshot": 1}) as frames:
        assert next(frames)["snapshot"]["messages"] == []
        sent = web.post(f"{path}/turn", prompt="Pick one", client_id="web:1", history=True)
        assert (sent.status_code, sent.json()["status"]) == (202, "accepted")
        seen = until(frames, "question_requested")
        asked = seen[-1]["pending_question"]["id"]
        assert web.get(path)["current_turn"]["prompt"] == "Pick one"
        assert web.get("sessions", q="waiting")[0]["pending_question"]["id"] == asked
        held = web.post(f"{path}/restart")
        assert (*refusal(held), held.json()["reason"]) == (409, "held", "a question is waiting")
        assert refusal(web.post(f"{path}/archive")) == (409, "busy")
        wrong = web.post(f"{path}/answer", id=asked, selected=["Green"])
        assert refusal(wrong) == (400, "invalid_answer")
        assert web.post(f"{path}/answer", id=asked, selected=["Blue"]).is_success
        late = web.post(f"{path}/answer", id=asked, selected=["Red"])
        assert refusal(late) == (409, "question_not_pending")
        seen += until(frames, "turn_completed")
        command_id = web.post(f"{path}/command", line="/turns").json()["command_id"]
        ran = until(frames, "command_ran")[-1]
        chi.here("note", "-m", "The build is green.", made.json()["id"])
        assert "The build is green." in until(frames, "context_added")[-1]["text"]

    first = {one["type"]: one for one in reversed(seen)}
    assert first["turn_started"]["origin"]["enqueued_id"] == sent.json()["enqueued_id"]
    assert first["turn_enqueued"]["event_seq"] < first["turn_started"]["event_seq"]
    assert "hello" in first["tool_call_completed"]["output"]
    assert first["question_answered"]["answer"]["selected"] == ["Blue"]
    assert "".join(one.get("text", "") for one in seen) == "It is **blue**."
    assert (ran["command_id"], ran["output"]) == (command_id, "turn 1: Pick one")
    with web.events(f"{path}/stream", headers={"last-event-id": seen[2]["frame_id"]}) as frames:
        assert until(frames, "turn_completed") == seen[3:]
    with web.events(f"{path}/stream", params={"from_seq": "3-other"}) as frames:
        assert next(frames)["type"] == "reset"

    assert web.get(path, tail=1)["messages"][0]["html"] == "<p>It is <strong>blue</strong>.</p>\n"
    assert web.get(path, parts=1)["messages"][1]["parts"][0]["tool"] == "execute"
    assert web.get(path, timing=1)["timing"]["turns"] == 1
    assert web.get(f"{path}/output", since="2001-01-01T00:00:00Z")["output"] == ["It is **blue**."]
    assert web.get(f"{path}/output", since=2**33)["output"] == []
    assert web.get("history") == {"entries": ["Pick one"]}
    assert web.post(f"{path}/restart").json()["version"] == VERSION
    assert web.http.delete(f"/api/{path}").json()["stopped"] is True
    assert refusal(web.http.get(f"/api/{path}")) == (404, "not_found")


def test_a_script_makes_a_session_with_a_title_and_a_prompt(server, web):
    made = web.post("sessions", prompt="Run the tests", preview="Nightly")

    assert (made.status_code, made.json()["title"]) == (201, "Nightly")
    assert (made.json()["bridge_port"], made.json()["warnings"]) == (None, [])
    assert server.wait_for(1).last.endswith("Run the tests")


PRESENTER = """
def register(chi):
    @chi.on("after_turn")
    def shout(event):
        event.present(event.display.upper())
"""


def test_a_script_gets_an_answer_as_a_plugin_presents_it(chi, server, web, tmp_path):
    install_plugin(tmp_path, "shout", PRESENTER)
    server.script = ["Done."]
    path = f"sessions/{web.post('sessions', idle=True).json()['id']}"

    with web.events(f"{path}/stream") as frames:
        web.post(f"{path}/turn", prompt="Go", client_id="web:1")
        assert until(frames, "turn_completed")[-1]["display_pending"] is True
        assert until(frames, "answer_display")[-1]["display"] == "DONE."

    [last] = web.get(path, tail=1)["messages"]
    assert (last["content"], last["display"], last["html"]) == ("Done.", "DONE.", "<p>DONE.</p>\n")


def test_a_key_is_taken_once_whatever_happens_between(chi, server, web):
    session = chi.new()
    server.script = [Reply("One.", hold=(gate := threading.Event())), "Two.", "Three."]

    def send_all():
        for key in ("first", "joined"):
            assert web.post(f"sessions/{session}/turn", prompt=key, key=key).status_code == 202
            server.wait_for(1)

    send_all()
    send_all()
    gate.set()
    eventually(lambda: web.get(f"sessions/{session}")["history"] == ["One.", "Two."])
    chi.kill(session)
    send_all()
    web.post(f"sessions/{session}/turn", prompt="Tick", client_id="cron")
    said = [one["content"] for one in server.wait_for(3) and server.requests[2].messages[1:]]
    assert said[:4] == ["first", "One.", "joined", "Two."]
    assert said[4].endswith("[Automatic input from cron, not the user's]\nTick")


def test_listing_and_reading_wake_no_worker(chi, home, web):
    (chi.workspace / ".git").mkdir()
    ours = plant(chi, id="ours", updated_at="2020-01-01T00:00:00Z", project_root=None)
    plant(chi, id="other", working_directory=str(home), project_root=None, status="running")
    plant(chi, id="child", parent_id="ours", project_root=None, updated_at="2019-01-01T00:00:00Z")
    plant(chi, id="scratch", scratch=True)
    (chi.sessions_dir / "broken.json").write_text("{")

    def ids(**query):
        return [one["id"] for one in web.get("sessions", **query)]

    assert ids() == ["other", "ours", "child"] == ids(order="asc")[::-1]
    assert ids(dir=chi.workspace) == ["ours", "child"]
    assert ids(q="oth") == ["other"] and ids(q="running") == []
    assert web.get("sessions", q=ours["last_prompt"][:12], limit=1)[0]["hits"]
    page = web.http.get("/api/sessions", params={"limit": 1, "offset": 1})
    assert (page.headers["x-total-count"], page.json()[0]["id"]) == ("3", "ours")
    for part in ("", "/output", "/context", "/changes", "/tree", "/items?before=2", "/export"):
        assert web.http.get(f"/api/sessions/ours{part}").status_code == 200, part
    assert refusal(web.http.get("/api/sessions/ours/stream")) == (503, "not_live")

    with web.events("events", params={"dir": chi.workspace}) as frames:
        assert len(next(frames)["sessions"]) == 2
        assert web.post("sessions/ours/archive").json()["archived"] == ["ours", "child"]
        assert [next(frames)["session"]["archived"] for _ in "12"] == [True, True]
        assert ids(archived=0) == ["other"]
        for name in ("other", "child"):
            web.http.delete(f"/api/sessions/{name}")
        assert until(frames, "session_gone")[-1]["id"] == "child"
    assert web.post("sessions/ours/unarchive").json() == {"unarchived": ["ours"]}
    assert worker_pids(home) == []


def test_bad_requests_say_what_is_wrong(chi, web):
    path = f"sessions/{chi.new()}"
    for method, where, body, expected in [
        ("POST", "sessions", b"{", (400, "invalid_json")),
        ("POST", "sessions", b"[]", (400, "invalid_json")),
        ("POST", "sessions", {}, (400, "missing_fields")),
        ("POST", "sessions", {"prompt": 3}, (400, "missing_fields")),
        ("POST", "sessions", {"idle": True, "dir": "/no/such"}, (400, "invalid_dir")),
        ("POST", "sessions", {"idle": True, "model": "test:"}, (400, "invalid_model")),
        ("GET", "sessions?dir=/no/such", b"", (400, "invalid_dir")),
        ("GET", "sessions?limit=-1", b"", (400, "invalid_request")),
        ("GET", "sessions/no.such", b"", (404, "not_found")),
        ("POST", f"{path}/turn", {"prompt": "x" * (2**22 + 1)}, (413, "too_large")),
        ("POST", f"{path}/turn", {"prompt": "x", "images": [{"file": "a"}]}, (400, "bad_images")),
        ("POST", f"{path}/images", b"<svg/>", (422, "bad_image")),
        ("POST", f"{path}/images", bytes(20 * 2**20 + 1), (413, "too_large")),
        ("POST", "login", iter([bytes(4096)] * 2), (413, "too_large")),
        ("GET", f"{path}/images/0123456789abcdef.svg", b"", (404, "not_found")),
        ("POST", f"{path}/answer", {"id": "q", "freeform": "x"}, (503, "not_live")),
        ("POST", f"{path}/cancel", {}, (409, "not_running")),
        ("POST", f"{path}/context", {"url": "echo hi"}, (422, "not_a_url")),
        ("POST", f"{path}/context", {"url": web.url}, (422, "no_provider")),
        ("POST", f"{path}/tasks/a.b/stop", {}, (400, "invalid_task_id")),
        ("POST", f"{path}/tasks/a/stop", {}, (404, "task_not_found")),
        ("POST", f"{path}/command", {"line": "/modle"}, (400, "unknown_command")),
    ]:
        content = {"json" if isinstance(body, dict) else "content": body}
        assert refusal(web.http.request(method, f"/api/{where}", **content)) == expected, where


def test_images_tasks_and_attached_context(chi, server, web):
    session = chi.new()
    path = f"sessions/{session}"
    image = web.http.post(f"/api/{path}/images?name=dot.png", content=png()).json()
    assert web.http.get(f"/api/{path}/{image['file']}").content == png()
    server.script = [call("task_create", command="sleep 60"), "Started."]
    web.post(f"{path}/turn", prompt="Look", images=[image])
    server.wait_for(2)
    assert b"data:image/png" in server.requests[0].body
    task = server.requests[1].last.partition("task_id: ")[2].split()[0]
    assert web.post(f"{path}/tasks/{task}/stop").json()["status"] == "stopped"

    chi.here("context", "add", "ci", session, "--cmd", "echo green # hidden")
    chi.here("context", "add", "shared", "--push", "--project")
    assert "hidden" not in str(web.get(f"{path}/context"))
    assert web.get(f"{path}/context/ci")["text"] == "green"
    gone = [web.http.delete(f"/api/{path}/context/{name}").json() for name in ("ci", "shared")]
    assert [one["status"] for one in gone] == ["detached", "muted"]
    assert [one["muted"] for one in web.get(f"{path}/context")["sources"]] == [True]
    assert {"name": "test:mock", "host": "test", "id": "mock", "note": ""} in web.get("models")[
        "models"
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_only_cited_files_of_the_folder_are_shown(chi, home, web, encoding):
    (chi.workspace / "a.txt").write_bytes("one\r\ntwö\r\n".encode(encoding))
    (chi.workspace / "uncited.txt").write_text("x")
    (home / "far.txt").write_text("x")
    (chi.workspace / "link.txt").symlink_to(home / "far.txt")
    plant(chi, id="s", messages=[{"role": "model", "content": "See a.txt:2 and link.txt:1."}])
    assert web.get("sessions/s/lines", path="a.txt", first=2)["lines"] == ["one", "twö"]
    for query, status in [("uncited.txt", 404), ("link.txt", 400), ("a.txt&first=3", 404)]:
        assert web.http.get(f"/api/sessions/s/lines?path={query}").status_code == status


def test_an_edit_never_overwrites_a_newer_memory(web):
    def save(text, version):
        return web.http.put("/api/memories/project/style", json={"text": text, "version": version})

    first = save("Tabs.", "").json()["version"]
    assert save("Spaces.", first).is_success
    assert refusal(save("Late.", first)) == refusal(save("Anew.", "")) == (409, "changed")
    assert web.get("memories/project/style")["text"].strip() == "Spaces."


SLOW_INIT = """
import asyncio

def register(chi):
    go = asyncio.Event()

    @chi.command("go")
    async def release(args):
        go.set()

    @chi.init("warming up")
    async def warm(ctx):
        await go.wait()
"""


def test_a_script_hears_of_a_plugins_set_up(chi, web, tmp_path):
    install_plugin(tmp_path, "slow", SLOW_INIT)
    session = chi.new()
    chi.say(session, "hi")

    with web.events(f"sessions/{session}/stream") as frames:
        [task] = eventually(lambda: web.get(f"sessions/{session}")["init_tasks"])
        chi.say(session, "/go")
        ended = until(frames, "plugin_init_finished")[-1]

    assert (task["label"], ended["id"], ended["ok"]) == ("warming up", task["id"], True)
    assert web.get(f"sessions/{session}")["init_tasks"] == []
