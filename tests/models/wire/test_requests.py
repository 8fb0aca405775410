"""What is sent on both APIs, and what is learned from a refusal."""

import json

import pytest

from chi.config.hosts import resolve_model
from chi.config.load import Config
from chi.core.errors import ModelError
from chi.core.events import Notice
from chi.core.messages import ToolCall
from chi.models.types import ChatMessage, Image, Request
from chi.models.wire.encoding import EncodingOptions
from chi.models.wire.messages_reply import MessagesDecoder
from chi.models.wire.messages_request import MESSAGES
from tests.support.model_calls import HELLO, READ, Caller
from tests.support.model_server import Reply, call
from tests.support.streams import chat, decode, delta, messages, piece

PNG = Image("image/png", b"png")
MARK = {"cache_control": {"type": "ephemeral"}}
CALL = ToolCall("functions.read:0", "read", {"path": "a"})
CALLING = ChatMessage("assistant", calls=(CALL,))
ANTHROPIC = {"api": "anthropic", "remote": True}
SCHEMA = {"type": "object", "properties": {}, "additionalProperties": False}
HI = Reply(raw=messages([{"type": "text", "text": "hi"}]))


def refuse(text):
    return Reply(text, status=400)


def said(reply):
    """A reply as it is sent back."""
    return ChatMessage(
        "assistant", reply.text, calls=reply.calls, provider_data=reply.provider_data
    )


def options_in(request):
    fixed = ("model", "stream", "stream_options", "messages", "tools", "system")
    return {name: value for name, value in request.json.items() if name not in fixed}


def test_a_chat_request(server):
    result = ChatMessage("tool", "a picture", (PNG,), call_id=CALL.id)
    with Caller(server.url) as model:
        model.ask(ChatMessage("user", "Look \ud800", (PNG,)), CALLING, result)

    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}}
    function = {"name": "read", "arguments": '{"path":"a"}'}
    assert server.requests[0].json == {
        "model": "mock",
        "stream": True,
        "stream_options": {"include_usage": True},
        "tools": [{"type": "function", "function": READ.to_json()}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [image, {"type": "text", "text": "Look \ufffd"}]},
            {
                "role": "assistant",
                "content": "",
                "tool_calls": [{"id": CALL.id, "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": CALL.id, "content": "a picture"},
            {"role": "assistant", "content": "I need to see the image."},
            {
                "role": "user",
                "content": [image, {"type": "text", "text": "The image from the tool:"}],
            },
        ],
    }


def test_a_messages_request(server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "secret-key")
    server.script = [HI]
    result = ChatMessage("tool", "", (PNG,), call_id=CALL.id)
    with Caller(server.url, ANTHROPIC | {"api_key_env": "MY_KEY"}) as model:
        model.ask(HELLO, CALLING, result, HELLO, system="Shared.")

    (request,) = server.requests
    call_id = request.messages[1]["content"][0]["id"]
    source = {"type": "base64", "media_type": "image/png", "data": "cG5n"}
    content, hello = [{"type": "image", "source": source}], {"type": "text", "text": "Hello"}
    assert call_id.replace("_", "").isalnum()
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", "secret-key")
    assert request.headers["anthropic-version"] == "2023-06-01"
    assert request.json == {
        "model": "mock",
        "stream": True,
        "max_tokens": 32000,
        "system": [{"type": "text", "text": "Shared.", **MARK}],
        "tools": [{"name": "read", "description": "Read a file.", "input_schema": READ.parameters}],
        "messages": [
            {"role": "user", "content": [hello]},
            {
                "role": "assistant",
                "content": [
                    {"type": "tool_use", "id": call_id, "name": "read", "input": {"path": "a"}}
                ],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": call_id, "content": content},
                    hello | MARK,
                ],
            },
        ],
    }


def test_signed_thinking_goes_back_unaltered_and_to_that_model_only():
    body = messages(
        [{"type": "thinking", "thinking": ""}, {"thinking": " hm "}, {"signature": "s1"}],
        [{"type": "text", "text": ""}, {"text": "Reading."}],
        [{"type": "redacted_thinking", "data": "xyz"}],
        [{"type": "tool_use", "id": "t", "name": "read", "input": {}}, {"partial_json": "{}"}],
    )
    reply = decode(body, decoder=MessagesDecoder).reply
    data = json.loads(json.dumps({"model": "anthropic:a", **reply.provider_data}))
    history = [HELLO, ChatMessage("assistant", reply.text, (), reply.calls, None, data), HELLO]

    def blocks_for(name):
        sent = MESSAGES.encode(Request("", history), EncodingOptions(resolve_model(Config(), name)))
        return json.loads(sent)["messages"][1]["content"]

    text = {"type": "text", "text": "Reading."}
    use = {"type": "tool_use", "id": "t", "name": "read", "input": {}}
    thinking = {"type": "thinking", "thinking": " hm ", "signature": "s1"}
    redacted = {"type": "redacted_thinking", "data": "xyz"}
    assert blocks_for("anthropic:a") == [thinking, text, redacted, use]
    assert blocks_for("anthropic:b") == [text, use]


