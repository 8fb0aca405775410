import json
import threading
from contextlib import suppress

import pytest

from chi.plugin import ChiError
from plugins.rlm.output import code_blocks
from tests.support.model_server import Reply
from tests.support.rlm import block, is_leaf, scripted, submit, task_of, write


def turns(server):
    return [request for request in server.requests if not is_leaf(request)]


@pytest.mark.parametrize(
    ("reply", "blocks"),
    [
        ("text\n```repl\na\n```\nmore\n  ```REPL \r\n  b\r\n  ```", ["a", "b"]),
        ('````repl\ns = """\n```\n"""\n````', ['s = """\n```\n"""']),
        ("````markdown\n```repl\nquoted\n```\n````", []),
        ("```python\na\n```", ["a"]),
        ("```python\nan example\n```\n```repl\nb\n```", ["b"]),
        ("```repl\ncut off", []),
    ],
)
def test_fences(reply, blocks):
    assert code_blocks(reply) == blocks


@pytest.fixture
def rlm(rlm):
    """Its model has answered in code before, so `auto` is patient with it."""
    rlm.engine.track_record.note("test:mock", answered=True)
    return rlm


def test_a_run_from_first_look_to_answer(rlm, workspace, server):
    write(workspace, {"a.txt": "x" * 40, "b.txt": "y" * 400, ".env": "KEY=1"})
    server.script = [
        "Let me think.",
        "\n".join([block("n = 1"), block("print(n)\n1 / 0"), block("n = 2"), block("n = 3")]),
        block('print("<" + "." * 900 + ">")\nanswer["ready"] = True'),
        block('answer["ready"] = True\nanswer["content"] = f"n is {n}"') + "\n" + block("1 / 0"),
    ]

    outcome = rlm.ask("What is n?")

    assert outcome[:3] == ("answered", "n is 1", 4) and outcome.tokens > 4000
    first, reminder, failure, long = (request.last for request in server.requests)
    assert "2 files with 110 tokens in all (min 10, median 100, max 100)" in first
    assert first.endswith(".env (secret)\n\n<task>\nWhat is n?\n</task>\n\nTurn 1 of 30.")
    assert "no complete ```repl block" in reminder
    assert "1 / 0" in failure and "ZeroDivisionError" in failure
    assert "2 later blocks did not run" in failure and "guest" not in failure
    assert f"<{'.' * 199}\n[… 503 characters left out …]\n{'.' * 198}>\nVariables: n." in long
    assert "Not submitted" in long


@pytest.mark.parametrize(
    ("settings", "code", "reason", "turn_count"),
    [
        ({"max_iterations": 2}, "pass", "the limit of 2 turns", 3),
        ({"max_errors": 2}, "1 / 0", "2 turns in a row failed; the last: ZeroDivisionError", 3),
        ({"max_tokens": 2000}, "pass", "the limit of 2,000 tokens", 2),
    ],
)
def test_a_limit_gives_the_best_partial(rlm, server, settings, code, reason, turn_count):
    rlm.configure(**settings)
    server.script = [block('answer["content"] = "a draft"'), block(code)]

    outcome = rlm.ask()

    assert outcome[:3] == ("partial", "a draft", turn_count) and reason in outcome.reason


def test_the_deadline_ends_the_whole_tree(rlm, server):
    rlm("pass")
    rlm.configure(max_timeout_ms=1500)
    server.script = scripted(
        {
            "the task": [block('answers["a"] = 1'), submit('rlm_query("child")')],
            "child": [Reply(hold=threading.Event())],
        }
    )

    outcome = rlm.ask()

    assert outcome[:2] == ("partial", "{'a': 1}") and "time limit of 1.5 s" in outcome.reason


def test_the_last_call_has_its_block_run(rlm, server):
    rlm.configure(max_iterations=1)
    server.script = [block("n = 6"), submit("n * 7")]

    assert rlm.ask()[:2] == ("answered", "42")
    assert "This is your last turn" in server.requests[-1].last
    assert not rlm.ask().replayed


def test_a_model_that_fails_ends_the_run_with_its_reason(rlm, server):
    server.script = [Reply("insufficient credits", status=402)]

    outcome = rlm.ask()

    assert outcome[:2] == ("failed", "") and "insufficient credits" in outcome.reason


