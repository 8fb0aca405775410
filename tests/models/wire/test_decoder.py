"""Stream framing, tool-call pieces, usage and limits."""

import json

import pytest

from chi.models.faults import Fault
from chi.models.types import Usage
from chi.models.wire import decoder
from chi.models.wire.call_pieces import MAX_CALLS
from chi.models.wire.chat_reply import ChatDecoder
from chi.models.wire.messages_reply import MessagesDecoder
from tests.support.streams import bytewise, chat, decode, delta, messages, piece, sse

HI = json.dumps(delta(content="hi"))
STOP = json.dumps(delta("stop"))
A, B = '{"path": "a"}', '{"path": "b"}'
READ_A, READ_B = ("read", {"path": "a"}), ("read", {"path": "b"})


@pytest.mark.parametrize(
    "body",
    [
        f"data:{HI}\r\rdata:[DONE]\r\r",
        f"\ufeffdata: {HI}\n\ndata: [DONE]",
        'data: {"choices":\r\ndata: [{"delta":{"content":"hi"}}]}\r\n\r\ndata: [DONE]\r\n\r\n',
        f"data: {HI}\ndata: {STOP}\ndata: [DONE]\n",
        f"\n\nid: 1\ndata:\n\ndata: ping\n\ndata: null\n\nevent: message\n{sse(HI, STOP)}",
        sse(delta("something_new", content="hi")),
        sse(HI, "[DONE]", delta(content=" again")),
        sse(HI, {"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}),
        chat(delta(content=[{"type": "text", "text": "hi"}])),
        "\n \n" + json.dumps({"choices": [{"message": {"content": "hi"}}]}, indent=1),
    ],
)
def test_framing(body):
    assert decode(body).reply.text == bytewise(body).reply.text == "hi"


def test_text_survives_whatever_it_holds():
    text = "data: x\u0085y\u2028[DONE] é"
    body = sse(json.dumps(delta("stop", content=text), ensure_ascii=False))

    assert bytewise(body).reply.text == text


def test_split_surrogates_join_and_lone_ones_are_replaced():
    decoded = bytewise(chat("a\ud83d", "\ude00b\ud800", piece(0, "k", "read", '{"p":"\\udc00"}')))

    assert decoded.reply.text == decoded.shown == "a😀b\ufffd"
    assert decoded.calls == [("read", {"p": "\ufffd"})]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("", "connection"),
        (sse(HI), "connection"),
        (sse(HI) + "data: [DON", "connection"),
        (sse(delta("", content="hi")), "connection"),
        ('{"choices": [{"message": {"content": "hi', "protocol"),
        (sse(HI, '{"choices": oops', STOP), "protocol"),
        ("<html><title>Sign in</title></html>", "server"),
        (sse(HI) + 'event: error\ndata: {"code": 429, "message": "slow"}\n\n', "rate_limited"),
        (sse(HI) + 'error: {"code": 400, "message": "no"}\n\n' + sse("[DONE]"), "bad_request"),
        (sse(HI, {"object": "error", "message": "no", "code": 401}), "auth"),
        (sse(HI, STOP, {"error": "late"}), "server"),
        (chat("hi", finish="error"), "server"),
        (sse({"type": "error", "error": {"type": "rate_limit_error"}}), "rate_limited"),
    ],
)
def test_no_answer(body, kind):
    assert decode(body).fault.kind == bytewise(body).fault.kind == kind


@pytest.mark.parametrize(
    ("pieces", "calls"),
    [
        pytest.param(
            [(3, "x", "read"), (1, "y", "read"), (3, None, None, A), (1, None, None, B)],
            [READ_A, READ_B],
            id="interleaved indexes",
        ),
        pytest.param(
            [(0, "x", "read"), (0, "y", "read"), (0, "x", None, A), (0, "y", None, B)],
            [READ_A, READ_B],
            id="interleaved ids at index 0",
        ),
        pytest.param(
            [(None, None, "read", A), (None, None, "read"), (None, None, None, B)],
            [READ_A, READ_B],
            id="a name after complete arguments",
        ),
        pytest.param(
            [(0, None, "list"), (0, None, "read", A)],
            [("list", {}), READ_A],
            id="another name after no arguments",
        ),
        pytest.param(
            [(0, "x", "read", '{"path": "}\\"'), (0, "x", "read", '{"}'), (0, "x", "read", "")],
            [("read", {"path": '}"{'})],
            id="id and name on every piece",
        ),
        pytest.param(
            [(0, "x", "read", A[:4]), (0, "y", None, A[4:])], [READ_A], id="a fresh id on a piece"
        ),
        pytest.param(
            [(0, "x", "read", A[:4]), (0, None, None, A[4:]), (0, "x", "read", A)],
            [READ_A],
            id="resent whole",
        ),
        pytest.param([(0, "x", "read", A), (1, "x", "read", A)], [READ_A], id="resent elsewhere"),
        pytest.param([(0, "x", "read", A), (0, None, None, A)], [READ_A], id="arguments resent"),
        pytest.param([(0, "x", "read", A), (0, "x", "read", B)], [READ_A, READ_B], id="one id"),
        pytest.param([(0, "x", "read", "{}"), (0, "", "", A)], [READ_A], id="placeholder"),
        pytest.param([(0, "x", "read", json.dumps(A))], [READ_A], id="encoded twice"),
        pytest.param([(0, "x", "read", "null")], [("read", {})], id="null"),
        pytest.param([(0, "x", "nope", "{oops")], [("nope", "{oops")], id="broken"),
        pytest.param([(0, "x", "read", "[1]")], [("read", "[1]")], id="not an object"),
        pytest.param([(0, "x", "read", '{"n": NaN}')], [("read", {"n": None})], id="NaN"),
        pytest.param([(0, "", "", "")], [], id="blank"),
    ],
)
def test_call_pieces(pieces, calls):
    assert decode(chat(*(piece(*each) for each in pieces))).calls == calls


