"""The leaves here are scripted, so these tests are of what the host shows them and makes of it."""

import json
import re

import pytest

from chi.plugin import Message
from plugins.rlm.guided.amounts import amount
from plugins.rlm.guided.guide import NOTHING
from plugins.rlm.guided.passages import Passage
from plugins.rlm.guided.pronouns import made_whole
from tests.support.model_server import Reply
from tests.support.real_model import embedded_tiny
from tests.support.rlm import block, is_guided, reading, submit, write

FILLER = "".join(f"def step_{n}(value):\n    return value + {n}\n" for n in range(300))
FILES = {
    "code/steps.py": f"{FILLER}LANTERN_LIMIT = 64\n# TODO split\n# TODO name, TODO test\n",
    "code/use.py": "print(LANTERN_LIMIT)\nstep_7(LANTERN_LIMIT)  # TODO\n# a todo list\n",
    "mills.md": """# Mills

The Oster mill was built in 1820. The Oster bridge was built in 1790.
The old gate code of the Oster mill, 1111, no longer works.
The gate code of the Oster mill is
now 2222.
The Oster mill has 12 windows.
The Harlow mill was built in 1850.
The Harlow mill is run by Ines Duarte.
The heron pump lifts 40 litres.
""",
    "people.txt": "Ines Duarte lives in Porto.\nPaulo Reis lives in Braga.\n",
    "orders.csv": "Orders, March\nid;buyer;price;state\n7;Anna;12,50;paid\n8;Ben;90,00;open\n"
    + "9;Cleo;3,00;paid\n",
    "stock.md": "| crop | kilos |\n| --- | --- |\n" + "| filler | 0 |\n" * 60 + "| Leeks | 31 |\n",
    "app.log": "".join(f"10:0{n} ERROR disk {n} is full\n" for n in range(3))
    + "10:05 ERROR link is down\n10:06 INFO no error\n",
}


@pytest.fixture
def ask(rlm, workspace, server):
    write(workspace, FILES)
    rlm.configure(mode="guided")

    def asked(question, leaf="unknown"):
        server.script = reading(leaf)
        return rlm.ask(question).text

    return asked


def shown(request):
    return re.search(r"Text:\n(.*)\n\nQuestion", request.last, re.DOTALL)[1]


@pytest.mark.parametrize(
    ("question", "text", "reply", "cited"),
    [
        (
            "When was the Oster mill built? Answer with the year.",
            "The Oster mill was built in 1820.",
            "1820",
            ["mills.md:3: The Oster mill was built in 1820."],
        ),
        (
            "What is the gate code of the Oster mill?",
            "The gate code of the Oster mill is now 2222.",
            "2222",
            ["mills.md:5: The gate code of the Oster mill is now 2222."],
        ),
        (
            "Where does the person who runs the Harlow mill live?",
            "The Harlow mill is run by Ines Duarte.\nInes Duarte lives in Porto.",
            "Porto",
            [
                "mills.md:9: The Harlow mill is run by Ines Duarte.",
                "people.txt:1: Ines Duarte lives in Porto.",
            ],
        ),
        (
            "What is the price for Anna?",
            "id: 7; buyer: Anna; price: 12,50; state: paid",
            "12,50",
            ["orders.csv:3: 7;Anna;12,50;paid"],
        ),
        (
            "How many kilos of Leeks?",
            "crop: Leeks; kilos: 31",
            "31",
            ["stock.md:63: | Leeks | 31 |"],
        ),
        (
            "What is the value of LANTERN_LIMIT?",
            "LANTERN_LIMIT = 64",
            "64",
            ["code/steps.py:601: LANTERN_LIMIT = 64"],
        ),
        (
            "How many windows does the Oster mill have?",
            "The Oster mill has 12 windows.",
            "12",
            ["mills.md:7: The Oster mill has 12 windows."],
        ),
    ],
)
def test_one_leaf_sees_the_evidence_and_no_look_alike(ask, server, question, text, reply, cited):
    assert ask(question, reply).split("\n") == [reply, "", *(f"- {line}" for line in cited)]
    assert list(map(shown, server.requests)) == [text]


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        ("When was the Oster mill built?", "1821"),
        ("Who runs the Oster mill?", "the Oster mill"),
        ("How many wheels does the Harlow mill have?", "yes"),
        ("Who runs the Oster mill?", "Mina Kovac"),
        ("Who built the Oster mill?", "1820"),
        ("When was the Weston mill built?", "1820"),
        ("When was the north mill built?", "1820"),
        ("How much does the egret pump lift?", "40 litres"),
    ],
)
def test_a_reply_that_the_sources_do_not_bear_out_is_no_answer(ask, question, reply):
    assert "was found" in ask(question, reply)


