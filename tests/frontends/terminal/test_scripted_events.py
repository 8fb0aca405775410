"""The REPL on a pseudo-terminal, fed events that a real worker takes too long to give."""

import json
import sys
from contextlib import closing

from chi.core import events
from tests.support.terminal import DOWN, ENTER, ESCAPE, Terminal, ctrl

PROGRAM = """
import json, sys
from chi.core.events import from_json
from chi.frontends.terminal.repl import run

class Stream(list):
    missed = ()

class Scripted:
    attaches = 0
    def attach(self, session_id, attended):
        return self
    def follow(self, *, resumes=False):
        self.attaches += 1
        happenings = json.loads(sys.argv[1])
        again = self.attaches > 1 and happenings[-1].get("reason") == "behind"
        return Stream(map(from_json, happenings[:1] if again else happenings))
    def detach(self):
        pass

run(Scripted(), None, prompt=None, prefill="Go on")
"""


def replay(workspace, *happenings):
    attached = events.Attached("5e6a19c3", str(workspace), False, {"model": "m"}, [], [])
    script = json.dumps([event.to_json() for event in (attached, *happenings)])
    return closing(Terminal([sys.executable, "-c", PROGRAM, script], cwd=workspace))


def test_the_bell_rings_for_a_long_turn_only(workspace):
    turns = [events.TurnEnded("t", "answered", seconds, f"{seconds} s") for seconds in (9, 11, 2)]
    with replay(workspace, *turns) as screen:
        assert screen.sees("2 s").sees("› Go on").screen.bells == 1


def test_a_tree_outlives_its_turn_and_shows_a_nodes_timeline(workspace):
    nodes = [events.Progress("root", None, "study")]
    nodes += [events.Progress("leaf", "root", "leaf", detail=at) for at in ("queued", "reading")]
    with replay(workspace, *nodes, events.TurnEnded("t", "answered", 1, "Started.")) as screen:
        screen.sees("Started.\n\n• study\n└ • leaf · reading").type(ctrl("r") + DOWN + ENTER)
        screen.sees("s  queued\n").sees("s  reading\n").type(ESCAPE)
        screen.until(lambda: "timeline" not in screen.text)
        assert screen.lines[-2] == "› Go on"


def test_workers_that_keep_dying_are_not_replaced_for_ever(workspace):
    with replay(workspace, events.WorkerLeft("error", "disk full")) as screen:
        screen.sees("the worker failed (disk full); your next message starts a new worker")
        assert screen.text.count("carrying on") == 2


def test_a_terminal_that_fell_behind_attaches_again_and_two_ctrl_cs_leave(workspace):
    with replay(workspace, events.WorkerLeft("behind")) as screen:
        screen.sees("fell far behind").until(lambda: screen.lines[-1] == "  m · /help")
        screen.type(ctrl("c") * 2)
        screen.sees("Ctrl-C again").type(ctrl("c"))
        assert screen.exit_code() == 0 and "died" not in screen.text