def test_length_keeps_whole_calls_and_drops_the_cut_one():
    pieces = piece(0, "x", "read", A), piece(1, "y", "read", B[:-1]), piece(2, "z", "read")
    decoded = decode(chat(*pieces, finish="length"))

    assert (decoded.calls, decoded.reply.finish) == ([READ_A], "length")


def test_a_structured_call_leaves_markup_as_text():
    leak = '<tool_call>{"name": "read", "arguments": {"path": "b"}}</tool_call>'
    decoded = decode(chat(leak, piece(0, "x", "read", A)))

    assert (decoded.calls, decoded.shown) == ([READ_A], leak)


def test_usage_and_cost_are_as_reported():
    usage = {
        "prompt_tokens": 90,
        "completion_tokens": 9,
        "cost": 0.25,
        "prompt_tokens_details": {"cached_tokens": 80, "cache_write_tokens": 5},
        "completion_tokens_details": {"reasoning_tokens": 4},
    }

    assert decode(chat("hi", {"usage": usage})).reply.usage == Usage(90, 9, 80, 5, 4, 0.25)
    assert decode(chat("hi", {"usage": {"prompt_tokens": "9", "cost": -1}})).reply.usage == Usage()


def test_messages_usage_counts_cached_tokens_in():
    usage = {"input_tokens": 3, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 7}
    body = messages([{"type": "text", "text": "hi"}], usage=usage, stop="max_tokens")
    reply = decode(body, decoder=MessagesDecoder).reply

    assert (reply.finish, reply.usage) == ("length", Usage(90, 7, 80, 7, served_model="m"))


def test_messages_may_come_as_one_json_object():
    blocks = [
        {"type": "text", "text": "hi"},
        {"type": "tool_use", "id": "x", "name": "read", "input": {"path": "a"}},
    ]
    decoded = decode(json.dumps({"type": "message", "content": blocks}), decoder=MessagesDecoder)

    assert (decoded.reply.text, decoded.calls) == ("hi", [READ_A])


@pytest.mark.parametrize(
    ("start", "again", "limit"),
    [
        ("", sse(delta(content="x" * 50_000)), "16,000,000 characters"),
        ("", sse(delta(reasoning="x" * 50_000)), "16,000,000 characters"),
        (sse(piece(0, "x", "read")), sse(piece(0, arguments="x" * 50_000)), "16,000,000"),
        ("", sse(piece(None, None, "read", "{}")), f"{MAX_CALLS} tool calls"),
        ("data: ", "x" * 50_000, "64 MiB"),
        ("{", " " * 50_000, "64 MiB"),
        ("", f": {'x' * 50_000}\n\n", "64 MiB"),
    ],
    ids=["text", "reasoning", "arguments", "calls", "line", "json", "comments"],
)
def test_an_endless_reply_hits_a_stated_limit(start, again, limit):
    reader, chunk = ChatDecoder((), lambda _: None), again.encode()
    reader.feed(start.encode())
    with pytest.raises(Fault, match=limit) as failure:
        for _ in range(decoder.MAX_USELESS_BYTES // 40_000):
            reader.feed(chunk)

    assert not failure.value.transient


@pytest.mark.parametrize("before", [": keep-alive\n\n", sse(delta(content="half"))])
@pytest.mark.parametrize(
    "error",
    [
        sse({"message": "no", "type": "BadRequestError", "code": 400}),
        '{"error": {"message": "no", "code": 400}}\n\n',
    ],
)
def test_a_flat_or_unframed_error_in_a_stream_is_no_answer(before, error):
    assert str(bytewise(before + error + sse("[DONE]")).fault) == "said: no (HTTP 400)"


def test_a_whole_reply_may_follow_keep_alive_comments():
    whole = '{"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}'

    assert bytewise(f": keep-alive\n\n{whole}").reply.text == "hi"


def test_null_spelled_out_adds_nothing_unless_it_is_a_value():
    pieces = (piece(0, arguments=text) for text in ('{"raw":', "null", "}"))

    assert decode(chat(piece(0, "a", "read", "null"), *pieces)).calls == [("read", {"raw": None})]
