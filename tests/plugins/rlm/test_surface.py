import threading

from plugins.rlm import prompts
from plugins.rlm.settings import Settings
from tests.support.model_server import Reply
from tests.support.rlm import is_leaf, scripted, submit, write

CODE = """\
import os

class Retry:
    # class in a comment
    async def delay(self):
        pass
"""


def test_every_documented_call_works(rlm, workspace, server):
    write(workspace, {"a.py": CODE, "src/b.py": "x = 1\n", "logs/app.log": "started\n"})
    server.script = scripted([submit('"from a child"')])

    for call in prompts.CALLS:
        shown = rlm(f"print(await_task({call.example}))")
        assert "Error" not in shown, call.example
        assert call.example in prompts.native(Settings())
        assert call.example in prompts.headless(Settings(), 0, 128_000)
    assert len(prompts.native(Settings())) <= 9500


def test_the_example_in_the_prompt_runs(rlm, workspace, server):
    server.script = ["It is 30."]
    write(workspace, {"auth.py": "SESSION_TIMEOUT = 30\n"})
    example = prompts.text("examples").split("```")[1].removeprefix("python")

    assert rlm(example).startswith("1 [")


def test_a_task_stands_in_for_its_value(rlm):
    rlm("""
        t = llm_query("one two")
        assert repr(t).startswith("<Task")
        assert (str(t), f"{t:>8}", len(t), t[0]) == ("ONE TWO", " ONE TWO", 7, "O")
        assert (t + "!", "!" + t, t.split()) == ("ONE TWO!", "!ONE TWO", ["ONE", "TWO"])
        assert "TWO" in t and t == "ONE TWO" and t.done and int(llm_query("42")) == 42
        assert list(llm_batch(["a", " ", "c"])) == ["A", "Error: the prompt is blank", "C"]
        by_path = map_files({"path": "p", "content": "c"}, "q")
        assert dict(by_path.items()) == {"p": "Q\\n\\nFILE P:\\nC"}
        assert await_task(t) == await_task(t) == llm_query(t)
        assert await_task([t, "plain", 3]) == ["ONE TWO", "plain", 3] and await_task("x") == "x"
    """)
    assert "Use await_task" in rlm.cell('llm_query("x") in "X"').text
    assert "Write await_task" in rlm.cell('await llm_query("x")').text


def test_code_written_for_calls_that_block_gets_the_same_values(rlm):
    rlm(r"""
        import collections, copy, json, re
        b, a, again = (llm_query(prompt) for prompt in "baa")
        assert a == again != b and a in {"A"} and sorted([b, a]) == ["A", "B"]
        assert collections.Counter([a, b, again]) == {"A": 2, "B": 1}
        assert "-".join([a, "x"]) == "A-x" and "".join(llm_query(p) for p in "ab") == "AB"
        assert json.loads(llm_query("[1]")) == [1] and json.dumps({a: [b]}) == '{"A": ["B"]}'
        assert re.findall(r"\d+", llm_query("a 12")) == ["12"] and re.compile("A").match(a)
        assert grep_context(a)["total"] == 0 and copy.deepcopy([a]) == ["A"]
        assert [type(value) for value in await_task({"k": a}.values())] == [str]

        class Own:
            def search(self, seen, *more):
                seen.append(more)
        seen = []
        Own().search(seen, *"xy")
        assert seen == [("x", "y")]
    """)


def test_the_names_of_other_libraries_work(rlm, server):
    server.script = scripted([submit('"child"')])
    rlm("""
        assert llm_query_batched(["a", "b"], model="no-such-model") == ["A", "B"]
        assert type(rlm_query_batched(prompts=["x"])) is list
        assert rlm_await(spawn(rlm_query, prompt="y")) == "child"
        assert rlm_await_all([spawn(llm_query, "c"), spawn(len, "four")]) == ["C", 4]
        assert load_library is add_context
    """)
    assert {request.json["model"] for request in server.requests} == {"mock"}


def test_model_is_honoured_when_it_is_configured(rlm, chi, server):
    chi.configure(model_aliases={"cheap": "test:small"})

    rlm('await_task(llm_query("x", model="cheap"))')

    assert server.requests[0].json["model"] == "small"


def test_tasks_outlive_their_cell_and_a_stalled_one_stays_collectable(rlm, server):
    release = threading.Event()
    server.script = [Reply("late", hold=release)]

    assert "slow (running)" in rlm('slow = llm_query("x")')
    rlm("""
        assert list_tasks() == [{"kind": "llm_query", "label": "x", "done": False, "var": "slow"}]
        assert "await it again" in await_task(slow, timeout=0.01)
    """)
    release.set()

    assert rlm("print(await_task())") == "late"
    assert rlm("print(await_task())") == "[]"


def test_a_failed_task_is_pointed_out(rlm, server):
    server.script = [Reply("no such thing", status=400)]

    shown = rlm('t = llm_query("x")\nwhile not t.done: pass')

    assert "t (Error: " in shown and "no such thing" in shown


def test_the_models_own_threads_can_make_calls(rlm):
    rlm("""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda p: str(llm_query(p)), "abcd")) == list("ABCD")
    """)


