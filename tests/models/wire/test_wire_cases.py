"""The recorded cases: through a real socket, and split at random."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chi.core.errors import ModelError
from chi.models.faults import from_response
from chi.models.wire.chat_reply import ChatDecoder
from chi.models.wire.messages_reply import MessagesDecoder
from tests.support.model_calls import Caller
from tests.support.model_server import Reply
from tests.support.streams import QUIRKS, bytewise, captured, decode

FAULT_NAMES = {
    **dict.fromkeys(("connection", "server", "protocol"), "transient"),
    **dict.fromkeys(("rate_limited", "credits_held"), "rate_limit"),
    "credits": "quota",
}
STREAMED = [name for name, case in QUIRKS.items() if case["status"] == 200]
PARIS = [("get_weather", {"city": "Paris"})]
CAPTURES = {
    "chat-stream.sse": ("The capital of France is Paris.", [], "stop"),
    "chat.json": ("The capital of France is Paris.", [], "stop"),
    "chat-stream-length.sse": ("Once upon a time,", [], "length"),
    "chat-stream-tool-call.sse": ("", PARIS, "stop"),
    "chat-stream-tool-call-cut.sse": ("", [], "length"),
    "chat-stream-after-tool.sse": (None, [], "stop"),
    "messages-stream.sse": ("The capital of France is Paris.", [], "stop"),
    "messages-stream-tool-call.sse": ("", PARIS, "stop"),
}


def outcome(reply, error):
    """In the shape of a case's `expect`."""
    if error:
        name = "context_overflow" if error.overflow else FAULT_NAMES.get(error.kind, error.kind)
        return {"text": None, "tool_calls": None, "error": name}
    calls = [{"name": call.name, "arguments": call.arguments} for call in reply.calls]
    return {"text": reply.text or None, "tool_calls": calls or None, "error": None}


@pytest.mark.parametrize("name", QUIRKS)
def test_quirk_over_http(name, server):
    case, reply, error = QUIRKS[name], None, None
    server.script = [Reply(raw=case["body"], status=case["status"], headers=case["headers"])]
    with Caller(server.url, retry={"max": 0}) as model:
        try:
            reply = model.ask()
        except ModelError as failure:
            error = failure

    assert outcome(reply, error) == case["expect"]
    assert len(server.requests) == 1
    if reply:
        assert len({call.id for call in reply.calls} - {""}) == len(reply.calls)


@pytest.mark.parametrize("name", STREAMED)
@settings(max_examples=25)
@given(data=st.data())
def test_quirk_split_at_random(name, data):
    body = QUIRKS[name]["body"].encode()
    decoded = decode(body, data.draw(st.sets(st.integers(0, len(body)), max_size=30)))

    assert outcome(decoded.reply, decoded.fault) == QUIRKS[name]["expect"]
    assert decoded.fault or decoded.shown.strip() == decoded.reply.text


@pytest.mark.parametrize("name", STREAMED)
def test_quirk_one_byte_at_a_time(name):
    decoded = bytewise(QUIRKS[name]["body"])

    assert outcome(decoded.reply, decoded.fault) == QUIRKS[name]["expect"]


@pytest.mark.parametrize("name", CAPTURES)
@settings(max_examples=15)
@given(data=st.data())
def test_capture_split_at_random(name, data):
    body, (text, calls, finish) = captured(name), CAPTURES[name]
    cuts = data.draw(st.sets(st.integers(0, len(body)), max_size=30))
    decoded = decode(body, cuts, MessagesDecoder if "messages" in name else ChatDecoder)

    assert (decoded.calls, decoded.reply.finish) == (calls, finish)
    assert decoded.reply.text == text if text is not None else decoded.reply.text
    assert decoded.reply.usage.prompt_tokens > 10
    assert decoded.reply.usage.served_model == "smollm2"


@pytest.mark.parametrize(
    ("name", "status", "kind", "transient"),
    [
        ("error-400-context.json", 400, "bad_request", False),
        ("error-401-api-key.json", 401, "auth", False),
        ("error-500-tool-arguments.json", 500, "bad_request", False),
        ("error-503-loading.json", 503, "server", True),
    ],
)
def test_captured_error(name, status, kind, transient):
    fault = from_response(status, captured(name).decode())

    assert (fault.kind, fault.transient) == (kind, transient)
    if "context" in name:
        assert (fault.overflow, fault.window_tokens, fault.prompt_tokens) == (True, 2048, 2110)
