import threading

import yaml

from tests.plugins.rlm.sandboxes import sandbox_pids
from tests.support.harness import CHI, eventually
from tests.support.model_server import Reply, call
from tests.support.rlm import is_leaf, submit, temporary_files, write
from tests.support.terminal import Terminal


def tools(request):
    return {tool["function"]["name"] for tool in request.json.get("tools", ())}


def pins(chi):
    return yaml.safe_load((chi.config_dir / "config.yml").read_text())["bundles"]["rlm"]


def test_the_tools_prompt_and_caps_come_and_go_with_the_mode(chi, workspace, server, home):
    write(workspace, {"a.py": "old\n", "long.txt": "a line of text\n" * 500})
    session = chi.new()
    chi.say(session, "Hello")
    assert not {"repl", "rlm"} & tools(server.requests[-1]) and not temporary_files(home)

    assert "leaves test:mock · children test:mock" in chi.say(session, "/rlm")
    server.script = [
        call("repl", code='kept = context[0]["content"]'),
        call("execute", command="echo new > a.py"),
        call("read", path="long.txt"),
        call("repl", code='answer.update(content=kept + context[0]["content"], ready=True)'),
    ]
    assert chi.say(session, "Go").split() == ["old", "new"]
    assert {"repl", "rlm"} <= tools(server.requests[-1])
    assert "grep_context" in server.requests[-1].messages[0]["content"]
    assert 3000 < len(server.requests[-1].last) < 4200

    chi.client.stop(session)
    eventually(lambda: not sandbox_pids() and not temporary_files(home))
    server.script = [call("rlm", prompt="Shout", context="hi"), submit("context.upper()"), "Done."]
    assert chi.say(session, "Again") == "Done."
    assert "HI\n\n[1 turn, " in server.requests[-1].last

    assert chi.say(session, "/rlm") == "RLM is off."
    server.script = [call("read", path="long.txt"), "Read."]
    chi.say(session, "Read it")
    assert not {"repl", "rlm"} & tools(server.requests[-1]) and len(server.requests[-1].last) > 7000
    assert "grep_context" not in server.requests[-1].messages[0]["content"]
    assert not sandbox_pids() and not temporary_files(home)


def test_the_tree_is_live_and_every_way_to_stop_works(chi, server, home):
    def reply(request):
        if is_leaf(request):
            return Reply(hold=threading.Event())
        if request.messages[-1]["role"] == "tool":
            return "It said\n" + request.last.removeprefix("[repl]\n")
        return call("repl", code=request.last.rpartition("run: ")[2])

    def start_waiting(name):
        sent = chi.client.send(session, f'run: kept = 1; print(llm_query("{name}"))')
        eventually(lambda: server.requests[-1:] and server.requests[-1].last == name)
        return sent

    server.script = reply
    session = chi.new()
    chi.say(session, "/rlm on")

    with chi.client.events(session) as events:
        sent = start_waiting("first")
        nodes = (event for event in events if event.type == "progress")
        assert next(
            n for n in nodes if n.label == "llm first" and "waiting · test:mock" in n.detail
        )
        assert chi.say(session, "/rlm-stop") == "Stopped."
        assert next(n for n in nodes if n.label == "llm first").state == "error"
    assert "/rlm-stop" in chi.client.wait(sent, timeout=30).text
    assert chi.say(session, "/rlm-stop") == "Nothing is running."

    sent = start_waiting("second")
    chi.client.cancel(session)
    assert chi.client.wait(sent, timeout=30).status == "canceled"
    assert "\n42\n" in chi.say(session, "run: print(kept + 41)")

    sent = start_waiting("third")
    chi.say(session, "/rlm off")
    assert "stopped" in chi.client.wait(sent, timeout=30).text
    assert not sandbox_pids() and not temporary_files(home)


def test_canceling_a_turn_ends_the_tasks_that_its_cells_left_running(chi, server):
    def reply(request):
        if request.last.endswith("Start"):
            return call("repl", code='t = llm_query("x")')
        if request.last.endswith("Collect"):
            return call("repl", code="answer.update(content=t, ready=True)")
        return Reply(hold=threading.Event())

    server.script = reply
    session = chi.new()
    chi.say(session, "/rlm")
    sent = chi.client.send(session, "Start")
    server.wait_for(3)

    chi.client.cancel(session)

    assert chi.client.wait(sent, timeout=30).status == "canceled"
    assert chi.say(session, "Collect") == "Error: canceled"


def test_limits_and_pins_are_saved_one_by_one(chi, workspace, server):
    chi.configure(bundles={"rlm": {"worker": "test:old", "rlm": "test:kept"}})
    server.models = ("mock", "small")
    session = chi.new()

    assert "max_depth                 4" in chi.say(session, "/rlm-config")
    chi.say(session, "/rlm-config maxDepth=2")
    chi.say(session, "/rlm-config provider_max_concurrent.test 3")
    assert chi.say(session, "/rlm-llm test:big low") == "Leaves now use test:big, thinking low."
    limits = {"max_depth": 2, "provider_max_concurrent": {"test": 3}}
    assert pins(chi) == {"rlm": "test:kept", "llm": "test:big", "llm_thinking": "low", **limits}
    assert "at least 1" in str(chi.ask(session, "/rlm-config max_depth 0"))

    assert "still use test:kept" in chi.say(session, "/rlm-rlm")
    terminal = Terminal([CHI, "--resume", session], cwd=workspace)
    try:
        terminal.idle()
        terminal.send("/rlm-rlm")
        terminal.sees("1. test:kept")
        terminal.type("4")
        terminal.type("\r")
        terminal.sees("Children now use test:small")
    finally:
        terminal.close()
    chi.say(session, "/rlm-llm default")
    assert pins(chi) == {"rlm": "test:small", **limits}


def test_the_flag_turns_it_on_even_in_a_read_only_session(chi, server):
    server.script = [call("repl", code='answer.update(content="from the REPL", ready=True)')]

    result = chi.run("--rlm", "--read-only", "--non-interactive", "-p", "Go")

    assert result.code == 0 and "from the REPL" in result.out
