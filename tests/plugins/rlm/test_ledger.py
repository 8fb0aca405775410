import asyncio
import threading

import pytest

from plugins.rlm.gates import FairSemaphore
from plugins.rlm.ledger import Brief
from tests.support.model_server import Reply
from tests.support.rlm import block, is_leaf, scripted, submit, task_of, write

LONG = "Go through the whole project with care and list each of the places where {} is used today"


def leaves(server):
    return [request.last for request in server.requests if is_leaf(request)]


def tasks(server):
    return [task_of(request) for request in server.requests if not is_leaf(request)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x > y", "x < y"),
        ("x > y", "y > x"),
        ("a.py", "b.py"),
        ("port 80", "port 8080"),
        ("cats", "dogs"),
        ("tls", "not tls"),
        ("'Foo'", "'foo'"),
        ("parse", "parse in src/old"),
        ("数据库", "服务器"),
    ],
)
def test_tasks_that_differ_in_meaning_are_never_alike(one, other):
    assert not Brief.of(LONG.format(one), "c").resembles(Brief.of(LONG.format(other), "c"), 0.7)


def test_wording_does_not_make_a_new_task_but_another_context_does():
    brief = Brief.of("Find the parser.", "c")

    assert Brief.of("find the  Parser! Do not edit any files.", "c").words == brief.words
    assert not brief.resembles(Brief.of("Find the parser.", "other"))


def test_similar_files_each_get_their_own_answer(rlm, workspace, server):
    table = "".join(f"entry {n} of the decoding table\n" for n in range(100))
    write(workspace, {f"cp{n}.py": f"{table}codec {n}" for n in range(122)})
    server.script = scripted({}, leaf=lambda request: request.last.rpartition(" ")[2])

    rlm("""
        found = await_task(map_files(context, "Which codec?"))
        assert found == {f"cp{n}.py": str(n) for n in range(122)}
        assert await_task(map_files(context, "Which codec?")) == found
        assert llm_batch(["x > y", "x < y", "X > y", "x > y"]) == ["y"] * 4
    """)

    assert len(server.requests) == 122 + 3


def test_neither_an_error_nor_a_cut_reply_is_shared(rlm, server):
    server.script = [Reply("down", status=400), Reply("ha", finish="length"), "", "whole"]

    rlm("""
        assert llm_query("q").startswith("Error:")
        assert llm_query("q") == "ha\\n\\n[The reply was cut at its length limit.]"
        assert "empty reply" in llm_query("q")
        assert llm_query("q") == "whole" and llm_query("q") == "whole"
    """)

    assert len(server.requests) == 4


def test_children_share_an_equal_task_and_label_a_near_one(rlm, workspace, server):
    write(workspace, {"a/x": "1", "b/x": "2"})
    server.script = scripted([submit('context[0]["content"]')])
    task = LONG.format("tls")

    rlm(f"""
        task = {task!r}
        assert rlm_batch([task, task.lower() + "."]) == ["1", "1"]
        assert rlm_query(task + " please").startswith("1\\n\\n[Shared from a nearly identical task")
        assert rlm_query(task, paths="b/") == "2"
        assert "it got them all" in rlm_query(task, paths=["nowhere/"])
        assert "done rlm: Go through" in list_claims() and "echo_rejected=0" in list_claims()
    """)

    assert len(server.requests) == 2


def test_an_echo_is_of_an_ancestor_on_its_own_branch_only(rlm, workspace, server):
    write(workspace, {"a/x": "1", "b/x": "2"})
    root = """
if len(context) == 1:
    found = "narrowed"
else:
    found = [
        spawn(rlm_query, "study a"), rlm_query("Study b."), llm_query("study it"),
        rlm_query("Study it!"), rlm_query("study it", paths=["a/"]),
    ]
    await_task(found)
    assert "echo_rejected=2" in list_claims()
answer.update(content=found, ready=True)"""
    server.script = scripted(
        {
            "study it": [block(root)],
            "study a": [submit('"a+" + rlm_query("Study b.", paths=["b"])')],
            "Study b.": [submit('"b"')],
        }
    )

    text = rlm.ask("study it").text

    assert text.startswith('["a+b", "b", "Error: this repeats') and text.endswith('"narrowed"]')
    assert text.count("Error") == 2


def test_the_child_budget_demotes_aloud_spares_batches_and_resets(rlm, server):
    rlm.configure(rlm_budget=1)
    server.script = scripted([submit('"child"')])

    rlm("""
        assert rlm_query("one") == "child" and rlm_batch(["two", "three"]) == ["child"] * 2
        assert rlm_query("four").startswith("FOUR\\n\\n[The budget of 1 children is spent")
    """)
    rlm.native.begin_turn()

    rlm('assert rlm_query("four") == "child"')


def test_batches_as_wide_as_the_gates_finish_at_every_depth(rlm, server):
    def reply(request):
        if is_leaf(request):
            return "leaf"
        name = task_of(request)
        return submit(f'" ".join(await_task(rlm_batch(["{name}0", "{name}1"])))')

    rlm.configure(max_concurrent_subcalls=2, max_concurrent_children=2)
    server.script = reply

    assert rlm.ask("n").text.split() == ["leaf"] * 16
    assert sorted(map(len, tasks(server))) == [1] + [2] * 2 + [3] * 4 + [4] * 8
    assert {len(prompt) for prompt in leaves(server)} == {5}


def test_the_gate_holds_a_host_lowers_it_and_changes_apply_live(rlm, server):
    release = threading.Event()
    server.script = [Reply("ok", hold=release)]
    rlm.configure(max_concurrent_subcalls=3, provider_max_concurrent={"test": 2})

    rlm("t = llm_batch(range(9))")
    rlm.until(lambda: len(server.requests) == 2)
    assert rlm("print(list_claims().count('running'))").startswith("2")
    rlm.configure(provider_max_concurrent={"test": 50})
    rlm.engine.gates.admit()
    rlm.until(lambda: len(server.requests) == 3)
    assert rlm("print(list_claims().count('running'))").startswith("3")
    release.set()

    rlm('assert t == ["ok"] * 9')


def test_a_gate_is_first_come_first_served_and_a_cancel_loses_no_slot():
    async def scenario():
        gate, order = FairSemaphore(lambda: 1), []

        async def enter(number):
            async with gate:
                order.append(number)

        async with gate:
            waiting = [asyncio.create_task(enter(number)) for number in range(4)]
            await asyncio.sleep(0)
            waiting[2].cancel()
        # Canceled after it was given the slot, and before it could take it.
        waiting[0].cancel()
        await asyncio.wait(waiting)
        return order

    assert asyncio.run(scenario()) == [1, 3]


def test_a_burst_of_429s_loses_no_leaf(rlm, server):
    def reply(request):
        return Reply("slow down", status=429) if 4 <= request.index < 12 else request.last

    server.script = reply

    rlm("assert llm_batch(range(40)) == [str(n) for n in range(40)]")
    assert len(server.requests) == 48
