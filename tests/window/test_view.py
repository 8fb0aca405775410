import json

from chi.core.messages import INTERRUPTED_RESULT, ImageRef, Message, ToolCall
from chi.window.history import History
from chi.window.view import View, ViewOptions
from tests.support.harness import CASES
from tests.support.simulation import Simulation, execute

PROMPT = Message("system", "You are chi.")


def view_of(*messages, **style):
    view = View(History(), lambda ref: b"png" if ref.file == "here" else None)
    view.history.sync([PROMPT, *messages])
    view.sync(ViewOptions(**style))
    return view.messages()


def lines(messages):
    return [(m.role, m.text, *((c.name, c.arguments) for c in m.calls)) for m in messages]


def ruby(prefix, **style):
    (path,) = (CASES / "ruby-sessions").glob(f"{prefix}*.json")
    stored = json.loads(path.read_bytes())["messages"][1:]
    return view_of(*map(Message.from_json, stored), Message("user", "Next"), **style)


def asks(*calls):
    return Message("model", tool_calls=tuple(ToolCall(*call) for call in calls))


def result(text, call_id=None, **keys):
    return Message("tool_response", text, tool_call_id=call_id, **keys)


def test_a_raw_gemma_history_becomes_calls_and_results():
    assert lines(ruby("1a")) == [
        ("user", "What is in this folder?"),
        ("assistant", "", ("execute", {"command": "ls"})),
        ("tool", "[execute]\nstdout:\nREADME.md\ntrees.py"),
        ("assistant", "Two files: README.md and trees.py."),
        ("user", "Next"),
    ]


def test_a_raw_batch_is_split_its_thinking_dropped_and_its_edit_applied():
    whole, stubbed = ruby("3c"), ruby("3c", layers=("stale",))

    assert stubbed[2].text == "[read] trees.py: superseded by a later read"
    assert whole[2].text.startswith("[read]\ndef prune(tree):")
    assert lines(stubbed[5:]) == [
        ("assistant", "", ("read", {"path": "trees.py"}), ("execute", {"command": "pytest -q"})),
        ("tool", whole[2].text),
        ("tool", "[execute]\nstdout:\n4 passed"),
        ("assistant", "Yes: it returns 0."),
        ("user", "Next"),
    ]


def test_notes_and_merged_input_are_user_text_and_a_lost_image_is_named():
    messages = ruby("4d")

    assert messages[0].text.startswith("[CONTEXT NOTE from slack")
    assert messages[0].text.endswith("photo?\n[image leaf.png is no longer available]")
    assert lines(messages[3:5]) == [
        ("assistant", "Noted."),
        ("user", "[Message from the user, through chi send]\nKeep it to one line."),
    ]
    assert messages[-1].text.endswith("[END NOTE]\n\nNext")


def test_a_batch_that_cannot_be_split_for_certain_is_sent_whole():
    text = "[read]\na\n\n---\n\n[read]\nquoted in the file\n\n---\n\n[read]\nb"
    edits = {"t1": {"kind": "stale", "note": "gone", "applied_at": "then"}}
    calls = asks(("x", "read", {}), ("y", "read", {}))

    messages = view_of(calls, result(text, tool_ids=("t1", "t2"), edits=edits), layers=("stale",))

    assert [message.text for message in messages[2:]] == [
        text,
        "[read]\n(its output is part of an earlier result of this step)",
    ]


def test_dangling_calls_orphans_and_broken_arguments_are_mended():
    messages = view_of(
        Message("user", "Go"),
        result("[read]\norphan", "z"),
        asks(("a", "read", '{"path": "cut'), ("a", "read", {"path": "b"})),
        Message("system", "[SYSTEM: late]", "turn_note"),
        result("[read]\nfirst", "a"),
    )

    assert lines(messages) == [
        ("user", "Go"),
        ("assistant", "", ("read", {}), ("read", {"path": "b"})),
        ("tool", "[read]\nfirst"),
        ("tool", f"[read]\n{INTERRUPTED_RESULT}"),
        ("assistant", "Noted."),
        ("user", "[SYSTEM: late]"),
    ]
    assert messages[2].call_id != messages[3].call_id


def test_a_model_without_tools_or_sight_gets_text():
    image = ImageRef("here", "cat.png")
    history = Message("user", "Go", images=(image,)), asks(("a", "ls", {})), result("[ls]\nx", "a")

    assert lines(view_of(*history, tools=False, vision=False)) == [
        ("user", "Go\n[image cat.png is not shown: this model can't see images]"),
        ("assistant", "(called ls with {})"),
        ("user", "[ls]\nx"),
    ]


def test_old_images_go_in_batches():
    exchange = Message("user", "Look", images=(ImageRef("here"),)), Message("model", "Seen")

    def shown(count):
        return [len(m.images) for m in view_of(*exchange * count, max_images=4)[:-1:2]]

    assert shown(4) == [1, 1, 1, 1]
    assert shown(5) == [0, 0, 1, 1, 1]
    assert shown(6) == [0, 0, 1, 1, 1, 1]


def test_reasoning_that_a_provider_wants_back_is_passed_on():
    reply = Message("model", "Yes", thinking="hm", chi={"provider_data": {"signed": "x"}})

    assert view_of(Message("user", "Go"), reply)[1].provider_data == {"signed": "x"}


def test_what_was_sent_is_sent_again_as_the_same_objects():
    session = Simulation()
    session.turn(execute("a"), execute("b"))
    session.session.replace_all({0: Message("system", "A new prompt")})
    session.turn(execute("c"))

    for earlier, later in zip(session.requests, session.requests[1:], strict=False):
        assert all(old is new for old, new in zip(earlier, later, strict=False))


def test_ids_go_on_from_the_highest_in_the_conversation():
    session = Simulation(messages=[PROMPT, result("[read]\norphan", "z", tool_ids=("t41",))])

    session.begin()
    session.step(execute("a"), execute("b"))

    assert [message.tool_ids for message in session.messages[-2:]] == [("t42",), ("t43",)]