def test_chat_reasoning_goes_back_to_that_model_only(server):
    block = {"type": "reasoning.text", "index": 0}
    signed = piece(0, "x", "read", "{}")
    signed["choices"][0]["delta"]["tool_calls"][0]["extra_content"] = {"signature": "g"}
    details = chat(
        delta(reasoning="a", reasoning_details=[block | {"text": "a"}]),
        delta(reasoning="b", reasoning_details=[block | {"text": "b", "signature": "s"}]),
        signed,
    )
    server.script = [Reply("one", thinking=" hm "), Reply(raw=details), "ok"]
    with Caller(server.url) as model, Caller(server.url, model="h:other") as other:
        history = [said(model.ask()), said(model.ask())]
        model.ask(*history)
        other.ask(*history)

    first, second = server.requests[2].messages[1:]
    assert first["reasoning_content"] == " hm "
    assert second["reasoning_details"] == [block | {"text": "ab", "signature": "s"}]
    assert second["tool_calls"][0]["extra_content"] == {"signature": "g"}
    assert b"reasoning" not in server.requests[3].body and b"extra" not in server.requests[3].body


def test_an_id_used_in_an_earlier_turn_is_replaced(server):
    server.script = [Reply(raw=chat(piece(0, CALL.id, "read", "{}"), piece(1, "new", "read", "")))]
    with Caller(server.url) as model:
        reply = model.ask(HELLO, CALLING, ChatMessage("tool", "text", call_id=CALL.id))

    assert reply.calls[0].id not in ("", CALL.id) and reply.calls[1].id == "new"


def test_claude_behind_a_gateway_gets_cache_breakpoints(server):
    config = {"model": "h:anthropic/Claude-x", "cache": {"ttl": "1h", "key": "session"}}
    with Caller(server.url, {"remote": True}, **config) as model:
        model.ask(HELLO, session_id="s1")
        model.ask(HELLO, ChatMessage("assistant", "hi"), ChatMessage("user", "more"))

    mark = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    assert server.requests[0].json["prompt_cache_key"] == "s1"
    assert [message["content"] for message in server.requests[1].messages] == [
        [{"type": "text", "text": "Be brief.", **mark}],
        "Hello",
        "hi",
        [{"type": "text", "text": "more", **mark}],
    ]


@pytest.mark.parametrize(
    ("host", "level", "fields"),
    [
        ({}, "default", {}),
        ({}, "low", {"reasoning_effort": "low"}),
        (
            {},
            "off",
            {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}},
        ),
        ({"thinking": "high"}, None, {"reasoning_effort": "high"}),
        ({"sampling": {"reasoning_effort": None}}, "low", {}),
        (ANTHROPIC, "off", {"thinking": {"type": "disabled"}}),
        (
            ANTHROPIC,
            "high",
            {
                "thinking": {"type": "adaptive", "display": "summarized"},
                "output_config": {"effort": "high"},
            },
        ),
        ({"api": "anthropic"}, "low", {"thinking": {"type": "enabled", "budget_tokens": 2048}}),
    ],
)
def test_thinking_levels(server, host, level, fields):
    server.script = [HI if "api" in host else "hi"]
    with Caller(server.url, host) as model:
        model.ask(thinking=level)

    assert options_in(server.requests[0]) == fields | (
        {"max_tokens": 32000} if "api" in host else {}
    )


def test_sampling_merges_request_then_host_then_model(server):
    host = {"sampling": {"temperature": 0.2, "top_k": 5, "min_p": 0.1, "stream": False}}
    models = {"MOCK": {"sampling": {"top_k": None, "min_p": 0.3}}}
    with Caller(server.url, host, models=models, default={"max_tokens": 77}) as model:
        model.ask(sampling={"temperature": 0.6, "seed": 1})

    sent = {"max_tokens": 77, "temperature": 0.2, "min_p": 0.3, "seed": 1}
    assert (options_in(server.requests[0]), server.requests[0].json["stream"]) == (sent, True)


@pytest.mark.parametrize(
    ("refusal", "level", "gone"),
    [
        ("Unrecognized request argument: stream_options", None, b"stream_options"),
        ("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'", None, b'"max_tokens'),
        ("max_tokens is too large: 500", None, b"max_"),
        ("Unsupported value: 'temperature'", None, b"temperature"),
        ('"mock" does not support thinking', "low", b"reasoning_effort"),
        ("property 'reasoning_content' is unsupported", None, b"reasoning_content"),
    ],
)
def test_a_refused_option_is_dropped_and_remembered(server, refusal, level, gone):
    server.script = lambda request: refuse(refusal) if gone in request.body else "ok"
    data = {"model": "h:mock", "fields": {"reasoning_content": "hm"}}
    history = HELLO, ChatMessage("assistant", "hi", provider_data=data), HELLO
    for _ in range(2):
        with Caller(server.url, {"sampling": {"temperature": 0}, "max_tokens": 500}) as model:
            assert model.ask(*history, thinking=level).text == "ok"

    assert [gone in request.body for request in server.requests] == [True, False, False]


