import pytest

from chi.core import paths
from chi.models.embedded.lease import stop_engines
from tests.support.model_server import Reply, call
from tests.support.real_model import embedded_tiny

CONFIG = "server:\n  port: 8417\n  workers: 6\nlog_level: info\n"


@pytest.fixture
def lean(chi, workspace):
    (workspace / "etc").mkdir()
    (workspace / "etc/app.yaml").write_text(CONFIG)
    (workspace / "todo.txt").write_bytes(b"oats\r\nrice\r\nfigs")
    return chi.new(model="test:tiny-350m")


def results(request):
    return [each["content"] for each in request.messages if each["role"] == "tool"]


def test_each_plain_tool_does_its_job_and_the_turn_can_be_undone(chi, server, workspace, lean):
    calls = [
        ("add_line", {"path": "/home/user/todo.txt", "line": "tea"}),
        ("remove_line", {"path": "todo.txt", "line": "rice"}),
        ("edit_file", {"path": "app.yaml", "old_text": "8417", "new_text": "9000"}),
        ("create_file", {"path": "/path/to/new.txt", "content": "hi"}),
        ("copy_file", {"source": "new.txt", "destination": "-a b.txt"}),
        ("rename_file", {"old_name": "new.txt", "new_name": "todo.txt"}),
        ("move_file", {"path": "new.txt", "folder": "old"}),
        ("copy_file", {"source": "todo.txt", "destination": "spare.txt"}),
        ("delete_file", {"path": "spare.txt"}),
        ("delete_file", {"path": "gone.txt"}),
        ("run_command", {"command": "echo ran; exit 3"}),
        ("add_line", {"path": "todo.txt", "line": "tea"}),
    ]
    server.script = [Reply(tools=calls), "Done"]
    chi.say(lean, "Make new.txt, and see to the rest: 9000")

    assert (workspace / "todo.txt").read_bytes() == b"oats\r\nfigs\r\ntea\r\n"
    assert (workspace / "etc/app.yaml").read_text() == CONFIG.replace("8417", "9000")
    assert (workspace / "-a b.txt").read_text() == (workspace / "old/new.txt").read_text() == "hi\n"
    assert not (workspace / "spare.txt").exists()
    told = results(server.requests[1])
    assert "(Used todo.txt for /home/user/todo.txt.)" in told[0]
    assert "todo.txt exists already" in told[5] and "there is no gone.txt" in told[9]
    assert told[10] == "[execute]\nran\n(It failed, with exit code 3.)"
    assert "mv -n new.txt old/new.txt" in chi.here("sessions", "show", lean).out
    first = server.requests[0]
    assert str(workspace) not in first.body.decode() and len(first.json["tools"]) == 10

    chi.say(lean, "/undo")
    assert sorted(path.name for path in workspace.iterdir()) == ["etc", "todo.txt"]


def test_write_never_replaces_what_the_model_has_not_seen(chi, server, workspace, lean):
    file, write = workspace / "etc/app.yaml", ("write", {"path": "etc/app.yaml", "content": "a: 1"})
    server.script = [Reply(tools=[write, write]), "No"]
    chi.say(lean, "Go")
    assert file.read_text() == CONFIG
    assert all(CONFIG in text and "add_line" in text for text in results(server.requests[1]))

    file.write_text(edited := CONFIG + "mine: 1\n")
    one_line = call("create_file", path="etc/app.yaml", content="port: 1")
    server.script = [Reply(tools=[write]), one_line, "No"]
    chi.say(lean, "Go")
    assert file.read_text() == edited

    server.script = [Reply(tools=[write]), "Yes"]
    chi.say(lean, "Go")
    assert file.read_text() == "a: 1"


def test_a_redirection_never_replaces_what_the_model_has_not_seen(chi, server, workspace, lean):
    (workspace / "data.bin").write_bytes(b"\0\1")
    commands = [
        "cd etc && echo 'port: 1' >| app.yaml",
        "echo tea > data.bin",
        "echo tea >> todo.txt 2>/dev/null",
        "echo 1 > new.txt",
        "echo 2 > new.txt",
    ]
    server.script = [Reply(tools=[("run_command", {"command": each}) for each in commands]), "Ok"]
    chi.say(lean, "Go")
    shown, refused, *_ = results(server.requests[1])
    assert CONFIG in shown and (workspace / "etc/app.yaml").read_text() == CONFIG
    assert "would be lost" in refused and (workspace / "data.bin").read_bytes() == b"\0\1"
    assert (workspace / "todo.txt").read_text().endswith("figstea\n")
    assert (workspace / "new.txt").read_text() == "2\n"

    server.script = [call("run_command", command="echo mine > todo.txt"), "Ok"]
    chi.say(lean, "Run `echo mine > todo.txt`")
    assert (workspace / "todo.txt").read_text() == "mine\n"


