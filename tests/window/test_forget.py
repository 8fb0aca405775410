import pytest

from tests.support.simulation import Simulation, edit, execute, forget, read

LOG = "".join(f"this is line {n}\n" for n in range(1, 41))


def started(*calls, apply="next_request", protect_steps=0):
    config = {"llm_context": {"protect_steps": protect_steps}}
    session = Simulation(strategy=["forget"], apply=apply, config=config)
    session.begin()
    for call in calls:
        session.step(call)
    return session


def test_the_tool_is_offered_only_under_its_layer_and_carries_the_policy():
    session = Simulation(strategy=["forget"], config={"llm_context": {"policy": "Be thrifty."}})
    session.turn()
    (spec,) = session.tools.specs()
    assert spec.description.endswith("Be thrifty.")

    session.session.record.llm_context = {"strategy": ["stale"]}
    session.turn()
    assert session.tools.specs() == ()


@pytest.mark.parametrize("ids", [["t1", "#t2", "t4"], '["t1","t2","t4"]', "#t1, T2 t4"])
def test_outputs_become_notes(ids):
    session = started(read("a", LOG), execute(LOG), execute(LOG), read("b", LOG))

    report = session.step(forget(ids=ids, note="all fine"))

    assert report.startswith("forgot t1, t2, t4: applied, freeing about 4")
    assert session.results()[:4] == [
        "[read] [#t1] (forgotten) all fine",
        "[execute] [#t2] (forgotten with t1: see its note) [restore: t2]",
        f"[execute]\n[#t3] {LOG}",
        "[read] [#t4] (forgotten) all fine",
    ]
    assert session.messages[3].edits["t1"]["by"] == "model"


def test_kept_lines_are_the_files_for_a_read():
    session = started(read("a", LOG, start_line=101), execute(LOG))

    session.step(forget(keep=["t1:102-103", "t1=140", "t2:40-99"], note="n"))

    assert session.results()[:2] == [
        "[read] [#t1] (forgotten) n\nlines 102-103 kept:\nthis is line 2\nthis is line 3"
        "\nlines 140-140 kept:\nthis is line 40",
        "[execute] [#t2] (forgotten with t1: see its note) [restore: t2]"
        "\nlines 40-40 kept:\nthis is line 40",
    ]
    saved = session.messages[3].edits["t1"]
    assert (saved["keep"], saved["keep_offset"]) == ([[102, 103], [140, 140]], 100)


@pytest.mark.parametrize(
    "arguments", [{}, {"ids": "t1"}, {"note": "n"}, {"keep": "t1:x", "note": "n"}]
)
def test_a_call_that_lacks_something_is_an_error(arguments):
    assert started(execute(LOG)).step(forget(**arguments)).startswith("Error: forget_outputs needs")


def test_each_refusal_is_explained():
    preview = "[TRUNCATED_PREVIEW_HEAD]\n" + LOG
    early = execute(LOG), execute(preview), execute(LOG), execute(LOG), read("a", LOG), execute("x")
    session = started(*early, forget(ids="t1", note="n"), edit("a"), protect_steps=2)

    keep = "t2:1-2 t3:50-60 t4:1-20 t4:21-40"
    report = session.step(forget(ids="t99 t1 t8 t5 t6", keep=keep, note="n"))

    assert report.splitlines() == [
        "nothing forgotten",
        "not done:",
        "- t99: unknown id",
        "- t1: already forgotten or stubbed",
        "- t8: it is from the last 2 steps, which stay",
        "- t5: you are editing that file; keep the lines that you need",
        "- t6: too short to be worth forgetting",
        "- t2: it is a preview, so its lines can't be kept by number",
        "- t3: lines 50-60 are outside its lines 1-40",
        "- t4: that keeps all of it",
    ]


def test_a_staged_edit_waits_for_an_answered_turn():
    session = started(execute(LOG), apply="turn_end")

    assert "forgot t1: staged until the turn ends" in session.step(forget(ids="t1", note="n"))
    session.window.end_turn(False)
    session.begin()
    assert session.messages[3].edits["t1"]["applied_at"] is None
    assert LOG in session.results()[0]

    session.answer()
    session.begin()
    assert "(forgotten) n" in session.results()[0]


def test_a_restore_counts_at_once_but_not_for_a_read_whose_stub_was_sent():
    session = started(execute(LOG), read("a", LOG), forget(ids="t1 t2", note="n"), apply="turn_end")
    session.answer()
    session.begin()

    report = session.step(forget(restore="t1 t2 t3"))

    assert report.startswith("restored t1: ")
    assert "- t2: a read is not restored" in report
    assert "- t3: it is not forgotten" in report
    assert session.results()[:2] == [f"[execute]\n[#t1] {LOG}", "[read] [#t2] (forgotten) n"]


def test_edits_are_not_sent_while_their_layer_is_off():
    session = started(execute(LOG), forget(ids="t1", note="n"))

    for strategy, first in ([], f"[execute]\n{LOG}"), (["forget"], "[execute] [#t1] (forgotten)"):
        session.session.record.llm_context = {"strategy": strategy}
        session.begin()
        assert session.results()[0].startswith(first)
