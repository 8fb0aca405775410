"""The window, through real workers."""

import json
import re

import pytest

from tests.support.harness import CASES
from tests.support.long_chat import converse, yes_model
from tests.support.model_server import Reply, call, run
from tests.support.real_model import MODEL, REAL_MODELS, real_server
from tests.support.strict import SmallServer, check_strict

CODE = "".join(f"def f{n}(x):\n    return x + {n}\n" for n in range(40))


def question(number):
    return f"question {number}:" + " why is that so?" * 60


def offered(request):
    return [tool["function"]["name"] for tool in request.json["tools"]]


def said(record):
    return [m["content"] for m in record["messages"] if m["role"] == "user"]


def test_a_window_that_only_an_error_states_is_learnt_and_the_view_outlives_the_worker(chi, server):
    server.script = small = SmallServer(6000)
    session = chi.new()

    for number in range(30):
        assert chi.say(session, question(number)) == "ok"

    assert len(small.refused) == 1
    assert 1 < len(small.summaries) < 7
    assert "recall_history" not in offered(small.answered[0])
    assert said(chi.saved(session)) == [question(number) for number in range(30)]
    assert "of 6,000 tokens" in chi.say(session, "/context")

    assert re.match(r"context compacted.*summarised", chi.say(session, "/compact the numbers"))
    assert small.summaries[-1].last.endswith("the numbers")
    chi.say(session, "And now?")
    view = small.answered[-1].messages[1:]
    assert "THE SUMMARY" in view[0]["content"]

    fork = chi.client.fork(session)
    chi.kill(session)
    for resumed in (session, fork):
        chi.say(resumed, "Still there?")
        assert small.answered[-1].messages[1 : len(view) + 1] == view
        assert "recall_history" in offered(small.answered[-1])

    server.script = [call("recall_history", query="Question 3:"), "found"]
    chi.say(fork, "What did I ask?")
    assert re.match(
        r"\[recall_history\]\nm\d+ \(user, offset 0\): question 3: why", server.requests[-1].last
    )


def test_a_long_turn_in_a_small_window_and_a_message_that_cannot_fit(chi, server):
    steps = iter([*(run(f"seq {n}000 {n}999") for n in range(1, 26)), "done"])
    failing = Reply(status=500)
    server.script = small = SmallServer(4096, lambda _: next(steps, "ok"), lambda _: failing)
    server.pages["/props"] = {"default_generation_settings": {"n_ctx": 4096}}
    chi.configure(retry={"max": 0})
    session = chi.new(scaffold="full")

    assert chi.say(session, "Count for me.") == "done"

    assert small.refused == []
    assert all("Count for me." in r.messages[1]["content"] for r in small.answered)
    assert "dropped to save room, with no summary" in small.answered[-1].messages[1]["content"]
    results = [m for m in chi.saved(session)["messages"] if m["role"] == "tool_response"]
    assert [m["tool_ids"] for m in results] == [[f"t{n}"] for n in range(1, 26)]
    assert all(400 < len(m["content"]) < 2000 for m in results)

    asked = len(server.requests)
    refused = chi.run("send", session, "--wait", "--format", "json", stdin="word " * 20_000)
    assert (refused.code, refused.json["error_kind"], refused.json["overflow"]) == (
        1,
        "bad_request",
        True,
    )
    assert re.search(r"99,999 bytes.*window of 4,096 tokens.*chi rlm", refused.out)
    assert len(server.requests) == asked
    assert chi.say(session, "Never mind.") == "ok"


