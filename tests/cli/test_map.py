import json
import re
import threading
from contextlib import closing
from itertools import count, islice

import pytest
from PIL import Image

from chi import StorageError, UsageError
from tests.support.harness import CHI, eventually
from tests.support.model_server import Reply, call
from tests.support.terminal import Terminal

SCHEMA = {"type": "object", "required": ["n"]}


def item_in(request):
    return re.search(r">\n(.*)\n</", request.messages[0]["content"], re.DOTALL)[1]


def shout(request):
    return item_in(request).upper()


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def brief(results):
    return [(one["item"], one["status"], one["text"]) for one in results]


def test_files_are_answered_in_order_and_a_bad_one_fails_alone(chi):
    (chi.workspace / "a.txt").write_text("slow")
    (chi.workspace / "b.txt").write_bytes("\ufeffquick\r\n".encode())
    overtaken = threading.Event()

    def script(request):
        if item_in(request) == "quick":
            threading.Timer(0.1, overtaken.set).start()
        return Reply(shout(request), hold=overtaken if item_in(request) == "slow" else None)

    chi.server.script = script

    result = chi.run("map", "-m", "Shout", "./a.txt", "gone.txt", "b.txt")

    assert brief(parsed(result.out)) == [
        ("./a.txt", "answered", "SLOW"),
        ("gone.txt", "error", ""),
        ("b.txt", "answered", "QUICK"),
    ]
    assert result.code == 1 and "could not read gone.txt" in result.err
    assert all(len(one.messages) == 1 and "tools" not in one.json for one in chi.server.requests)
    assert not chi.sessions_dir.exists()


def test_json_lines_as_windows_saves_them_and_an_answer_that_needs_a_second_try(chi):
    chi.server.script = lambda request: "Two." if len(request.messages) == 1 else '{"n": 2}'
    lines = '{"id": "é"}\r\n\r\n{broken\r\n'.encode("utf-16")

    result = chi.run("map", "--jsonl", "-m", "Count", "--schema", json.dumps(SCHEMA), stdin=lines)

    good, bad = parsed(result.out)
    assert (good["item"], good["data"], good["usage"]["requests"]) == ({"id": "é"}, {"n": 2}, 2)
    assert result.code == 1 and "line 3 is not one JSON value" in bad["detail"]
    assert chi.server.requests[0].json["response_format"]["json_schema"]["schema"] == SCHEMA


def test_after_a_kill_only_what_is_missing_or_failed_is_asked(chi):
    items, output = chi.workspace / "items", chi.workspace / "out.jsonl"
    items.write_text("stuck\nsame\nbad\nsame\n")
    replies = {"stuck": Reply(hold=threading.Event()), "bad": Reply("no", status=400)}
    chi.server.script = lambda request: replies.get(item_in(request), "first")
    command = ("map", "--lines", "-m", "Go", "--output", output)
    with items.open() as stdin:
        process = chi.start(*command, stdin=stdin)
    eventually(lambda: output.exists() and output.read_text().count("\n") == 3)
    with pytest.raises(StorageError, match="another chi map is writing"):
        list(chi.client.map("Go", ["x"], output=output))
    process.kill()
    process.wait()
    with output.open("a") as file:
        file.write('{"item":"stuck","status":"answ')
    chi.server.script = ["second"]

    result = chi.run(*command, stdin=items.read_text())

    assert result == (0, "", "chi map: 2 already done, 2 answered\n")
    assert [(one["item"], one["text"]) for one in parsed(output.read_text())] == [
        *(("stuck", "second"), ("same", "first"), ("bad", "second"), ("same", "first"))
    ]
    assert len(chi.server.requests) == 6


def test_a_changed_file_or_prompt_is_asked_again_and_other_items_stay(chi):
    a, b, output = (chi.workspace / name for name in ("a", "b", "out"))
    chi.server.script = shout

    def reused(prompt, *items):
        return [one.reused for one in chi.client.map(prompt, items, output=output)]

    a.write_text("one")
    b.write_text("two")
    assert reused("Go", a, b) == [False, False]
    b.write_text("three")
    assert reused("Go", a, b) == [True, False]
    assert reused("Again", b) == [False]
    assert [one["text"] for one in parsed(output.read_text())] == ["THREE", "ONE"]


