"""Replies that are no answer, or that hide one: loops, endless thinking, and unmarked cuts."""

import json

import pytest

from chi.core.errors import ModelError
from chi.core.events import Notice, TextDelta, TextDiscarded
from chi.models.types import LOOPED, ChatMessage
from tests.support.model_calls import READ, Caller
from tests.support.model_server import ModelServer, Reply
from tests.support.streams import captured

SENTENCE = "The setting is in the file that I named. "
OBJECT = {"type": "object"}
BRIEFLY = {"budget_seconds": 0.1}
SLOW_THOUGHT = Reply("Late.", thinking="hm" * 500, chunk=1, pace=0.03)


def as_llama_cpp(server):
    server.pages["/props"] = json.loads(captured("props.json"))


def sent(server, field):
    return [request.json.get(field) for request in server.requests]


@pytest.mark.parametrize("loop", [SENTENCE, "设置就在我说的文件里。", "- one more thing to do\n"])
def test_a_repeated_sentence_is_cut_early(server, loop):
    server.script = [Reply("Well. " + loop * 2000, chunk=100, stall=60, after=60)]
    with Caller(server.url) as model:
        reply = model.ask()

    assert (reply.text, reply.finish) == ("", LOOPED)
    assert model.events[-1] == TextDiscarded("cut")


def test_any_loop_that_runs_to_the_output_limit_is_no_answer(server):
    server.script = [Reply("!" * 4000, finish="length", chunk=500)]
    with Caller(server.url) as model:
        assert model.ask().finish == LOOPED


@pytest.mark.parametrize(
    ("asked", "text"),
    [
        (f"Write 200 times: {SENTENCE}", SENTENCE * 200),
        ("A matrix", "```\n" + "[0, 0, 0, 0, 0],\n" * 400 + "```"),
        ("Zeros", "0, " * 3000),
        ("A list", "".join(f"{n}. {SENTENCE}\n" for n in range(300))),
    ],
    ids=["asked for", "code", "data", "numbered"],
)
def test_repetition_that_is_meant_stays(server, asked, text):
    server.script = [Reply(text, chunk=100, pace=0.001)]
    with Caller(server.url) as model:
        assert model.ask(ChatMessage("user", asked)).text == text.strip()


def test_a_turn_whose_answers_loop_has_no_answer(chi):
    chi.server.script = [Reply(SENTENCE * 2000, chunk=200)]

    outcome = chi.ask(chi.new(), "Where is it?")

    assert outcome.status == "no_answer" and "repeated itself" in json.dumps(outcome.to_json())
    assert "repeated itself" in chi.server.requests[1].last
    assert SENTENCE not in chi.server.requests[1].body.decode()


@pytest.mark.parametrize(
    ("thought", "told"),
    [
        ('<tool_call>{"name": "read", "arguments": {"path": "a"}}</tool_call>', "call inside its"),
        ("<function=read><parameter=path>a</parameter></function>", "call inside its"),
        ("It must be 4.", "was only thinking"),
    ],
)
def test_a_reply_that_is_only_thinking_is_asked_again_with_the_reason(chi, thought, told):
    chi.server.script = [Reply(thinking=f"Let me see. {thought}"), "Done."]

    assert chi.ask(chi.new(), "Read a").text == "Done."
    assert told in chi.server.requests[1].last


def test_a_schemas_answer_may_come_as_reasoning(server):
    call = json.dumps({"name": "read", "arguments": {"path": "a"}})
    server.script = [Reply(thinking=each) for each in ('{"n": 1}', call, "Hm, {}", '{"n": 1}')]
    with Caller(server.url) as model:
        assert model.ask(tools=(), schema=OBJECT).text == '{"n": 1}'
        assert model.seen(TextDelta) == [TextDelta('{"n": 1}')]
        assert model.ask(must_call=[READ]).calls[0].arguments == {"path": "a"}
        assert model.ask(tools=(), schema=OBJECT).text == ""
        assert model.ask().text == ""


def test_only_llama_cpp_gets_a_grammar_and_a_levels_budget(server):
    wanted = {"grammar": 'root ::= "a"', "schema": OBJECT, "thinking": "low"}
    with Caller(server.url) as other:
        other.ask(tools=(), **wanted)
        assert not other.info().takes_grammar
    as_llama_cpp(server)
    with Caller(server.url) as llama:
        llama.ask(tools=(), **wanted)
        llama.ask(**wanted)
        assert llama.info().takes_grammar

    assert sent(server, "grammar") == [None, 'root ::= "a"', None]
    assert list(map(bool, sent(server, "response_format"))) == [True, False, True]
    assert sent(server, "thinking_budget_tokens") == [None, 2048, 2048]


def test_slow_thinking_is_cut_and_the_model_is_asked_to_act(server):
    server.script = [SLOW_THOUGHT, "Done."]
    with Caller(server.url, thinking=BRIEFLY) as model:
        assert model.ask().text == "Done."
        model.ask()
        model.ask(thinking="medium")

    assert sent(server, "reasoning_effort") == [None, "none", "none", "medium"]
    assert "thought for 0.1 s" in model.seen(Notice)[0].text


@pytest.mark.parametrize(
    ("host", "level", "chunk"), [({"remote": True}, None, 1), ({}, "high", 1), ({}, None, 400)]
)
def test_remote_fast_or_wanted_thinking_has_no_time_limit(server, host, level, chunk):
    thought = "".join(map(str, range(2000)))[: 8 * chunk]
    server.script = [Reply("Late.", thinking=thought, chunk=chunk, pace=0.03)]
    with Caller(server.url, host, thinking=BRIEFLY) as model:
        assert model.ask(thinking=level).text == "Late."

    assert len(server.requests) == 1


def test_a_reply_that_fills_the_window_is_cut_whatever_responses_says(server):
    as_llama_cpp(server)
    server.script = [Reply("Half", usage=(2000, 48)), Reply("Whole", usage=(2000, 20))]
    with Caller(server.url, {"api": "responses"}) as model:
        assert [model.ask().finish, model.ask().finish] == ["length", "stop"]


def test_a_server_that_restarts_is_waited_for():
    restarted = []
    with ModelServer() as first, Caller(first.url) as model:
        model.ask()
        first.close()

        class RestartOnWaiting(list):
            def append(self, event):
                if getattr(event, "detail", "").endswith("(3/5)"):
                    restarted.append(ModelServer(["Back."], port=first.port))

        model.events = RestartOnWaiting()
        try:
            assert model.ask().text == "Back."
        finally:
            for server in restarted:
                server.close()


def test_an_overflows_window_does_not_outlast_its_session(server):
    server.script = [Reply("maximum context length is 6000 tokens", status=400)]
    with Caller(server.url) as model:
        with pytest.raises(ModelError):
            model.ask()
        assert model.info().window_tokens == 6000
    with Caller(server.url) as later_session:
        assert later_session.info().window_tokens == 32000
