"""Seeded fuzzing: no crash, no hang, and no cut stream that counts as an answer."""

import json
import random
from itertools import pairwise

import pytest

from chi.models.wire.chat_reply import ChatDecoder
from chi.models.wire.markup import parse_markup
from chi.models.wire.messages_reply import MessagesDecoder
from tests.support.model_calls import READ
from tests.support.streams import QUIRKS, captured, chat, decode, sse

BODIES = [
    *((ChatDecoder, case["body"].encode()) for case in QUIRKS.values()),
    *((ChatDecoder, captured(name)) for name in ("chat-stream-tool-call.sse", "chat.json")),
    (MessagesDecoder, captured("messages-stream.sse")),
    (MessagesDecoder, captured("messages-stream-tool-call.sse")),
]
MARKUP = [
    *("<think>", "</think>", "<|channel>thought", "<channel|>", "<tool_call>", "</tool_call>"),
    *("<function=read>", "</function>", "<parameter=line>", "</parameter>", "<function="),
    *("<|tool_call>", "call:read{", '<|"|>', "}<tool_call|>", '{"name": "read"', ', "arguments": '),
    *(
        "{",
        "}",
        "[",
        '"',
        "\\",
        "`",
        "```",
        "~~~",
        "\n",
        "\n\n",
        " ",
        "<",
        "x",
        "7",
        "😀",
        "\ud83d",
    ),
    '<tool_call>{"name": "read", "arguments": {}}</tool_call>',
]
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    2.5,
    1e308,
    "",
    "x",
    "\ud800",
    "error",
    [],
    [None],
    [[]],
    {},
    {"": 1},
]


def cuts(rng, size):
    return [rng.randint(0, size) for _ in range(rng.randrange(12))]


def assert_sound(decoded):
    if decoded.reply:
        reply = decoded.reply
        assert decoded.shown.strip() == reply.text
        calls = [call.to_json() for call in reply.calls]
        stored = [reply.text, reply.thinking, calls, reply.provider_data, vars(reply.usage)]
        json.dumps(stored, ensure_ascii=False, allow_nan=False).encode()


def test_damaged_bytes():
    rng = random.Random(1)
    for _ in range(2500):
        decoder, body = rng.choice(BODIES)
        data = bytearray(body)
        for _ in range(rng.randint(1, 4)):
            at, other = rng.randrange(len(data) + 1), rng.randrange(len(body))
            junk = rng.choice([b"", rng.randbytes(2), b"\n", b"\r", body[other : other + 60]])
            data[at : at + rng.choice([0, 1, 30])] = junk
        whole = decode(bytes(data), (), decoder)
        split = decode(bytes(data), cuts(rng, len(data)), decoder)

        assert_sound(split)
        assert whole.reply == split.reply


def mutated(value, rng):
    if rng.random() < 0.06:
        return rng.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: mutated(item, rng) for key, item in value.items() if rng.random() > 0.02}
    return [mutated(item, rng) for item in value] if isinstance(value, list) else value


def test_values_of_the_wrong_type():
    rng = random.Random(2)
    for _ in range(1500):
        decoder, body = rng.choice(BODIES)
        events = [json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data: {")]
        if events:
            data = sse(*(json.dumps(mutated(event, rng)) for event in events), "[DONE]")
        else:
            data = json.dumps(mutated(json.loads(body), rng))

        assert_sound(decode(data, (), decoder))


def test_a_stream_cut_before_its_finish_is_never_an_answer():
    rng, checked = random.Random(3), 0
    for decoder, body in BODIES:
        compact = body.replace(b'_reason":null', b"_" * 13)
        finish_at = max(compact.find(b'finish_reason"'), compact.find(b'stop_reason"'))
        end = finish_at if b"data:" in body and finish_at > 0 else len(body)
        for size in (*rng.sample(range(end), min(end, 120)), end - 1):
            checked += 1
            assert decode(body[:size], cuts(rng, size), decoder).fault, body[:size]

    assert checked > 2500


def test_markup_soup_reads_the_same_however_it_is_split():
    rng = random.Random(4)
    for _ in range(1500):
        text = "".join(rng.choices(MARKUP, k=rng.randrange(14)))
        edges = [0, *sorted(cuts(rng, len(text))), len(text)]
        body = chat(*(text[start:end] for start, end in pairwise(edges)))
        split = decode(body, [at for at, character in enumerate(body) if character == "\n"])

        assert_sound(split)
        assert split.reply == decode(chat(text)).reply


@pytest.mark.parametrize(
    "unit",
    [
        *("<", "`", " ", "<think>", "`</think>` ", '<tool_call>{"name": "read", "a": "'),
        *("<function=read><parameter=a>", "</parameter>   ", '<|tool_call>call:read{<|"|>'),
        '<tool_call>{"a":' + "[" * 50,
    ],
)
def test_repeated_openers_do_not_take_quadratic_time(unit):
    """At this size a quadratic parser would run into the suite's timeout."""
    text = "<function=read><parameter=a>" + unit * (300_000 // len(unit))

    assert not parse_markup(text, [READ])[2]
    assert decode(chat(text)).reply.calls == ()
