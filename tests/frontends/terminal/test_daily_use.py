"""Seeing, stopping and moving on, through the real REPL."""

import base64
import re
import signal
import threading

import pytest

from chi.client.session import SessionClient
from chi.frontends.terminal.keyboard import pasted_text
from chi.sessions.sidecar import Sidecar
from tests.support.harness import eventually
from tests.support.model_server import Reply, call, run
from tests.support.terminal import ENTER, ESCAPE, UP, ctrl

SHIFT_TAB = "\x1b[Z"


def test_a_running_command_is_seen_and_stopped_and_what_waits_is_taken_back(chi, terminal):
    chi.server.script = [run("seq 101 130; exit 2"), run("seq 201 210; sleep 600"), "Never."]
    screen = terminal("-p", "go")
    screen.sees("exit 2\n  │ … Ctrl-O shows all\n  │ 123").sees("│ 209\n  │ 210").sees("Esc stops")
    assert "201\n" not in screen.text

    screen.type(ctrl("o"))
    screen.sees("call 2 of 2\n201\n202").type(ctrl("o"))
    screen.sees("call 1 of 2\nstdout:\n101").type("q")
    screen.sees("Esc stops").send("!echo mean$((1))while")
    screen.sees("mean1while").send("/queue /recap")
    screen.sees("↳ queued: /recap · ↑ takes it back").type(UP)
    screen.sees("› /queue /recap").type(ctrl("u"))
    screen.send("and this")
    screen.sees("↳ at the next step: and this").type(ESCAPE)
    screen.sees("turn canceled (by the user)").sees("› and this\n  test:mock")

    session = chi.client.list(all_projects=True)[0].id
    eventually(lambda: "mean1while" in chi.saved(session)["messages"][-1]["content"])
    assert len(chi.server.requests) == 2 and not list(chi.sessions_dir.glob("*/input/*"))


def test_nothing_prints_inside_a_streaming_paragraph(chi, terminal):
    gate, first = threading.Event(), "word " * 40
    chi.server.script = [Reply(first + "end.\n\nNext.", chunk=len(first), pause=gate, after=2)]
    screen = terminal("-p", "go")
    screen.sees("word", 40).send("!echo a$((1))b")
    screen.sees("a1b")
    gate.set()
    screen.sees("Next.").idle()
    assert "word end.\n\n› !echo a$((1))b\na1b\n\nNext." in screen.text


def test_modes_copying_restarting_and_moving_between_sessions(chi, terminal):
    chi.server.models = ("mock", "other-model")
    chi.server.script = ["\n".join(f"parsnip {n}" for n in range(50))]
    screen = terminal("-p", "first", env={"TMUX": "", "DISPLAY": "", "WAYLAND_DISPLAY": ""})
    screen.sees("parsnip 49").idle().type(SHIFT_TAB * 2)
    screen.sees("approve edits").send("/copy")
    screen.sees("copied the last answer (50 lines)")
    assert base64.b64encode(chi.server.script[0].encode()) in screen.raw

    session = chi.client.list(all_projects=True)[0].id
    worker = chi.pid(session)
    screen.send("/restart")
    eventually(lambda: chi.pid(session) not in (None, worker))
    screen.sees("the worker restarted").idle().send("/model other")
    screen.sees("set to test:other-model").idle().send("/clear")
    screen.sees("chi · session", 2).sees("test:other-model · approve edits")

    screen.idle().send("/resume")
    screen.sees("search:").type("parsnip")
    screen.sees("search: parsnip").sees("1 session in").send("")
    screen.sees("chi · session", 3).sees("parsnip 48\nparsnip 49\n\n›")


@pytest.mark.parametrize("key", ["\x1b[27;5;106~", "\x1b[106;5u", "\x1b[27;5;109~", "\x1b[13u"])
def test_control_keys_in_a_paste_are_decoded(key):
    assert pasted_text(f"one{key}two\x1b[105;5u") == "one\ntwo\t"


def test_a_terminal_lists_short_ids_and_ages(chi, terminal):
    session = chi.new()
    chi.say(session, "Mend the median " * 9)
    screen = terminal("sessions", "list", columns=70)
    assert screen.exit_code() == 0
    assert re.fullmatch(rf"{session[:8]}  idle .* now  Mend the median .*…", screen.lines[0])


def test_a_planned_task_takes_attachments_and_its_steps_stay_in_sight(chi, terminal):
    (chi.workspace / "a.py").write_text("one\ntwo\n")
    chi.server.script = [call("plan", steps=["Sow", "Reap"]), call("plan", done=1), "So far."]
    screen = terminal("-p", "/plan mend @a.py:2")
    screen.sees("attached a.py:2 (1 line)").sees("Keep planning").send("y")
    screen.sees("So far.\n\nPlan · 1 of 2 done\n  ✓ Sow\n  • Reap")
    assert "plan mode is on" in chi.server.requests[0].body.decode()


def test_restart_spares_a_scratch_session(chi):
    done = chi.run("scratch", stdin="one\n/restart\ntwo\n")
    assert "can't be restarted" in done.err and len(chi.server.requests[-1].messages) > 3


def test_a_stopped_session_shows_no_mode_that_others_may_have_changed(chi, terminal):
    chi.say(session := chi.new(approve="ask"), "Hello")
    screen = terminal("--attach", session).sees("ok").idle()
    assert "approve ask" in screen.lines[-1]
    chi.client.stop(session)

    SessionClient(Sidecar(session), "web", attended=True).command_output("/approve auto")

    screen.sees("the session was stopped").idle()
    assert screen.lines[-1] == "  no worker"
    screen.send("Again")
    screen.until(lambda: "approve auto" in screen.lines[-1])


def test_what_a_new_worker_did_before_the_terminal_attached_is_shown(chi, terminal):
    chi.server.script = [Reply(hold=threading.Event()), "Later."]
    chi.client.send(session := chi.new(), "Go")
    chi.server.wait_for(1)
    screen = terminal("--attach", session).sees("Esc stops")
    for line in ("!echo $((6 * 7))x", "More"):
        screen.send(f"/queue {line}")
        screen.sees(f"↳ queued: {line}")

    screen.process.send_signal(signal.SIGSTOP)
    chi.kill(session)
    chi.say(session, "!true", queue=True)  # It runs after all that waited.
    screen.process.send_signal(signal.SIGCONT)

    screen.sees("the worker died").sees("42x").sees("› More\n\nLater.").idle()
    assert screen.text.count("Later.") == 1


def test_what_others_queued_is_seen_and_the_draft_never_joins_a_command(chi, terminal):
    session = chi.new()
    other = SessionClient(Sidecar(session), "web")
    other.submit("!sleep 600")
    other.submit("/queue /read-only on")
    screen = terminal("--attach", session)
    screen.sees("running !sleep 600").sees("↳ queued: /read-only on\n").send("/queue !touch a")
    screen.sees("↳ queued: !touch a · ↑ takes it back").type("touch b")

    screen.sees("› touch b").type(ESCAPE)

    screen.sees("read-only is on").sees("›  /queue !touch a\n  touch b").type(ENTER)
    screen.until(lambda: chi.server.requests)
    assert chi.server.requests[0].last.endswith("/queue !touch a\ntouch b")
    assert not (chi.workspace / "a").exists() and not (chi.workspace / "b").exists()