def test_a_leafs_error_is_no_answer_and_failures_are_counted(rlm, server):
    runs = {"pass it on": [submit('llm_query("a")')], "go on": [submit("len(llm_batch([1, 2]))")]}
    server.script = scripted(runs, lambda _: Reply("broken", status=400))

    assert rlm.ask("pass it on").status == "partial"
    outcome = rlm.ask("go on")
    assert (outcome.status, outcome.failed_calls) == ("answered", 2)


def test_cost_is_summed_as_reported(rlm, server):
    def priced(text):
        choice = {"delta": {"content": text}, "finish_reason": "stop"}
        chunk = json.dumps({"choices": [choice], "usage": {"cost": 0.25}})
        headers = {"Content-Type": "text/event-stream"}
        return Reply(raw=f"data: {chunk}\n\ndata: [DONE]\n\n", headers=headers)

    server.script = scripted([priced(submit("llm_batch([1, 2])"))], lambda _: priced("x"))

    assert rlm.ask().cost == 0.75


def test_the_cascade_warns_continues_with_variables_and_finalizes(rlm, server):
    def reply(request):
        if is_leaf(request):
            return Reply("read", usage=(499_999, 1))
        last = "last turn" in request.last
        code = f'answers[{request.index}] = str(llm_query("{min(request.index, 1)}"))'
        return Reply(submit("len(answers)") if last else block(code), usage=(449, 1))

    task = "A long task. " * 100 + "Its end."
    rlm.configure(budget_task_cap=1000, budget_max_continuations=1)
    server.script = reply

    outcome = rlm.ask(task)

    assert outcome[:4] == ("answered", "6", 7, 7 * 450 + 1_000_000)
    asked = turns(server)
    assert ["nearly spent" in request.last for request in asked] == [0, 0, 1, 0, 0, 1, 0]
    assert len(asked[3].messages) == 2 and task_of(asked[3]) == task
    assert "Your last replies:\n```repl\nanswers[0]" in asked[3].last


def test_leaves_have_an_allowance_of_their_own(rlm, server):
    rlm.configure(budget_leaf_tokens=100, max_concurrent_subcalls=1)
    server.script = scripted([submit('llm_batch("ab".split("x") + ["c"])')], lambda _: "x" * 400)

    assert json.loads(rlm.ask().text)[1] == "Error: the leaves' allowance of 100 tokens is spent"


