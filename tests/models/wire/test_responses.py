"""The Responses API, with every request and event held to the official SDK's types."""

import json

import pytest
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from chi.core.errors import ModelError
from chi.core.events import Notice, TextDelta, ThinkingDelta
from chi.models.types import ChatMessage, Image
from tests.support.model_calls import HELLO, READ, Caller
from tests.support.model_server import Reply, call

EVENT, PARAMS = TypeAdapter(ResponseStreamEvent), TypeAdapter(ResponseCreateParamsStreaming)
HOST = {"api": "responses", "remote": True}
SUMMARY = [{"type": "summary_text", "text": "Look first."}]
REASONING = {"type": "reasoning", "id": "rs_1", "summary": SUMMARY, "encrypted_content": "x9"}
CALL = {"type": "function_call", "call_id": "c1", "name": "read", "arguments": '{"path": "a"}'}
USE_RESPONSES = (
    "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)


def message(text, kind="output_text", **more):
    part = {"refusal": text} if kind == "refusal" else {"text": text, "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return item | {"content": [{"type": kind, **part}], **more}


def response(*items, **ending):
    usage = {
        "input_tokens": 50,
        "input_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 0},
        "output_tokens": 9,
        "output_tokens_details": {"reasoning_tokens": 4},
        "total_tokens": 59,
    }
    head = {"id": "r", "object": "response", "created_at": 0, "model": "mock", "usage": usage}
    asked = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return head | asked | {"status": "completed", "output": list(items), **ending}


def stream(*items, **ending):
    events = []
    for index, item in enumerate(items):
        place = {"output_index": index, "item_id": item.get("id", "fc_1")}
        for part in item.get("summary", ()):
            delta = {"summary_index": 0, "delta": part["text"]}
            events.append(("reasoning_summary_text.delta", place | delta))
        for part in item.get("content", ()):
            delta = {"content_index": 0, "delta": part.get("text") or part["refusal"]}
            events.append((f"{part['type']}.delta", place | delta | {"logprobs": []}))
        events.append(("output_item.done", {"output_index": index, "item": item}))
    last = response(*items, **ending)
    events.append((last["status"], {"response": last}))
    lines = []
    for number, (name, fields) in enumerate(events):
        event = {"type": f"response.{name}", "sequence_number": number, **fields}
        EVENT.validate_python(event)
        lines.append(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n")
    return Reply(raw="".join(lines))


def known_to_the_sdk(request):
    """Validation drops the keys that it doesn't know, and reads lists only on demand."""

    def read(value):
        if isinstance(value, dict):
            return {key: read(item) for key, item in value.items()}
        is_list = hasattr(value, "__iter__") and not isinstance(value, str)
        return list(map(read, value)) if is_list else value

    assert read(PARAMS.validate_python(request.json)) == request.json
    return request.json


def test_a_tool_turn_replays_its_reasoning(server):
    said = message("One moment.", phase="commentary")
    server.script = [stream(REASONING, said, CALL), stream(message("Done."))]
    picture = Image("image/png", b"png")
    shape = {"type": "object", "additionalProperties": False}
    with Caller(server.url, HOST) as model:
        first = model.ask(thinking="high")
        step = ChatMessage("assistant", first.text, (), first.calls, None, first.provider_data)
        result = ChatMessage("tool", "alpha", (picture,), call_id="c1")
        assert model.ask(HELLO, step, result, schema=shape, max_tokens=99).text == "Done."

    assert (first.thinking, first.calls[0].arguments) == ("Look first.", {"path": "a"})
    assert (first.usage.cached_tokens, first.usage.reasoning_tokens) == (40, 4)
    assert [one.text for one in model.seen(ThinkingDelta)] == ["Look first."]
    assert [one.text for one in model.seen(TextDelta)] == ["One moment.", "Done."]
    opening, sent = map(known_to_the_sdk, server.requests)
    assert opening["reasoning"] == {"effort": "high", "summary": "auto"}
    assert (sent["store"], sent["instructions"], sent["max_output_tokens"]) == (
        False,
        "Be brief.",
        99,
    )
    assert sent["text"]["format"]["schema"] == shape and sent["tools"][0]["strict"] is False
    assert sent["input"][1:5] == [
        REASONING,
        {"type": "message", "phase": "commentary", "role": "assistant", "content": "One moment."},
        CALL | {"arguments": '{"path":"a"}'},
        {"type": "function_call_output", "call_id": "c1", "output": "alpha"},
    ]
    assert sent["input"][5]["content"][0]["image_url"] == "data:image/png;base64,cG5n"


def test_a_reply_that_was_not_streamed(server):
    server.script = [Reply(raw=json.dumps(response(REASONING, message("Hi."), CALL)))]
    with Caller(server.url, HOST) as model:
        reply = model.ask()
    assert (reply.text, reply.thinking, len(reply.calls)) == ("Hi.", "Look first.", 1)


def test_a_cut_call_is_not_made(server):
    ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    server.script = [stream(CALL | {"arguments": '{"pa'}, **ending)]
    with Caller(server.url, HOST) as model:
        reply = model.ask()
    assert (reply.finish, reply.calls) == ("length", ())


@pytest.mark.parametrize(
    ("reply", "kind", "said"),
    [
        (stream(message("Not that.", "refusal"), CALL), "refused", "Not that."),
        (
            stream(CALL, status="incomplete", incomplete_details={"reason": "content_filter"}),
            "refused",
            "content_filter",
        ),
        (
            stream(status="failed", error={"code": "server_error", "message": "Oops"}),
            "server",
            "Oops",
        ),
    ],
)
def test_bad_endings(server, reply, kind, said):
    server.script = [reply]
    with Caller(server.url, HOST) as model, pytest.raises(ModelError, match=said) as failure:
        model.ask()
    assert failure.value.kind == kind


def test_a_forced_call_is_read_from_its_json(server):
    server.script = [stream(message('{"name": "read", "arguments": {"path": "a"}}'))]
    with Caller(server.url, HOST) as model:
        assert model.ask(must_call=[READ]).calls[0].name == "read"
    assert "anyOf" in server.requests[0].json["text"]["format"]["schema"]


def test_a_model_that_does_not_reason_is_asked_without(server):
    server.script = [
        Reply("Unsupported parameter: 'reasoning.summary'", status=400),
        Reply("Encrypted content is not supported with this model.", status=400),
        "ok",
    ]
    with Caller(server.url, HOST) as model:
        assert model.ask().text == "ok"
    assert not server.requests[-1].json.keys() & {"reasoning", "include"}


def test_a_host_that_asks_for_it_is_switched_once(chi, workspace):
    (workspace / "a").write_text("alpha")
    replies = iter(["hello", call("read", path="a"), "It says alpha."])
    chi.server.script = lambda request: (
        Reply(USE_RESPONSES, status=400)
        if "chat" in request.path and "tools" in request.json
        else next(replies)
    )
    tested = chi.here("bootstrap", chi.server.url)
    assert tested.code == 0 and "needs the Responses API" in tested.out

    assert chi.say(chi.new(), "Read a.") == "It says alpha."
    paths = [request.path for request in chi.server.requests]
    assert paths == ["/v1/chat/completions", *["/v1/responses"] * 3]
    assert "alpha" in chi.server.requests[-1].json["input"][-1]["output"]


def test_the_switch_keeps_the_thinking_level(server):
    server.script = [Reply(USE_RESPONSES, status=400), "ok"]
    with Caller(server.url) as model:
        model.ask(thinking="high")
    assert server.requests[1].json["reasoning"] == {"effort": "high"}
    assert len(model.seen(Notice)) == 1
