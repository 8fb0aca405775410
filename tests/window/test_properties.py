"""What holds for any history at all."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from chi.core.messages import MODEL, SYSTEM, TOOL_RESPONSE, USER, ImageRef, Message, ToolCall
from chi.window.history import History
from chi.window.tokens import message_size
from chi.window.view import View, ViewOptions
from tests.support.simulation import Simulation, edit, execute, forget, read, recall
from tests.support.strict import as_wire, check_strict

RAW_CALL = (
    "<tool_call>\n<function=read>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>"
)
texts = st.sampled_from(["", " ", "hi", "né 日本", "x" * 300, "<think>hm</think>so", RAW_CALL * 2])
call_ids = st.sampled_from(["", "a", "b", "c"])
images = st.sampled_from([(), (), (ImageRef("images/a.png"),), (ImageRef("gone"),) * 2])
marks = st.sampled_from(
    [
        *[{}] * 8,
        {"summary": {"text": "S", "kept": [0, 2, 99]}},
        {"summary": {"text": "", "complete": False}},
        {"summary": 3, "clipped": "x", "edit_causes": [], "provider_data": 1},
        {"outputs_dropped": True},
        {"clipped": 100},
    ]
)
stored_edits = st.dictionaries(
    st.sampled_from(["t1", "t2", "e2.1"]),
    st.sampled_from(
        [
            {"kind": "stale", "note": "n", "applied_at": "then"},
            {"kind": "forget", "note": "n", "applied_at": "then", "keep": [[1, 2], "x"]},
            {"kind": "forget", "note": None, "applied_at": None},
            {"kind": ["new"]},
            "junk",
        ]
    ),
)
calls = st.builds(
    ToolCall,
    call_ids,
    st.sampled_from(["read", "execute", ""]),
    st.sampled_from([{}, {"path": "a"}, {"path": 3, "start_line": []}, '{"cut', "[1]", '{"a":1}']),
)
any_message = st.one_of(
    st.builds(
        Message,
        st.sampled_from([USER, USER, SYSTEM, "other"]),
        texts,
        st.sampled_from([None, None, "input", "steer", "note", "context", "turn_note"]),
        images=images,
        chi=marks,
    ),
    st.builds(
        Message, st.just(MODEL), texts, tool_calls=st.lists(calls, max_size=3).map(tuple), chi=marks
    ),
    st.builds(
        Message,
        st.just(TOOL_RESPONSE),
        st.sampled_from(["", "[read]\n" + "y\n" * 200, "[read]\na\n\n---\n\n[read]\nb"]),
        tool_call_id=st.none() | call_ids,
        tool_ids=st.sampled_from([(), ("t1",), ("t1", "t2"), ("zz",)]),
        images=images,
        edits=stored_edits,
        chi=marks,
    ),
)
histories = st.lists(any_message, max_size=16)
styles = st.builds(
    ViewOptions,
    st.sampled_from([(), ("stale",), ("stale", "forget")]),
    st.booleans(),
    st.booleans(),
    st.sampled_from([1, 2, 20]),
)


def new_view():
    return View(History(), lambda ref: None if ref.file == "gone" else b"png")


def sent(view, messages, style):
    view.history.sync(messages)
    view.sync(style)
    return view.messages()


@settings(max_examples=150)
@given(histories, styles)
def test_any_history_is_valid_for_a_strict_server(history, style):
    messages = sent(new_view(), history, style)

    wire = as_wire(replace(m, text=m.text or "image" * len(m.images)) for m in messages)
    check_strict(wire)
    assert sum(len(message.images) for message in messages) <= style.max_images * style.vision
    assert style.tools or not any(m.calls or m.role == "tool" for m in messages)


@settings(max_examples=100)
@given(
    histories,
    st.lists(
        st.tuples(st.integers(0, 16), st.integers(0, 2), histories.map(lambda h: h[:3])), max_size=4
    ),
    styles,
)
def test_following_changes_gives_what_building_afresh_does(history, splices, style):
    view, messages = new_view(), []
    for message in history:
        messages.append(message)
        sent(view, messages, style)
    for start, count, added in splices:
        messages[start : start + count] = added
        fresh = new_view()

        assert sent(view, messages, style) == sent(fresh, messages, style)
        assert view.size == fresh.size
        assert view.history.highest_output == fresh.history.highest_output
        assert view.history.outputs.keys() == fresh.history.outputs.keys()


@given(histories, st.sampled_from([300, 600, 100_000]), st.booleans())
def test_any_history_resumes_under_every_layer(history, window, can_summarise):
    session = Simulation(window, messages=history, strategy=["stale", "forget"])
    session.summary = "S" if can_summarise else None
    before = [message.content for message in session.messages]

    session.turn(read("a", "z" * 100), forget(ids="t1 t2", note="n"), prompt="Go")

    for request in session.requests:
        check_strict(as_wire(request))
    assert [message.content for message in session.messages[: len(before)]] == before


paths = st.sampled_from(["a.py", "./a.py", "b.py"])
outputs = st.builds(
    lambda word, n: word * n, st.sampled_from(["x\n", "語"]), st.sampled_from([1, 200, 3000])
)
output_ids = st.integers(1, 12).map("t{}".format)
plain_calls = st.builds(read, paths, outputs) | st.builds(edit, paths) | st.builds(execute, outputs)
all_calls = st.one_of(
    plain_calls,
    st.builds(forget, ids=output_ids, note=st.just("seen")),
    st.builds(forget, restore=output_ids),
    st.builds(recall, id=output_ids),
)


def conversations(calls):
    steps = st.lists(st.lists(calls, min_size=1, max_size=3), max_size=6)
    sizes = st.sampled_from([1, 100, 400])
    return st.lists(st.tuples(sizes, steps, sizes), min_size=1, max_size=6)


def play(session, conversation, check=lambda prompt: None):
    for number, (asked, steps, answered) in enumerate(conversation):
        prompt = f"task {number}:" + " why" * asked
        session.begin(prompt)
        for step in steps:
            session.step(*step)
            check(prompt)
        session.answer("yes " * answered)
        check(prompt)


@given(conversations(plain_calls))
def test_under_none_the_view_is_the_plain_conversation(conversation):
    layered = Simulation(strategy=["stale"], apply="next_request")
    play(layered, conversation)
    session = Simulation(messages=layered.messages, strategy=[])

    session.begin()

    roles = {USER: "user", MODEL: "assistant", TOOL_RESPONSE: "tool"}
    assert [(m.role, m.text, m.calls, m.call_id) for m in session.request()] == [
        (roles[m.role], m.content, m.tool_calls, m.tool_call_id) for m in session.messages[1:]
    ]


@settings(max_examples=80)
@given(
    conversations(all_calls),
    st.sampled_from([[], ["stale"], ["stale", "forget"]]),
    st.sampled_from(["payoff", "next_request", "turn_end"]),
    st.sampled_from([2048, 4096]),
    st.sampled_from(["short", "long " * 2000, None]),
)
def test_requests_fit_and_keep_the_task_and_nothing_saved_changes(
    conversation, strategy, apply, window, summary
):
    session = Simulation(window, strategy=strategy, apply=apply)
    session.summary, saved = summary, []

    def check(prompt):
        request = session.requests[-1]
        check_strict(as_wire(request))
        size = session.window.capacity.fixed_size + sum(map(message_size, request))
        assert size / 4 < window - 200
        assert any(prompt in message.text for message in request if message.role == "user")
        contents = [(m.content, m.tool_calls) for m in session.messages]
        assert contents[: len(saved)] == saved
        saved[:] = contents

    play(session, conversation, check)

    assert all(
        sum(map(message_size, r.messages)) / 4 < window * 0.8 for r in session.summary_requests
    )
    reloaded = [Message.from_json(message.to_json()) for message in session.messages]
    style = ViewOptions(tuple(strategy))
    assert sent(new_view(), reloaded, style) == sent(session.window.view, session.messages, style)