@pytest.mark.parametrize("text", ["my notes", '{"id": 1}\n'])
def test_a_file_that_is_no_output_of_ours_is_left_alone(chi, text):
    (output := chi.workspace / "notes").write_text(text)

    with pytest.raises(StorageError, match="line 1, is no result"):
        list(chi.client.map("Go", ["x"], output=output))

    assert output.read_text() == text and not chi.server.requests


def test_the_hosts_concurrency_and_rate_limit_hold(chi):
    chi.configure(hosts={"test": {"max_concurrency": 3}})
    chi.server.script = [Reply("wait", status=429), Reply("ok", delay=0.02)]

    results = list(chi.client.map("Go", range(20)))

    assert [(one.item, one.text) for one in results] == [(number, "ok") for number in range(20)]
    spans = [(one.arrived, one.finished) for one in chi.server.requests[1:]]
    assert max(sum(start <= at < end for start, end in spans) for at, _ in spans) in (2, 3)


def test_items_are_read_as_needed_and_leaving_early_ends_the_rest(chi):
    numbers = count()

    with closing(chi.client.map("Go", numbers)) as results:
        assert [one.item for one in islice(results, 3)] == [0, 1, 2]

    assert next(numbers) < 600


def test_a_refused_key_stops_the_asking(chi):
    chi.server.script = [Reply("bad key", status=401)]

    results = list(chi.client.map("Go", range(300)))

    assert {one.error_kind for one in results} == {"auth"} and "not tried" in results[-1].detail
    assert len(chi.server.requests) < 100


def test_tools_run_when_asked_for_and_leave_no_session(chi):
    for name in "abc":
        (chi.workspace / name).write_text(f"text of {name}")

    def script(request):
        if request.messages[-1]["role"] == "tool":
            return re.search("text of .", request.last)[0]
        return call("read", path=re.search("<item>\n(.)", request.last)[1])

    chi.server.script = script

    results = chi.client.map("Read it", list("abc"), tools=["read"], dir=chi.workspace)

    assert [one.text for one in results] == ["text of a", "text of b", "text of c"]
    assert not list(chi.sessions_dir.iterdir())


def test_an_image_is_sent_as_one(chi):
    Image.new("RGB", (4, 4)).save(path := chi.workspace / "dot.png")

    [result] = chi.client.map("Describe", [path])

    assert result.text == "ok" and b"data:image/png;base64," in chi.server.requests[0].body


def test_a_terminal_gets_a_bar_and_the_results(chi):
    (chi.workspace / "a").write_text("one")
    (chi.workspace / "b").write_text("two")
    held = threading.Event()
    chi.server.script = lambda one: Reply(shout(one), hold=held if "two" in one.last else None)

    with closing(Terminal([CHI, "map", "-m", "Go", "a", "b"], cwd=chi.workspace)) as screen:
        screen.sees("1/2").sees('"text":"ONE"')
        held.set()
        screen.sees('"text":"TWO"')


def test_misuse_is_refused_at_once(chi):
    with pytest.raises(UsageError, match="put a single item in a list"):
        chi.client.map("Go", "one item")
    assert "--lines or --jsonl" in chi.here("map", "-m", "Go").err


def test_a_cut_answer_is_warned_of_and_asked_again_by_a_rerun(chi):
    (chi.workspace / "a.txt").write_text("text")
    chi.server.script = [Reply("Hal", finish="length"), "Whole"]
    command = ("map", "-m", "Sum up", "a.txt", "--output", "out.jsonl")

    first, second, _ = (chi.run(*command) for _ in range(3))

    assert "the answer for a.txt was cut" in first.err and "was cut" not in second.err
    assert brief(parsed((chi.workspace / "out.jsonl").read_text())) == [
        ("a.txt", "answered", "Whole")
    ]
    assert len(chi.server.requests) == 2