def test_a_4000_token_model_works_and_history_is_compacted(rlm, chi, workspace, server):
    def reply(request):
        if len(request.body) // 4 + request.json["max_tokens"] > 4000:
            return Reply("the maximum context length is 4000 tokens", status=400)
        if is_leaf(request):
            return "SUMMARY" if "Summarize it" in request.last else "read"
        done = len(turns(server)) - 1
        if done == 12:
            return submit('len(await_task(llm_query_chunked(context[0]["content"], "q")))')
        return "Thinking aloud. " * 40 + "\n" + block(f'print("out{done}", "." * 700)')

    write(workspace, {"a.txt": "".join(f"line {n}\n" for n in range(4000))})
    chi.configure(hosts={"test": {"window_tokens": 4000}})
    server.script = reply

    outcome = rlm.ask()

    assert outcome[:3] == ("answered", "5", 13)
    restarted = [request for request in turns(server) if "SUMMARY" in request.last]
    assert restarted and all(len(request.messages) == 2 for request in restarted)
    assert all(f"out{n}" in request.last for n, request in enumerate(turns(server)[1:]))
    assert all(len(request.body) // 4 <= 3000 for request in server.requests)


@pytest.mark.parametrize(
    "no_summary",
    [Reply("no", status=400), Reply("The run has", finish="length"), "Sorry, I can't do that."],
)
def test_old_outputs_are_cut_and_an_overflow_compacts(rlm, server, no_summary):
    loud = block('raise ValueError("e" * 5000)')
    overflow = Reply("the maximum context length is 9 tokens", status=400)
    server.script = [loud, loud, loud, overflow, no_summary, submit("1")]

    assert rlm.ask().status == "answered"
    outputs = [len(message["content"]) for message in server.requests[3].messages[3::2]]
    assert outputs[0] <= 1500 < 5000 < min(outputs[1:])
    assert "Your last replies" in server.requests[-1].last


def test_a_child_gets_the_context_but_no_variables_and_a_smaller_surface(rlm, workspace, server):
    write(workspace, {"src/a.py": "needle", "doc/b.md": "needle"})
    probe = """
found = [[hit["path"] for hit in search("needle")], SHOW_VARS(), memory.add("note")]
try:
    add_context
except NameError:
    found.append("no add_context")
answer.update(content=found, ready=True)"""
    server.script = scripted([block(probe)])

    shown = rlm('mine = 1\nprint(rlm_query("look", paths=["src/"]))').splitlines()[0]

    refused = "Error: that call is not available in this REPL"
    assert json.loads(shown) == [["src/a.py"], "No variables yet.", refused, "no add_context"]
    system = server.requests[0].messages[0]["content"]
    assert "depth 1" in system and "add_context" not in system and "memory.add" not in system

    rlm.configure(child_surface="legacy")
    assert json.loads(rlm('print(rlm_query("again"))'))[2:] == ["Noted."]
    assert "add_context" in server.requests[-1].messages[0]["content"]


def test_a_childs_spend_is_charged_upward_and_its_partial_is_an_error(rlm, server):
    rlm.configure(max_iterations=1)
    server.script = scripted(
        {
            "the task": [Reply(submit('rlm_query("child")'), usage=(100, 10))],
            "child": [Reply(block('answer["content"] = "half"'), usage=(1000, 1))],
        }
    )

    outcome = rlm.ask()

    assert outcome.text.startswith("Error: the child stopped") and outcome.text.endswith("half")
    assert outcome.tokens == 110 + 2 * 1001


def test_pins_serve_their_roles_and_an_unavailable_one_falls_back(rlm, server, capsys):
    runs = {"the task": [submit('rlm_query("child")')], "child": [submit('llm_query("leaf")')]}
    rlm.configure(llm="test:small", rlm="test:medium")
    server.script = script = scripted(runs)

    assert rlm.ask().text == "LEAF"
    assert [request.json["model"] for request in server.requests] == ["mock", "medium", "small"]

    rlm.configure(llm="test:gone")
    missing = Reply("no such model", status=404)
    server.script = lambda request: missing if request.json["model"] == "gone" else script(request)
    assert rlm.ask().text == "LEAF" and server.requests[-1].json["model"] == "mock"
    assert "test:gone is unavailable" in capsys.readouterr().err
    assert rlm.engine.settings.llm == "test:gone"


@pytest.mark.parametrize("entry", [{"enabled": False}, {}])
def test_a_pin_never_falls_back_to_another_host(chi, rlm, server, entry):
    chi.configure(hosts={"box": {"url": server.url, **entry}})
    rlm.configure(llm="box:gone")
    script = scripted({"the task": [submit('llm_query("leaf")')]})
    missing = Reply("no such model", status=404)
    server.script = lambda request: missing if request.json["model"] == "gone" else script(request)
    with suppress(ChiError):
        rlm.ask()
    leaves = [request.json["model"] for request in server.requests if is_leaf(request)]
    assert leaves == ([] if entry else ["gone"])


def test_a_partial_answer_shows_the_values_of_stored_tasks(rlm, server):
    rlm.configure(mode="code", max_errors=1)
    store = 'answers["k"] = t = llm_query("found")\nwhile not t.done: pass\n1 / 0'
    server.script = scripted([block(store)])

    assert rlm.ask()[:2] == ("partial", "{'k': 'FOUND'}")


def test_a_call_that_the_answer_never_waited_for_did_not_fail(rlm, server, monkeypatch):
    monkeypatch.setattr("plugins.rlm.run._SETTLE_SECONDS", 0.01)
    root = submit('[llm_query("spare"), list_claims(), "done"][-1]')
    server.script = scripted([root], lambda _: Reply(hold=threading.Event()))

    outcome = rlm.ask()

    assert (outcome.status, outcome.text, outcome.failed_calls) == ("answered", "done", 0)