def test_a_schema_goes_in_each_apis_own_form(server):
    server.script = ["{}", HI]
    with Caller(server.url) as model:
        model.ask(schema=SCHEMA)
    with Caller(server.url, ANTHROPIC) as model:
        model.ask(schema=SCHEMA, thinking="low")

    assert server.requests[0].json["response_format"] == {
        "type": "json_schema",
        "json_schema": {"name": "reply", "strict": True, "schema": SCHEMA},
    }
    assert server.requests[1].json["output_config"] == {
        "effort": "low",
        "format": {"type": "json_schema", "schema": SCHEMA},
    }


@pytest.mark.parametrize(
    ("host", "refusal", "others_are_sent"),
    [
        ({}, "This response_format type is unavailable now", False),
        ({}, "Invalid schema for response_format 'reply': 'required' is missing", True),
        ({}, "JSON schema conversion failed: Unrecognized schema", True),
        (ANTHROPIC, "output_config: Extra inputs are not permitted", False),
        (ANTHROPIC, "output_config.format.schema: 'minimum' is not supported", True),
    ],
)
def test_a_refused_schema_is_dropped_and_remembered(server, host, refusal, others_are_sent):
    fine = HI if host else "hi"
    server.script = [refuse(refusal), fine, fine, fine]
    with Caller(server.url, host) as model:
        for schema in (SCHEMA, SCHEMA, {"type": "object"}):
            assert model.ask(schema=schema, tools=()).text == "hi"

    sent = [b"json_schema" in request.body for request in server.requests]
    assert sent == [True, False, False, others_are_sent]


def test_a_server_that_refuses_tools_gets_them_in_the_prompt(server):
    server.script = [refuse("library/mock does not support tools"), "ok"]
    with Caller(server.url) as model:
        assert (model.ask().text, model.info().tools) == ("ok", False)

    assert "response_format" in server.requests[1].json
    assert "- answer(text)" in server.requests[1].messages[0]["content"]
    assert "tools" not in server.requests[1].json


def test_a_guess_that_did_not_help_is_not_remembered(server):
    server.script = [refuse("temperature is odd"), refuse("temperature is odd"), "ok"]
    with Caller(server.url, {"sampling": {"temperature": 0}}) as model:
        with pytest.raises(ModelError, match="temperature is odd"):
            model.ask()
        model.ask()

    assert ["temperature" in request.json for request in server.requests] == [True, False, True]


def test_another_models_calls_get_reasoning_where_it_is_demanded(server):
    server.script = [refuse("reasoning_content is missing in assistant tool call message"), "ok"]
    with Caller(server.url) as model:
        model.ask(HELLO, CALLING, ChatMessage("tool", "text", call_id=CALL.id))

    assert "reasoning_content" in server.requests[1].messages[2]


def test_an_older_claude_gets_a_budget_and_a_lower_cap(server):
    refusals = ["adaptive thinking is not supported", "max_tokens: 32000 > 8192, the maximum"]
    server.script = [*map(refuse, refusals), HI]
    with Caller(server.url, ANTHROPIC) as model:
        model.ask(thinking="high")

    thinking = {"type": "enabled", "budget_tokens": 6144, "display": "summarized"}
    assert options_in(server.requests[2]) == {"max_tokens": 8192, "thinking": thinking}


def test_an_overflow_that_the_cap_caused_lowers_the_cap(server):
    overflow = "maximum context length is 8192 tokens; you requested 9000 (%d in the messages)"
    server.script = [refuse(overflow % 1000), "ok", refuse(overflow % 8100)]
    with Caller(server.url, {"max_tokens": 8000}) as model:
        model.ask()
        with pytest.raises(ModelError) as raised:
            model.ask()
        assert model.info().window_tokens == 8192

    assert [request.json["max_tokens"] for request in server.requests] == [8000, 7192, 8000]
    assert raised.value.overflow


@pytest.mark.parametrize("tokens_read", [100, 2048])
def test_thinking_despite_off_and_a_cut_prompt_each_warn_once(server, tokens_read):
    server.script = [Reply("hi", thinking="hm", usage=(tokens_read, 1))]
    with Caller(server.url) as model:
        for _ in range(2):
            model.ask(ChatMessage("user", "word " * 8000), thinking="off")

    thinks, cuts = (notice.text for notice in model.seen(Notice))
    assert "thinking is off" in thinks and "OLLAMA_CONTEXT_LENGTH" in cuts


def test_a_server_that_refuses_images_is_known_to_be_blind(server):
    server.script = [Reply("image input is not supported", status=500), call("read")]
    with Caller(server.url) as model:
        with pytest.raises(ModelError) as raised:
            model.ask(ChatMessage("user", "Look", (PNG,)))

        assert (raised.value.kind, model.info().vision) == ("vision_unsupported", False)