def test_both_layers_work_through_the_real_tools(chi, server, workspace):
    (workspace / "a.py").write_text(CODE)
    chi.configure(llm_context={"protect_steps": 0})
    session = chi.new(llm_context="stale,forget", llm_context_apply="next_request")
    forget = call("forget_outputs", ids="#t3", note="It counts.", keep="t3:2-3")
    server.script = [
        call("read", path="a.py"),
        call("read", path="./a.py"),
        run("seq 99"),
        forget,
        "ok",
    ]

    chi.say(session, "Look.")

    numbered = "".join(f"{at}\t{line}" for at, line in enumerate(CODE.splitlines(True), 1))
    first, second, third, report = (m["content"] for m in server.requests[-1].messages[3::2])
    assert first == "[read] [#t1] a.py: superseded by a later read"
    assert second == f"[read]\n[#t2] {numbered}"
    assert third == "[execute] [#t3] (forgotten) It counts. [restore: t3]\nlines 2-3 kept:\n1\n2"
    assert "forgot t3: applied" in report
    assert chi.saved(session)["messages"][3]["content"] == f"[read]\n{numbered}"

    changed = chi.say(session, "/llm-context strategy none")
    assert "- forget off: the tool list changes" in changed
    assert "- stale off: 1 output sent whole again" in changed
    chi.say(session, "Again.")
    assert server.requests[-1].messages[3]["content"] == f"[read]\n{numbered}"
    assert "forget_outputs" not in offered(server.requests[-1])


def test_a_samagotchi_session_keeps_its_edits_and_the_values_that_chi_cannot_read(chi, server):
    (source,) = (CASES / "ruby-sessions").glob("3c*.json")
    record = json.loads(source.read_bytes())
    record |= {"working_directory": str(chi.workspace), "model_name": "test:mock"}
    chi.sessions_dir.mkdir(parents=True)
    (chi.sessions_dir / source.name).write_text(json.dumps(record))

    chi.say(record["id"], "And then?")

    check_strict(server.requests[-1].messages)
    stub = "[read] trees.py: superseded by a later read"
    assert server.requests[-1].messages[3]["content"] == stub
    saved = chi.saved(record["id"])
    assert saved["messages"][1:9] == record["messages"][1:]
    assert list(saved["llm_context"].items()) == list(record["llm_context"].items())
    copied = chi.saved(chi.client.fork(record["id"]))["llm_context"]
    assert copied == {"strategy": ["stale"], "budget_tokens": 64000}


def test_a_reply_that_fills_the_window_while_thinking_is_asked_for_again_with_more_room(
    chi, server
):
    server.pages["/props"] = {"default_generation_settings": {"n_ctx": 8000}}
    session = chi.new(scaffold="full")
    for number in range(12):
        chi.say(session, question(number))
    prompt = len(server.requests[-1].body) // 4
    ran_out = Reply(thinking="hm", finish="length", usage=(prompt, 8000 - prompt))
    server.script = [ran_out, "THE SUMMARY", "Now I can say."]

    assert chi.say(session, "Think hard.") == "Now I can say."

    assert len(server.requests[-1].body) < len(server.requests[-3].body) - 5000


@pytest.mark.real_model
def test_a_conversation_ten_times_a_real_servers_window_never_fails_a_turn(chi, tmp_path):
    """For speed, the model has SmolLM2's tokenizer and made-up weights that give one answer."""
    with real_server(window=4096, model=yes_model(tmp_path)) as url:
        chi.configure(hosts={"real": {"url": url, "api": "openai"}}, models=REAL_MODELS)
        session = chi.new(model=f"real:{MODEL}", scaffold="full")

        # Each digit is a token, so only the server can tell that this is too much.
        refused = chi.run("send", session, "--wait", "-m", "1234567890" * 700)
        assert refused.code == 1
        assert re.search(r"7,000 bytes.*window of 4,096 tokens.*chi rlm", refused.err)
        assert "4.0 characters a token (assumed)" in chi.say(session, "/context")

        outcomes = [outcome for outcome, _ in converse(chi, session, url, 10 * 4096)]

    assert {(outcome.status, outcome.text) for outcome in outcomes} == {("answered", "Yes")}
    record = chi.saved(session)
    summaries = [m["chi"]["summary"] for m in record["messages"] if "summary" in m.get("chi", ())]
    assert len(summaries) >= 10 and all(summary["complete"] for summary in summaries)
    assert len(said(record)) == len(outcomes)