@pytest.mark.parametrize(
    ("question", "start"),
    [
        (
            "How many times does TODO appear?",
            "4\n\n4 occurrences with “TODO”:\n\n- code/",
        ),
        ("How many TODO remarks are there?", "3\n\n3 lines with “TODO”"),
        ("How many files mention LANTERN_LIMIT?", "2\n"),
        ("How many lines of code/use.py have TODO?", "1\n"),
        ("How many rows are in orders.csv?", "3\n"),
        ("How many rows of orders.csv aren't paid?", "1\n"),
        ("How many lines mention disk 1?", "1\n"),
        ("How many rows of orders.csv have a price over 10?", "2\n"),
        ("What is the total price of the paid ones?", "15.50\n"),
        ("What is the average price in orders.csv?", "35.1667\n"),
        ("Who has the highest price?", "id: 8; buyer: Ben;"),
        ("How many files mention orders.csv?", "0\n"),
        ("How many lines contain FIXME?", "0\n\nNothing was found with “FIXME”."),
        ("Which files mention Duarte?", "2 files with “Duarte”:\n\n- mills.md:9:"),
        ("Where is step_7 defined?", "code/steps.py:15\n"),
        ("Which errors are most common in app.log?", "Of 4 lines with “errors”, these are the"),
    ],
)
def test_what_a_search_can_settle_needs_no_model(ask, server, question, start):
    assert ask(question).startswith(start) and not server.requests


def test_what_a_search_cannot_apply_is_judged_line_by_line(ask):
    def leaf(request):
        return "yes" if "90,00" in request.last or "12,50" in request.last else "no"

    answer = ask("How many buyers in orders.csv spent a lot?", leaf)

    assert answer.startswith("2\n\n2 lines with “buyers” that the model judged to fit, of 3:")


@pytest.mark.parametrize(
    ("written", "value"),
    [("1,840.50", "1840.50"), ("1.840,50", "1840.50"), ("12,50", "12.50"), ("0,125", "0.125")],
)
def test_a_number_is_read_in_either_convention(written, value):
    assert str(amount(Passage("", 1, f"paid ${written} today"), "paid")) == value


@pytest.mark.parametrize(
    ("before", "answer", "asked", "whole"),
    [
        ("What did order 7 cost?", "12", "Who placed it?", "Who placed order 7?"),
        ("When was the Oster mill built?", "1820", "Its owner?", "the Oster mill's owner?"),
        ("Who runs Harlow?", "Ines Duarte\n\n- a:1", "Is she old?", "Is Ines Duarte old?"),
        ("Who runs Harlow?", "Ines", "Is it far to Porto?", "Is it far to Porto?"),
    ],
)
def test_a_pronoun_stands_for_what_was_last_named(before, answer, asked, whole):
    history = [Message("user", before), Message("model", answer), Message("user", asked)]

    assert made_whole(asked, history) == whole


