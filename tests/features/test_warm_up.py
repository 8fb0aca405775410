import json
import threading

import pytest

from chi.client.session import SessionClient
from chi.client.view.state import SessionState
from chi.core.events import PromptRead, TurnStarted
from chi.sessions.sidecar import Sidecar
from tests.support.harness import eventually
from tests.support.model_server import Reply, call


@pytest.fixture
def llama(chi, server):
    chi.configure(scaffold="full")  # Else a probe would come first.
    server.pages["/props"] = {"n_ctx": 32768, "total_slots": 1}
    return server


def person_at(session):
    return SessionClient(Sidecar(session), attended=True).follow()


def continues(warm_up, request):
    """Whether the request starts with all of the warm-up but its one placeholder."""
    *history, last = warm_up.json["messages"]
    *same, asked = request.json["messages"]
    starts_alike = asked["content"].startswith(last["content"].removesuffix("."))
    return history == same and starts_alike and warm_up.json["tools"] == request.json["tools"]


def test_the_server_reads_on_arrival_and_after_a_switch_or_a_compaction(chi, llama):
    session = chi.new()
    with person_at(session):
        llama.wait_for(1)
        assert [each["role"] for each in chi.saved(session)["messages"]] in ([], ["system"])
        assert "opening" not in chi.saved(session).get("chi", {})
        for command in (None, "/model test:other", "/compact"):
            if command:
                before = len(llama.requests)
                chi.say(session, command)
                llama.wait_for(before + (2 if command == "/compact" else 1))
            chi.say(session, "Hi " * 300)
            warm_up, request = llama.requests[-2:]
            assert warm_up.json["max_tokens"] == 1 and continues(warm_up, request), command

        chi.say(session, "/stats")
        chi.say(session, "Hi")
        assert "max_tokens" not in llama.requests[-2].json
    assert [each["role"] for each in chi.saved(session)["messages"]].count("model") == 4


@pytest.mark.parametrize(
    "settings",
    [
        {"hosts": {"test": {"remote": True}}, "cache": {"warmup": "on"}},
        {"cache": {"warmup": "off"}},
        None,
    ],
    ids=["remote", "off", "unknown server"],
)
def test_where_there_is_no_warm_up(chi, llama, settings):
    if settings:
        chi.configure(**settings)
    else:
        llama.pages.clear()
    session = chi.new()
    with person_at(session):
        chi.say(session, "/model")
        chi.say(session, "Hi")
    assert [request.last for request in llama.requests] == ["Hi"]


def test_it_gives_way_to_real_requests(chi, llama):
    never, busy = threading.Event(), threading.Event()
    llama.script = [Reply(hold=never), "first", Reply("second", hold=busy), "third"]
    chi.configure(hosts={"same": {"url": llama.url.replace("127.0.0.1", "localhost")}})
    one, two = chi.new(), chi.new(model="same:mock")
    with person_at(one):
        llama.wait_for(1)
        assert chi.say(one, "Hi") == "first"

        sent = chi.client.send(one, "Long")
        llama.wait_for(3)
        with person_at(two):
            chi.say(two, "/model")
            busy.set()
            assert chi.client.wait(sent).text == "second"
    assert len(llama.requests) == 3


def test_a_recap_continues_the_conversation(chi, llama):
    llama.script = ["Hello", "We said hello."]
    session = chi.new()
    chi.say(session, "Hi")

    assert chi.say(session, "/recap") == "We said hello."
    turn, recap = (request.json for request in llama.requests)
    assert (recap["messages"][:2], recap["tools"]) == (turn["messages"], turn["tools"])
    assert len(chi.saved(session)["messages"]) == 3


TITLER = """
def register(chi):
    @chi.on("after_turn")
    async def title(event, ctx):
        title = await ctx.ask_model("Title?", messages=ctx.messages, system="Be brief.")
        (ctx.cwd / "title").write_text(title)
"""


def test_a_plugins_question_continues_it_too_and_is_held_to_text(chi, llama, workspace, tmp_path):
    (tmp_path / "titler.py").write_text(TITLER)
    assert chi.here("bundle", "install", str(tmp_path / "titler.py")).code == 0
    llama.script = ["Hello", call("write", path="x", content="x"), '{"answer": "Greetings"}']
    chi.say(chi.new(), "Hi")

    eventually(lambda: [file.read_text() for file in workspace.iterdir()] == ["Greetings"])
    turn, asked, held = (request.json for request in llama.requests)
    assert (asked["messages"][:2], asked["tools"]) == (turn["messages"], turn["tools"])
    assert asked["messages"][-1]["content"].startswith("Be brief.\n\nTitle?")
    assert held["messages"] == asked["messages"] and "response_format" in held


def test_such_a_question_keeps_its_own_bound_on_thinking(chi, llama, workspace, tmp_path):
    (tmp_path / "titler.py").write_text(TITLER.replace('system="Be brief."', "thinking_tokens=7"))
    assert chi.here("bundle", "install", str(tmp_path / "titler.py")).code == 0
    llama.script = ["Hello", Reply(thinking="Let me see", finish="length"), "Greetings"]
    chi.say(chi.new(), "Hi")

    eventually(lambda: [file.read_text() for file in workspace.iterdir()] == ["Greetings"])
    assert [request.json["max_tokens"] for request in llama.requests[1:]] == [1024, 1031]


def test_ollamas_cloud_is_neither_loaded_nor_warmed_up(chi, server):
    server.pages["/v1/models"] = {"data": [{"id": "q:cloud", "owned_by": "library"}]}
    chi.configure(cache={"warmup": "on"})
    session = chi.new(model="test:q:cloud")
    with person_at(session):
        chi.say(session, "/model")
        chi.say(session, "Hi")
    asked = [request for request in server.requests if request.path != "/api/show"]
    assert [request.last for request in asked] == ["Hi"]


@pytest.mark.parametrize(
    "first", ["I can't help with that.", Reply("exceeds the available context size", status=400)]
)
def test_a_refusal_is_no_recap(chi, llama, first):
    llama.script = ["Hello", first, "We said hello."]
    session = chi.new()
    chi.say(session, "Hi")

    assert chi.say(session, "/recap") == "We said hello."


def test_progress_through_a_long_prompt_is_shown(chi, llama):
    progress = {"total": 2100, "cache": 100, "processed": 600, "time_ms": 9}
    answer = {"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]}
    chunks = ({"prompt_progress": progress, "choices": []}, answer)
    llama.script = [Reply(raw="".join(f"data: {json.dumps(each)}\n\n" for each in chunks))]
    session, state = chi.new(), SessionState()
    with chi.client.events(session) as events:
        chi.say(session, "Hi")
        told = next(event for event in events if isinstance(event, PromptRead))

    assert llama.requests[0].json["return_progress"] is True
    state.follow(TurnStarted("t", "Hi"))
    state.follow(told)
    assert state.activity().startswith("reading 25% of 2.0k tokens")
    assert (
        "500 of 2,000 tokens" in chi.here("send", session, "--wait", "--progress", "-m", "Hi").err
    )
