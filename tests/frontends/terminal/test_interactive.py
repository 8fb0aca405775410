"""The real program on a pseudo-terminal, judged by what an emulated screen shows."""

import re
import signal
import sys
import threading
import time

import pytest
from PIL import Image

from tests.support.harness import eventually
from tests.support.model_server import Reply, call, run
from tests.support.terminal import BACKSPACE, DOWN, ENTER, ESCAPE, TAB, UP, ctrl, pasted

HOSTILE = "a\x1b]0;owned\x07b\x1b[2Jc\x9b31md[/b]"


@pytest.fixture
def gate():
    """Holds a reply back; it opens at the end so that no server thread is left waiting."""
    event = threading.Event()
    yield event
    event.set()


def session_of(screen):
    return re.findall(r"session (\w{8})", screen.sees("session ").text)[-1]


def transcript(screen):
    """The text above the draft, with every duration the same."""
    return re.sub(r"\d+\.\ds", "0.0s", screen.idle().text.rpartition("\n\n›")[0])


def test_a_turn_streams_into_the_scrollback(chi, terminal, gate):
    (chi.workspace / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    rows = "".join(f"- row {number}\n" for number in range(30))
    answer = f"# Fixed\n\n```python\nreturn a + b\n```\n{rows}It is **done**, 漢字 and all."
    chi.server.script = [
        Reply(thinking="Look first. " * 20, tools=[("execute", {"command": "seq 71 73"})]),
        call("edit", path="calc.py", old_text="a - b", new_text="a + b"),
        Reply(answer, chunk=len(answer) - 9, pause=gate, after=2),
    ]
    screen = terminal().sees("session ")
    screen.send("fix it")
    screen.sees("It is done, 漢字")
    assert "writing" in screen.lines[-1] and "and all" not in screen.text

    gate.set()
    screen.sees("1 file changed").sees(" · sandbox ")
    assert transcript(screen).split("\n")[2:] == [
        "› fix it",
        "",
        "∴ " + ("Look first. " * 7)[:76] + "…",
        "✓ execute seq 71 73 · 0.0s · 3 lines",
        "",
        "✓ edit calc.py · 0.0s · +1 -1",
        "    1   def add(a, b):",
        "    2 -     return a - b",
        "    2 +     return a + b",
        "",
        "Fixed",
        "",
        "```python",
        "return a + b",
        "```",
        *(f"• row {number}" for number in range(30)),
        "It is done, 漢字 and all.",
        "",
        "  1 file changed",
    ]
    assert screen.screen.scrollback and b"\x1b[?1049h" not in screen.raw
    colours = [screen.cell_at(text).fg for text in ("-     return", "+     return", "return a + b")]
    assert colours == ["red", "green", "magenta"]
    assert screen.cell_at("done").bold and screen.cell_at("Look").blink
    assert re.fullmatch(
        r"  test:mock · approve auto · sandbox \w+ · ctx \d+% of 32k( · \d+ tok/s)?",
        screen.lines[-1],
    )
    # Only the terminal's own colours, on its own background, read well on light and dark alike.
    used = {(cell.fg, cell.bg) for row in screen.cells for cell in row}
    assert used <= {
        (fg, "default") for fg in ("default", "red", "green", "magenta", "cyan", "blue")
    }
    assert screen.screen.bells == 0

    screen.type(ctrl("t"))
    screen.sees("Look first.", 20)
    screen.type(ctrl("d"))
    assert screen.exit_code() == 0
    assert screen.lines[-1] == f"chi --resume {session_of(screen)} continues this session."
    assert "ctx" not in screen.text


def test_ctrl_c_stops_a_reply_and_a_command_and_keeps_the_session(chi, terminal, gate):
    chi.server.script = [
        Reply("Once upon a time, and so on and on", pause=gate, after=2),
        run("seq 71 73"),
        run("sleep 600"),
        "Still here.",
    ]
    screen = terminal("-p", "tell a story")
    screen.sees("Once upon a time")
    screen.type(ctrl("c"))
    screen.sees("■ turn canceled (Ctrl-C)")
    screen.type(ctrl("u") + "wait" + ENTER)
    screen.sees("running execute").sees("sleep 600")
    screen.type(ctrl("c"))
    screen.sees("partial progress kept; !rollback restores the pre-turn state")
    assert re.search(r"■ execute sleep 600 · \S+ · stopped", screen.text)

    screen.type("second thoughts")
    screen.sees("second thoughts").type(ctrl("c"))
    screen.idle().send("there?")
    screen.sees("Still here.")
    assert "second thoughts" not in screen.text


def test_typing_steers_the_turn_and_queue_waits_for_its_end(chi, terminal, gate):
    chi.server.script = [Reply(tools=[("execute", {"command": "true"})], hold=gate), "One.", "Two."]
    screen = terminal("-p", "start")
    screen.sees("thinking").send("/queue afterwards")
    screen.sees("↳ queued: afterwards").send("use tabs")
    screen.sees("↳ at the next step: use tabs").type(pasted("not\r\nsent"))
    eventually(lambda: len(list(chi.sessions_dir.glob("*/input/*.json"))) >= 2)
    screen.sees("› not\n  sent")

    gate.set()
    screen.sees("Two.")
    assert re.search(r"› use tabs\n\nOne\.\n\n› afterwards\n\nTwo\.\n\n› not\n  sent", screen.text)
    _, steered, queued = (request.last for request in chi.server.requests)
    assert "use tabs" in steered and queued == "afterwards" and "↳" not in screen.text


def test_drafts_of_several_lines_and_their_history(chi, terminal, tmp_path):
    chi.server.script = lambda request: f"Got {request.index}."
    editor = tmp_path / "editor.py"
    editor.write_text("import sys\nwith open(sys.argv[1], 'a') as f: f.write(' and edited\\n')")
    screen = terminal(env={"VISUAL": f"{sys.executable} {editor}"}).sees("session ")
    log = "".join(f"line {number}\n" for number in range(500))

    screen.type("one" + ESCAPE + ENTER + "two\\")
    screen.sees("two\\").type(ENTER)
    screen.until(lambda: "two\\" not in screen.text).send("three")
    screen.sees("Got 0.").idle().type("see " + pasted("x" * 5000) + BACKSPACE + pasted(log))
    screen.sees("› see [paste 2: 500 lines]").type(ENTER)
    screen.sees("Got 1.").idle().type("unmarked\rpaste\r")
    screen.sees("› unmarked\n  paste").type(ctrl("g"))
    screen.sees("and edited").type(ENTER)
    screen.sees("Got 2.").idle().type(ctrl("d"))
    assert screen.exit_code() == 0
    sent = [request.last for request in chi.server.requests]
    assert sent == ["one\ntwo\nthree", f"see {log.strip()}", "unmarked\npaste\n and edited"]

    closed = terminal().sees("session ")
    closed.type("half a thought")
    closed.sees("half a thought").process.send_signal(signal.SIGHUP)
    closed.exit_code()

    later = terminal().sees("session ")
    later.type(UP)
    later.sees("› half a thought").type(UP)
    later.sees("› unmarked").type(ctrl("r") + "THREE")
    later.sees("› one\n  two\n  three\n  search history: THREE")
    assert (chi.state_dir / "history.jsonl").stat().st_mode & 0o777 == 0o600


def test_a_paste_past_the_limit_is_refused_and_stays_in_the_draft(chi, terminal):
    screen = terminal().sees("session ")
    screen.type(pasted("line of text here\n" * 280_000) + ENTER)
    screen.sees("over the limit").sees("› [paste 2: 280000 lines]")
    assert not chi.server.requests


def test_a_rolled_back_prompt_returns_to_the_draft(chi, terminal):
    (chi.workspace / "notes.txt").write_text("secret plan")
    chi.server.script = [Reply("no such model", status=400), "Fine."]
    screen = terminal()
    screen.send("read @notes.txt")
    screen.sees("✕ turn failed").until(lambda: screen.lines[-2] == "› read @notes.txt")
    screen.type(ENTER)
    screen.sees("Fine.")
    assert chi.server.requests[-1].last.count("secret plan") == 1
    assert "attached notes.txt" in screen.text and "secret plan" not in screen.text


def test_completion_and_mistyped_commands(chi, terminal):
    (chi.workspace / "src").mkdir()
    (chi.workspace / "src/my parser.py").write_text("PARSER = 1\n")
    Image.new("RGB", (4, 4)).save(chi.workspace / "shot.png")
    chi.server.script = ["Seen."]
    screen = terminal().sees("session ")

    screen.type("/read-o")
    screen.sees("forbid or allow changes").type(TAB + " ")
    screen.sees("  on\n  off").type(TAB)
    screen.sees("❯ on").type(ENTER)
    screen.until(lambda: "❯" not in screen.text).type(ENTER)
    screen.until(lambda: "read-only" in screen.idle().lines[-1]).send("/modle")
    screen.sees("unknown command /modle; did you mean /model?").send("/help")
    screen.sees("/queue TEXT").sees("Ctrl-O").type("@shot.png and @parser")
    screen.sees('  @"src/my parser.py"').type(TAB)
    screen.sees('› @shot.png and @"src/my parser.py"').type(ENTER)
    screen.sees("Seen.")

    [request] = chi.server.requests
    parts = {part["type"]: part for part in request.last}
    assert '<file path="src/my parser.py">\nPARSER = 1\n</file>' in parts["text"]["text"]
    assert "image_url" in parts


def test_resizing_leaves_no_stale_lines(chi, terminal, gate):
    chi.server.script = [
        Reply("Kept line.\n" + "going on " * 7 + "END", chunk=74, pause=gate, after=2)
    ]
    screen = terminal("-p", "go").sees("going on", 7)
    for columns in (30, 120, 20, 80):
        screen.resize(columns, 24)
        screen.type(str(columns))
        screen.sees(f"{columns}\n").sees("going", 7)
        assert screen.text.count("writing") == 1 and screen.text.count("going") == 7
    gate.set()
    screen.sees("END").until(lambda: "writing" not in screen.text)
    assert screen.lines[2:-1] == [
        "› go",
        "",
        "Kept line.",
        "going on " * 7 + "END",
        "",
        "› 301202080",
    ]


def test_an_approval_is_a_menu_in_every_terminal(chi, terminal):
    chi.configure(
        guardrails={
            "rules": [{"id": "careful", "tool": "write", "verdict": "ask", "reason": "ours"}]
        }
    )
    write = call("write", path="new.txt", content=f"{HOSTILE}\n")
    chi.server.script = [write, write, write, "Written."]
    first = terminal("-p", "write it").sees("Deny")
    second = terminal("--attach", session_of(first)).sees("Deny")
    for screen in (first, second):
        assert re.search(r"\n  1\. Allow once\n(.*\n)+❯ \d\. Deny\n", screen.text)
        assert screen.cell_at(r"+ a\x1b]0;owned\x07b").fg == "green"
        assert screen.screen.bells == 1

    first.type(ENTER)
    second.sees("→ Deny").sees("Allow once").send("n; not that name")
    first.sees("→ Deny; not that name").sees("Allow once").type(DOWN)
    assert not (chi.workspace / "new.txt").exists()
    first.sees("❯ 1. Allow once").type(ENTER)
    assert transcript(first.sees("Written.")) == transcript(second.sees("Written."))
    assert "not that name" in chi.server.requests[2].last
    assert (chi.workspace / "new.txt").read_text() == f"{HOSTILE}\n"
    assert b"\x1b]0" not in first.raw


def test_an_approval_never_takes_the_rest_of_a_draft(chi, terminal, gate):
    write = ("write", {"path": "new.txt", "content": "x"})
    chi.server.script = [Reply(tools=[write], hold=gate), "Not written."]
    screen = terminal("--approve", "ask", "-p", "write it").sees("thinking")
    screen.type("wait, only do step ")
    screen.sees("only do step")
    gate.set()
    screen.sees("Ctrl-Q shows the options")
    time.sleep(1.2)  # Longer than the pause after which a plain question opens.
    screen.type("2")
    screen.sees("› wait, only do step 2").type(ctrl("q"))
    screen.sees("1. Allow once").type(ENTER)
    screen.sees("Not written.").sees("› wait, only do step 2")
    assert not (chi.workspace / "new.txt").exists()


def test_a_line_typed_ahead_in_a_dumb_terminal_is_no_answer(chi, terminal, gate):
    write = ("write", {"path": "new.txt", "content": "x"})
    chi.server.script = [Reply(tools=[write], hold=gate), "Not written."]
    screen = terminal("--approve", "ask", "-p", "write it", env={"TERM": "dumb"})
    screen.until(lambda: chi.server.requests)
    screen.send("1")
    gate.set()
    screen.sees("1. Allow once").sees("\n>", 2).send("n")
    screen.sees("Not written.")
    assert not (chi.workspace / "new.txt").exists()


def test_questions_and_the_step_limit_are_menus(chi, terminal):
    chi.configure(turn={"max_iterations": 2})
    asking = call(
        "ask_user_question", question="Which?", options=["a", "b", "c"], multi_select=True
    )
    chi.server.script = [asking, run("true"), "Done."]
    screen = terminal("-p", "ask me").sees("❯ 1. [ ] a")
    screen.type(" " + UP + " " + ENTER)
    screen.sees("→ a, c").sees("❯ 1. Continue").type(ENTER)
    assert screen.sees("Done.").idle().screen.bells == 2


def test_a_question_waits_for_a_history_search_and_the_draft_comes_back(chi, terminal, gate):
    asking = ("ask_user_question", {"question": "Which?", "options": ["a", "b"]})
    chi.server.script = [Reply(tools=[asking], hold=gate), "Done."]
    screen = terminal("-p", "ask me").sees("thinking")
    screen.type("my draft" + ctrl("r"))
    screen.sees("search history:")
    gate.set()
    assert "1. a" not in screen.sees("Which?").text
    screen.type(ctrl("c"))
    screen.sees("❯ 1. a").type(ESCAPE)
    screen.sees("→ no answer").sees("Done.").sees("› my draft")


def test_a_terminal_that_joins_late_catches_up_and_a_stalled_one_holds_nothing_up(
    chi, terminal, gate
):
    long = "".join(f"{number} {'word ' * 14}\n" for number in range(4000))
    chi.server.script = [
        "Earlier answer.",
        run("echo hi"),
        Reply("Half way there", chunk=8, pause=gate, after=2),
        long,
    ]
    first = terminal("-p", "earlier").sees("Earlier answer.").idle()
    first.send("now")
    first.sees("Half way")
    second = terminal("--attach", session_of(first)).sees("Half way")
    gate.set()
    assert transcript(first.sees("there")) == transcript(second.sees("there"))

    # One is suspended and nobody reads the other; the answer is more than their buffers hold.
    first.process.send_signal(signal.SIGSTOP)
    assert chi.say(session_of(first), "a long one") == long.strip()
    first.process.send_signal(signal.SIGCONT)
    while b"3999 word" not in first.raw[-99_000:]:
        assert first.read(timeout=40)
    assert first.raw.count(b" word word word") >= 4000


def test_escape_sequences_never_reach_the_terminal(chi, terminal):
    (chi.workspace / "evil.txt").write_text(HOSTILE)
    chi.server.script = [
        Reply(thinking=HOSTILE, tools=[("execute", {"command": "cat evil.txt"})]),
        Reply(f"said {HOSTILE}", chunk=1),
        Reply(f"refused {HOSTILE}", status=400),
    ]
    screen = terminal("-p", f"typed {HOSTILE}", env={"NO_COLOR": "1"}, columns=40)
    screen.sees("said abcd[/b]").idle().type(ctrl("o"))
    screen.sees("abcd[/b]\nexit: 0").type("q")
    screen.idle().send("!cat evil.txt")
    screen.sees("!cat evil.txt\nabcd[/b]").send("again")
    screen.sees("refused")
    assert not re.search(rb"\x1b\]|\x1b\[2J|\xc2\x9b|\x07", screen.raw)
    assert {cell.fg for row in screen.cells for cell in row} == {"default"}


def test_the_repl_outlives_its_worker(chi, terminal, gate):
    chi.server.script = [Reply(hold=gate), "Back.", "Awake."]
    screen = terminal("-p", "first").sees("thinking")
    eventually(lambda: chi.server.requests)
    [record] = chi.sessions_dir.glob("*.json")
    chi.kill(record.stem)
    screen.sees("! the worker died; carrying on with a new one").send("second")
    screen.sees("Back.").idle()

    chi.client.stop(record.stem)
    screen.sees("the session was stopped; your next message starts a new worker").send("third")
    screen.sees("Awake.").idle().send("/exit --delete")
    assert screen.exit_code() == 0
    eventually(lambda: not record.exists())
    assert screen.text.count("session " + record.stem[:8]) == 1 and "--resume" not in screen.text


def test_the_picker_shows_the_fork_tree_and_resuming_shows_the_last_exchanges(chi, terminal):
    chi.server.script = lambda request: f"About **{request.last}**."
    parent = chi.new()
    chi.say(parent, "apples")
    fork = chi.client.fork(parent)
    chi.say(fork, "pears")

    screen = terminal("--resume").sees("2 sessions")
    assert re.search(rf"❯ {parent[:8]} .*apples.*\n  {fork[:8]} .*└─ .*pears", screen.text)
    screen.type("PEAR")
    screen.sees("1 session in").sees(f"❯ {fork[:8]}").type(ENTER)
    screen.sees("› apples\n\nAbout apples.\n\n› pears\n\nAbout pears.").idle().send("/new")
    screen.sees("chi · session", 2).send("plums")
    screen.sees("About plums.").idle().send("/sessions")
    assert len(chi.server.requests[-1].messages) == 2
    screen.sees("3 sessions").type(ctrl("c"))
    screen.sees("About plums.").idle().send(f"/sessions {parent[:8]}")
    screen.sees(f"session {parent[:8]}").idle().send("/fork")
    screen.sees("chi · session", 4)


def test_the_log_of_a_worker_in_this_process_goes_above_the_draft(chi, terminal):
    screen = terminal("scratch", "-v", "-p", "hello").sees("turn answered").idle()
    assert screen.text.count("›") == 2 and screen.text.count("ctx") == 1
    screen.type(ctrl("d"))
    assert screen.exit_code() == 0
    assert "--resume" not in screen.text


def test_no_status_line_a_prefill_and_archiving(chi, terminal):
    chi.configure(default={"input": "Please"})
    screen = terminal("--status-line", "off").sees("session ")
    assert screen.lines[-1] == "› Please"
    screen.send(" help")
    screen.sees("› Please help\n\nok")
    session = chi.client.list(all_projects=True)[0]
    eventually(lambda: chi.saved(session.id)["status"] != "running")
    screen.send("/archive")
    assert screen.exit_code() == 0
    assert [one.archived for one in chi.client.list(all_projects=True, archived=True)] == [True]