def test_long_texts_are_chunked_at_newlines_and_nothing_is_lost(rlm, workspace, server):
    text = "".join(f"line {n}\n" for n in range(600))
    write(workspace, {"big.txt": text, "small.txt": "tiny\n"})
    rlm.configure(max_prompt_chars=1000)
    server.script = scripted({}, leaf=lambda request: request.last.partition(":\n")[2])

    rlm("""
        text = context[0]["content"]
        parts = await_task(llm_query_chunked(text, "copy"))
        assert len(parts) > 5 and all(part.strip().split()[0] == "line" for part in parts)
        assert "".join(parts).replace("\\n", "") == text.replace("\\n", "")
        found = await_task(map_files(["big.txt", context[1], "missing.txt"], "copy"))
        assert found["big.txt"].split() == text.split() and found["small.txt"].strip() == "tiny"
        assert found["missing.txt"] == "Error: no file 'missing.txt' in context"
        assert "limit is 1,000" in llm_query("x" * 1001)
        assert "over 500 chunks" in llm_query_chunked("x" * 600_000, "copy")[0]
    """)
    assert max(len(request.last) for request in server.requests) <= 1000


def test_map_reduce_reduces_in_rounds_and_hides_no_failure(rlm, server):
    def leaf(request):
        if "bad" in request.last:
            return Reply("refused", status=400)
        return "m" * 300 if request.last.startswith("map") else "reduced"

    rlm.configure(max_prompt_chars=1000)
    server.script = scripted({}, leaf)

    rlm("""
        assert llm_map_reduce(range(9), "map", "reduce") == "reduced"
        assert llm_map_reduce(["ok", "bad"], "map", "reduce").startswith("Error: 1 of 2 parts")
    """)
    assert sum(request.last.startswith("reduce") for request in server.requests) > 2


def test_grep_anchors_per_line_and_counts_everything(rlm, workspace):
    many = "".join(f"class C{n}:\n    pass\n" for n in range(300))
    write(workspace, {"a.py": CODE.replace("\n", "\r\n"), "src/deep/many.py": many})

    rlm(r"""
        found = grep_context("^class ", k=1000)
        assert found["counts"] == {"a.py": 1, "src/deep/many.py": 300} and found["total"] == 301
        assert len(found["hits"]) == 200 and found["truncated"]
        assert grep_context("Retry:$", before=2, after=1)["hits"] == [{
            "path": "a.py", "line": 3, "text": "class Retry:",
            "snippet": "import os\n\nclass Retry:\n    # class in a comment",
        }]
        assert grep_context(r"^\s*class R")["hits"][0]["line"] == 3
        assert grep_context("^$")["total"] == 1
        for glob in ("many.py", "src", "src/**/*.py", "**/deep/*"):
            assert list(grep_context("class", path_glob=glob)["counts"]) == ["src/deep/many.py"]
        assert grep_context("(")["error"].startswith("Error: bad regex")
        context.append({"path": "log", "content": "filler\n" * 400_000 + "needle"})
        assert grep_context("needle", before=1)["hits"] == [
            {"path": "log", "line": 400_001, "text": "needle", "snippet": "filler\nneedle"}
        ]
    """)


def test_outline(rlm, workspace):
    guide = "# Title\n```\n# not one\n```\n## Part\n"
    write(workspace, {"pkg/a.py": CODE, "pkg/data.py": "def f(): pass\n", "guide.md": guide})

    rlm(r"""
        assert outline("a.py") == "pkg/a.py\n3: class Retry:\n5:     async def delay(self):"
        assert outline("*.md") == "guide.md\n1: # Title\n5: ## Part"
        assert outline("*.py").startswith("Error: '*.py' matches 2 files")
        assert outline("ta.py").startswith("Error: no file")
    """)


def test_changes_to_context_persist_and_reach_searches_and_children(rlm, workspace, server):
    write(workspace, {"a.txt": "apple\n", "b.txt": "banana\n"})
    server.script = scripted([submit('[entry["content"] for entry in context]')])

    rlm('context = [context[0], {"path": "new.txt", "content": "cherry"}]')
    rlm("""
        assert [hit["path"] for hit in search("banana cherry")] == ["new.txt"]
        assert rlm_query("list") == '["apple\\\\n", "cherry"]'
        del context
    """)
    rlm('assert [hit["path"] for hit in search("banana cherry")] == ["b.txt"]')


def test_helpers_come_back_and_dynamic_code_is_refused(rlm):
    rlm("search = llm_query = 1\ndel answers\nkept = [1, 2]\nimport json")

    rlm("""
        assert callable(search) and callable(llm_query) and answers == plan == {}
        assert SHOW_VARS() == "kept: list of 2"
        from dataclasses import dataclass
        @dataclass
        class Row:
            n: "int"
    """)
    for name in ("eval", "exec", "compile", "input", "globals", "locals"):
        assert f"PermissionError: {name}() is not available" in rlm.cell(f"{name}()").text
    assert "SystemExit" in rlm.cell("raise SystemExit").text
    assert rlm("print(kept)") == "[1, 2]"


def test_tool_output_is_capped_and_hints_are_given(rlm):
    rlm("pass")

    shown = rlm('print("a" * 50_000 + "z" * 50_000)')
    body, _, hint = shown.rpartition("\n")
    assert len(body) <= 4000 and "96,041 characters left out" in body
    assert round(body.count("a") / body.count("z"), 1) == 2.3
    assert "map_files or llm_query can read it" in hint
    assert rlm('big = "x" * 500_001').splitlines() == [
        "[Nothing was printed. Variables: big.]",
        "[`big` is very large; search it, or pass it to llm_query_chunked.]",
    ]


def test_tasks_in_the_answer_are_resolved(rlm, server):
    result = rlm.cell('answer["ready"] = True\nanswer["content"] = {"k": [llm_query("v")]}')

    assert result.final_answer == '{"k": ["V"]}'
    assert rlm.cell("pass").final_answer is None
    assert all(map(is_leaf, server.requests))