@pytest.mark.parametrize("question", ["What port is in app.yaml?", "How many workers?"])
def test_a_model_that_talks_before_it_looks_is_shown_the_file(chi, server, lean, question):
    server.script = ["It is 80.", "Found."]
    assert chi.say(lean, question) == "Found."
    assert results(server.requests[1]) == [f"[read]\netc/app.yaml has 4 lines:\n{CONFIG.strip()}"]
    assert "It is 80" not in str(chi.saved(lean))


def test_talk_that_needs_no_file_is_left_alone(chi, server, lean):
    server.script = ["Paris."]
    assert chi.say(lean, "What is the capital of France?") == "Paris."
    assert len(server.requests) == 1


def test_a_read_at_random_is_asked_again_without_tools(chi, server, lean):
    server.script = [call("read_file", path="/home/user/file.txt"), "Hello!"]
    assert chi.say(lean, "hello") == "Hello!"
    again = server.requests[1]
    assert "tools" not in again.json and again.messages[0]["content"].endswith("etc/app.yaml")
    assert [each["role"] for each in chi.saved(lean)["messages"]] == ["system", "user", "model"]


def test_a_file_to_take_from_is_shown_and_no_edit_is_urged(chi, server, lean):
    server.script = [call("edit_file", path="app.yaml", old_text="port", new_text="p.txt"), "Well."]
    chi.say(lean, "Save the port from app.yaml in p1.txt")
    [shown] = results(server.requests[1])
    assert "port: 8417" in shown and "There is no p1.txt yet" in shown and "edit_file" not in shown


def test_a_guessed_edit_becomes_a_look_at_the_line(chi, server, workspace, lean):
    spelled = '{"name": "edit_file", "arguments": %s}'
    server.script = [
        call("edit_file", path="app.yaml", old_text="log_level", new_text="debug"),
        "I changed it.",
        spelled
        % '{"path": "etc/app.yaml", "old_text": "log_level: info", "new_text": "log_level: debug"}',
        "Done",
    ]
    chi.say(lean, "Set log_level to debug")

    assert (workspace / "etc/app.yaml").read_text() == CONFIG.replace("info", "debug")
    _, looked, forced, last = server.requests
    assert looked.last.startswith("[grep]\nFrom etc/app.yaml:\nlog_level: info\n\nNow call")
    assert "edit_file" not in str(looked.messages[2])
    (choice,) = forced.json["response_format"]["json_schema"]["schema"]["anyOf"]
    assert choice["properties"]["arguments"]["properties"]["old_text"] == {
        "enum": ["log_level: info"]
    }
    assert "response_format" not in last.json


def test_a_change_that_is_only_claimed_is_asked_for_once(chi, server, lean):
    server.script = ["I have updated it."]
    chi.say(lean, "Do it")
    assert len(server.requests) == 2 and "no file has been changed" in server.requests[1].last


def test_guards_and_tool_limits_hold_for_plain_tools_and_for_the_hosts_looks(
    chi, server, workspace, lean
):
    rule = {"id": "secret", "path": "**/app.yaml", "verdict": "deny", "reason": "it is secret"}
    removal = {"id": "rm", "command": "^rm ", "verdict": "deny", "reason": "keep it"}
    chi.configure(guardrails={"rules": [rule, removal]})
    session = chi.new(model="test:tiny-350m")
    server.script = ["Um", call("delete_file", path="todo.txt"), "No"]
    chi.say(session, "Read app.yaml")
    assert ["denied" in text for text in results(server.requests[2])] == [True, True]
    assert b"8417" not in server.requests[2].body and (workspace / "todo.txt").exists()

    server.script = [call("run_command", command="touch x"), "No"]
    chi.say(chi.new(model="test:tiny-350m", tools=["read"]), "Go")
    assert [each["function"]["name"] for each in server.requests[3].json["tools"]] == ["read_file"]
    assert not (workspace / "x").exists()


def test_full_is_left_as_it_is(chi, server, lean):
    server.script = ["It is 80."]
    assert chi.say(chi.new(model="test:tiny-350m", scaffold="full"), "Read app.yaml") == "It is 80."
    assert (
        b"read_file" not in server.requests[0].body and "temperature" not in server.requests[0].json
    )


@pytest.mark.real_model
def test_the_embedded_model_changes_a_setting_and_makes_sense_from_a_saved_cache(chi, workspace):
    (workspace / "config.yaml").write_text(CONFIG)
    options = ("--model", "embedded:tiny", "--tools", "read,edit,grep", "--non-interactive")
    with embedded_tiny():
        done = chi.run("-p", "In config.yaml, set log_level to debug.", *options)
        assert stop_engines() and any(paths.prompt_cache_dir().glob("*.bin"))
        assert "Paris" in chi.run("-p", "What is the capital of France?", *options).out
    assert done.code == 0
    assert (workspace / "config.yaml").read_text() == CONFIG.replace("info", "debug")