def test_leaves_share_a_prefix_and_a_schema_and_a_run_is_replayed(ask, rlm, server):
    for mill in ("Oster", "Harlow", "Oster"):
        ask(f"When was the {mill} mill built?", lambda request: re.findall(r"\d+", request.last)[0])

    first, second = server.requests
    assert first.messages[:-1] == second.messages[:-1] and len(first.messages) > 2
    assert "answer" in json.dumps(first.json["response_format"]) and first.json["temperature"] == 0


def test_a_whole_input_is_mapped_and_reduced_after_an_estimate(ask, rlm, server, capsys):
    rlm.configure(mode="guided", max_prompt_chars=6000)

    def leaf(request):
        found = re.findall(r"Porto|1820", shown(request))
        return " and ".join(sorted(set(found))) or "unknown"

    answer = ask("Summarize this.", leaf)

    assert answer.startswith("1820 and Porto\n\n- ") and "people.txt:1: Ines" in answer
    assert re.search(r"reads about [\d.]+k tokens in \d parts", capsys.readouterr().err)
    read = "".join(map(shown, server.requests))
    assert all(line in read for text in FILES.values() for line in text.split("\n")[1:])


def test_the_token_limit_ends_a_map_with_the_notes_so_far(ask, rlm, server):
    rlm.configure(mode="guided", max_prompt_chars=3000, max_tokens=1, max_concurrent_subcalls=1)
    server.script = reading("The disk is full")

    outcome = rlm.ask("Summarize this.")

    assert outcome.status == "partial" and "app.log:1" in outcome.text and len(server.requests) == 1


@pytest.mark.parametrize("reply", ["I would search for it.", block("1 / 0"), block("print(1)")])
def test_auto_turns_to_guided_when_the_root_gets_nowhere(ask, rlm, server, reply):
    rlm.configure(max_errors=2)
    server.script = lambda request: '{"answer": "1820"}' if is_guided(request) else reply

    outcome = rlm.ask("When was the Oster mill built?")

    assert (outcome.mode, outcome.text[:4]) == ("guided", "1820") and outcome.turns <= 3


def test_auto_begins_guided_for_a_lean_model(ask, chi, rlm, server):
    chi.configure(scaffold="lean", bundles={"rlm": {"mode": "auto"}})

    assert ask("When was the Weston mill built?") == NOTHING and not server.requests


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ("The whole answer", "placeholder"),
        ("its exact words", "copied from an example"),
        ('people.txt:2: "Paulo Reis lives in Lima"', "does not say"),
        ("See people.txt:9", "has no line 9"),
        ('folk.txt:1: "Paulo"', "not in the context"),
    ],
)
def test_a_root_may_not_submit_a_placeholder_or_a_false_quote(ask, rlm, server, answer, complaint):
    rlm.configure(mode="code")
    true = 'Braga. people.txt:2: "lives in Braga"'
    server.script = [submit(repr(answer)), submit(repr(true))]

    assert rlm.ask().text == true and complaint in server.requests[1].last


@pytest.mark.real_model
def test_the_tiny_model_is_guided_through_two_hops_and_to_nothing(chi, workspace):
    write(workspace, FILES)
    (chi.config_dir / "config.yml").unlink()
    command = ("rlm", "--format=json", "-m")

    with embedded_tiny():
        hops = chi.run(*command, "Where does the person who runs the Harlow mill live?").json
        second = chi.run(*command, "What colour is the Oster bridge?")

    absent = second.json
    assert second.err.count("embedded:tiny is a small model") == 1
    assert hops["mode"] == "guided" and "Porto" in hops["text"].partition("\n")[0]
    assert absent["text"] == NOTHING and absent["tokens_read"] < hops["tokens_read"] / 2


def test_a_leaf_that_cannot_stop_thinking_gets_room(rlm, workspace, server):
    write(workspace, FILES)
    rlm.configure(mode="guided")
    cut, whole = Reply(thinking="Let me see", finish="length"), json.dumps({"answer": "1820"})
    server.script = lambda request: cut if request.json["max_tokens"] < 500 else whole

    assert rlm.ask("When was the Oster mill built?").text.startswith("1820")
