import json

import pytest
from jsonschema import Draft202012Validator

from chi.core.events import TextDelta
from chi.core.messages import ToolCall
from chi.models.calls.json_tool_calls import JsonReplyReader, as_sent
from chi.models.types import ChatMessage, Reply, Request, ToolSpec

PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ = ToolSpec("read", "Read a file.", PATH)


def heard(text, finish="stop"):
    shown = []
    reading = JsonReplyReader(shown.append)
    for character in text:
        reading.hear(TextDelta(character))
    streamed = "".join(event.text for event in shown)
    reply = reading.read(Reply(text, finish=finish))
    assert "".join(event.text for event in shown) == reply.text
    return streamed, reply


@pytest.mark.parametrize("indent", [None, 2])
def test_an_answer_streams_out_of_its_json(indent):
    answer = 'a "b"\\\n é 🙂'
    text = json.dumps({"name": "answer", "arguments": {"text": answer}}, indent=indent)
    assert heard(text) == (answer, Reply(answer))


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```"])
def test_a_call_is_never_shown_as_text(form):
    text = form.format('{"name": "read", "arguments": {"path": "a"}}')
    assert heard(text) == ("", Reply(calls=(ToolCall("", "read", {"path": "a"}),)))


@pytest.mark.parametrize("text", ["Just words.", '{"name": "Ada"}', "`ls` lists."])
def test_text_that_spells_no_call_is_the_answer(text):
    assert heard(text)[1] == Reply(text)


def test_a_cut_answer_keeps_its_text_and_a_cut_call_is_dropped():
    assert heard('{"name": "answer", "arguments": {"text": "Hal', "length")[1].text == "Hal"
    assert heard('{"name": "read", "arguments": {"pa', "length")[1] == Reply(finish="length")


def test_a_history_with_calls_becomes_plain_turns():
    history = [
        ChatMessage("user", "Go"),
        ChatMessage("assistant", calls=(ToolCall("1", "read", {"path": "a"}),) * 2),
        *(ChatMessage("tool", text, call_id="1") for text in "xy"),
    ]
    sent = as_sent(Request("Hello.", history, [READ]), native=False)

    assert [message.role for message in sent.messages] == ["user", "assistant", "user"]
    assert sent.messages[2].text.startswith("Result: x\n\nResult: y\n\nIf that settles it")
    assert "- read(path): Read a file." in sent.system and not sent.tools


def test_a_call_that_must_be_made_changes_only_the_schema():
    narrow = ToolSpec("read", "", PATH | {"properties": {"path": {"enum": ["a"]}}})
    request = Request("Hello.", [ChatMessage("user", "Go")], [READ], must_call=[narrow])
    sent = as_sent(request, native=True)

    assert (sent.system, sent.messages, sent.tools) == (request.system, request.messages, [READ])
    fits = Draft202012Validator(sent.schema).is_valid
    assert fits({"name": "read", "arguments": {"path": "a"}})
    assert not fits({"name": "read", "arguments": {"path": "b"}})
    assert not fits({"name": "answer", "arguments": {"text": "No"}})
