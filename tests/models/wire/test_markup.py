"""Reasoning and calls written into a reply's text."""

import pytest

from chi.core.events import TextDelta
from chi.models.wire.markup import parse_markup
from tests.support.model_calls import READ
from tests.support.streams import bytewise, chat, decode, delta, sse

HERMES = '<tool_call>{"name": "read", "arguments": {"path": "a"}}</tool_call>'
QWEN = "<function=read>\n<parameter=path>\na\n</parameter>\n</function>"
GEMMA = '<|tool_call>call:read{path:<|"|>a<|"|>}<tool_call|>'
A = {"path": "a"}


def both_ways(text):
    """Parsed whole, and streamed a character at a time: the two must agree."""
    answer, thinking, calls = parse_markup(text, [READ])
    streamed = bytewise(chat(*text))
    assert (streamed.shown.strip(), streamed.reply.thinking) == (answer, thinking)
    assert streamed.reply.calls == calls
    return answer, thinking, [call.arguments for call in calls]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n<think>hm</think>\n\nyes", ("yes", "hm", [])),
        ("<|channel>thought\nhm<channel|>yes", ("yes", "hm", [])),
        ("hm</think>yes", ("yes", "hm", [])),
        ("<think>never ends", ("", "never ends", [])),
        ("<think>the `</think>` tag</think>yes", ("yes", "the `</think>` tag", [])),
        ("a stray ` mark\n</think>\nyes", ("yes", "a stray ` mark", [])),
        ("<think>```\nopen fence</think>yes", ("yes", "```\nopen fence", [])),
        (f"<think>maybe {HERMES}</think>no", ("no", f"maybe {HERMES}", [])),
        (f"maybe {HERMES}</think>{GEMMA}", ("", f"maybe {HERMES}", [A])),
        (f"Reading.\n{HERMES}\n{GEMMA}", ("Reading.", "", [A, A])),
        (QWEN, ("", "", [A])),
        (f"<tool_call>\n{QWEN}", ("", "", [A])),
        (f"{QWEN}\n</tool_call> done", ("done", "", [A])),
        (f"<tool_call>{QWEN}\n{QWEN}</tool_call>", ("", "", [A, A])),
        (f"```\nx\n```\n{HERMES}", ("```\nx\n```", "", [A])),
        (f"one ` mark\n\n{HERMES}", ("one ` mark", "", [A])),
        (HERMES.removesuffix("</tool_call>"), ("", "", [A])),
    ],
)
def test_markup(text, expected):
    assert both_ways(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        f"`{HERMES}`",
        f"``a ` {GEMMA}``",
        f"`<tool_call>\n{QWEN}\n</tool_call>`",
        f"~~~\n{QWEN}\n~~~",
        f"````md\n```\n{HERMES}\n```\n````",
        f'```py\nprint("```")\n\n{HERMES}\n```',
        f"a ` mark\n```\n\n{HERMES}\n```",
        HERMES.replace("read", "erase"),
        '{"name": "read", "arguments": {"path": "a"}}',
        "Write <think>like this</think> to reason.",
        "Close it with `</think>`.",
        "The <tool_call> tag, and 1 < 2 <",
        QWEN[:-5],
        HERMES[:40],
    ],
)
def test_plain_text(text):
    assert both_ways(text) == (text, "", [])


def test_qwen_values_are_typed_by_the_schema():
    values = {"path": "\n\n 12 \n\n", "line": "\n3\n", "raw": "True", "other": "4"}
    text = "".join(f"<parameter={key}>{value}</parameter>" for key, value in values.items())

    _, _, calls = both_ways(f"<function=read>{text}</function>")

    assert calls == [{"path": "\n 12 \n", "line": 3, "raw": True, "other": "4"}]


@pytest.mark.parametrize(
    "call",
    [
        '<tool_call>{"name": "read", "arguments": {"path": "%s"}}</tool_call>',
        "<function=read><parameter=path>%s</parameter></function>",
        '<|tool_call>call:read{path:<|"|>%s<|"|>}<tool_call|>',
    ],
)
def test_arguments_may_hold_tags(call):
    value = "`</think>, k: </tool_call></parameter>x<tool_call|>"

    assert both_ways(call % value + HERMES) == ("", "", [{"path": value}, A])


def test_gemma_values_nest():
    text = '<|tool_call>call:read{a:[1,{b:true}], c:<|"|>x<|"|>}<tool_call|>'

    assert both_ways(text)[2] == [{"a": [1, {"b": True}], "c": "x"}]


def test_a_leaked_call_with_broken_arguments_is_still_a_call():
    (arguments,) = both_ways('<tool_call>{"name": "read", "arguments": {path}}</tool_call>')[2]

    assert isinstance(arguments, str)


def test_with_no_tools_on_offer_nothing_is_a_call():
    assert parse_markup(f"<think>hm</think>{HERMES}", ()) == (HERMES, "hm", ())
    assert parse_markup(HERMES.replace("read", "any"), None)[2][0].name == "any"


def test_text_streams_as_it_comes_but_markup_is_never_shown():
    unfinished = sse(
        *(delta(content=c) for c in f"<think>hm</think>See `<tool_call>` now {HERMES}")
    )
    decoded = bytewise(unfinished)

    assert (decoded.thought, decoded.shown) == ("hm", "See `<tool_call>` now ")
    assert decode(chat(HERMES)).events == []
    assert bytewise(chat("a", "b")).events == [TextDelta("a"), TextDelta("b")]
