"""One set of scenarios for every front end: whichever is used, the session is the same."""

import base64
import itertools
import os
import signal
import threading

import pytest
from PIL import Image

from chi.client import listing
from chi.client.session import SessionClient
from chi.core.errors import SessionError
from chi.sessions import returned, store
from chi.sessions.inbox import input_files
from chi.sessions.sidecar import Sidecar
from tests.support.editor import Wire
from tests.support.harness import CHI, eventually
from tests.support.model_server import Reply, call, run
from tests.support.terminal import ESCAPE, Terminal
from tests.support.web import Web


class FrontEnd:
    """A subclass does what a user of one front end does. `send` waits for no answer."""

    def __init__(self, chi):
        self.chi, self.id = chi, chi.new()
        self.sidecar, self.numbers = Sidecar(self.id), itertools.count()
        self.open()

    def open(self):
        SessionClient(self.sidecar).start()

    def close(self):
        pass

    def until(self, condition):
        return eventually(condition)

    def record(self):
        return store.load(self.sidecar)

    def ended(self, status, after=None):
        """Wait for a turn that ends so, later than `after`. Returns when it ended."""

        def has_ended():
            record = self.record()
            is_new = record.status != "running" and record.ended.ended_at != after
            return is_new and record.last_receipt.get("status") == status

        self.until(has_ended)
        return self.record().ended.ended_at

    def said(self):
        """The user's and the model's words, with the number of images of each."""
        messages = self.record().messages
        spoken = (one for one in messages if one.role in ("user", "model") and one.content)
        return [one.content + " [image]" * len(one.images) for one in spoken]


class InTerminal(FrontEnd):
    def open(self):
        super().open()
        self.screen = Terminal([CHI, "--attach", self.id], cwd=self.chi.workspace)
        self.screen.sees("test:mock")

    def close(self):
        self.screen.close()

    def until(self, condition):
        self.screen.until(condition)

    def send(self, text, file=None):
        self.screen.send(f"{text} @{file}" if file else text)

    def cancel(self, waiting):
        self.screen.sees(f"at the next step: {waiting}").type(ESCAPE)
        self.screen.sees(f"› {waiting}")

    def answer(self, question_id, label):
        self.screen.sees("1. Red").send(label)


class OnPage(FrontEnd):
    def open(self):
        super().open()
        self.web, self.path = Web(self.chi.workspace), f"sessions/{self.id}"

    def close(self):
        self.web.close()

    def send(self, text, file=None):
        line, key = f"{text} @{file}" if file else text, f"key-{next(self.numbers)}"
        for _ in range(2):  # The page sends a line again if it missed the reply.
            assert self.web.post(f"{self.path}/line", line=line, key=key).status_code == 202

    def cancel(self, waiting):
        withdrawn = self.web.post(f"{self.path}/cancel", take_back=True).json()["withdrawn"]
        assert [one["typed"] for one in withdrawn] == [waiting]

    def answer(self, question_id, label):
        assert self.web.post(f"{self.path}/answer", id=question_id, selected=[label]).is_success


class InEditor(FrontEnd):
    def open(self):
        super().open()
        self.wire = Wire(self.chi, "acp")
        self.wire.call("session/resume", sessionId=self.id, cwd=str(self.chi.workspace))

    def send(self, text, file=None):
        blocks = [{"type": "text", "text": f"{text} " if file else text}]
        if file:
            blocks.append({"type": "resource_link", "uri": (self.chi.workspace / file).as_uri()})
        self.wire.start(next(self.numbers), "session/prompt", sessionId=self.id, prompt=blocks)

    def cancel(self, waiting):
        self.wire.write({"method": "session/cancel", "params": {"sessionId": self.id}})
        self.wire.until(lambda message: waiting in str(message))

    def answer(self, question_id, label):
        asked = self.wire.until(lambda one: one.get("method") == "session/request_permission")
        outcome = {"outcome": "selected", "optionId": label}
        self.wire.write({"id": asked["id"], "result": {"outcome": outcome}})


class AsTool(FrontEnd):
    def open(self):
        self.sidecar.set_folders([self.chi.workspace])
        super().open()
        self.wire = Wire(self.chi, "mcp")

    def use(self, tool, **arguments):
        result = self.wire.call("tools/call", name=tool, arguments=arguments)["result"]
        assert result["structuredContent"]["status"] != "error", result

    def send(self, text, file=None):
        message, files = (f"{text} {file}", [file]) if file else (text, [])
        self.use("send", session=self.id, message=message, files=files, timeout=0)

    def cancel(self, waiting):
        self.use("cancel", handle=self.id)

    def answer(self, question_id, label):
        self.use("answer", session=self.id, question=question_id, options=[label])


@pytest.fixture(params=[InTerminal, OnPage, InEditor, AsTool])
def front(request, chi):
    opened = request.param(chi)
    yield opened
    opened.close()


# A program's message is never a command.
typed_in = pytest.mark.parametrize("front", [InTerminal, OnPage, InEditor], indirect=True)


def queue_behind_a_turn(front, server, *lines):
    front.send("Go")
    front.until(lambda: server.requests)
    for count, line in enumerate(lines, 1):
        front.send(line)
        front.until(lambda count=count: len(input_files(front.sidecar)) == count)


def steer(front, server, text, file=None):
    """Start a turn, and send more while the model is still at its first step."""
    queue_behind_a_turn(front, server)
    front.send(text, file)
    front.until(lambda: input_files(front.sidecar))


def test_a_steer_that_is_canceled_never_runs(front, server):
    server.script = [Reply(hold=threading.Event())]
    steer(front, server, "Delete it all")

    front.cancel(waiting="Delete it all")

    front.ended("canceled")
    assert (front.said(), input_files(front.sidecar), len(server.requests)) == (["Go"], [], 1)


def test_a_failed_prompt_leaves_the_history_and_can_be_retried(front, server):
    server.script = [Reply("no such key", status=401)]

    front.send("Hello")

    front.ended("failed")
    assert front.said() == []
    assert [one.prompt for one in returned.messages(front.sidecar)] == ["Hello"]


def test_a_command_gets_a_files_name_and_the_model_its_text(front, workspace):
    (workspace / ".agents/commands").mkdir(parents=True)
    (workspace / ".agents/commands/review.md").write_text("Review $ARGUMENTS with care.")
    (workspace / "a.py").write_text("x = 1\n")

    front.send("/review", "a.py")

    front.ended("answered")
    words, _, file = front.said()[0].replace("@", "").partition("\n\n<file ")
    # A program's message is never a command or a template.
    assert words == ("/review a.py" if isinstance(front, AsTool) else "Review a.py with care.")
    assert file.endswith('a.py">\nx = 1\n</file>')


def test_text_that_starts_with_a_slash_is_a_message(front):
    front.send("/tmp is full")
    first = front.ended("answered")

    front.send(" /undo")

    front.ended("answered", after=first)
    assert front.said() == ["/tmp is full", "ok", "/undo", "ok"]


def test_an_image_in_a_steer_joins_the_running_turn(front, server, workspace):
    Image.new("RGB", (4, 4)).save(workspace / "dot.png")
    gate = threading.Event()
    server.script = [Reply(tools=run("true").tools, hold=gate), "A dot."]
    steer(front, server, "See", "dot.png")

    gate.set()

    front.ended("answered")
    assert [one.replace("@", "") for one in front.said()] == ["Go", "See dot.png [image]", "A dot."]
    assert sum(one.starts_turn for one in front.record().messages) == 1
    assert base64.b64encode((workspace / "dot.png").read_bytes()) in server.requests[1].body


def test_of_two_answers_to_one_question_the_first_counts(chi, front, server):
    server.script = [call("ask_user_question", question="Which?", options=["Red", "Blue"]), "Fine."]
    front.send("Ask me")
    front.until(lambda: listing.info(front.id).waiting_id)
    question_id = listing.info(front.id).waiting_id

    front.answer(question_id, "Blue")
    front.until(lambda: len(server.requests) == 2)
    with pytest.raises(SessionError, match="no question"):
        chi.client.answer(front.id, question_id, "Red")

    front.ended("answered")
    assert "Blue" in server.requests[1].last and "Red" not in server.requests[1].last
    assert front.said() == ["Ask me", "Fine."]


def test_a_killed_worker_is_replaced_and_runs_what_waited(chi, front, server):
    server.script = [Reply(hold=threading.Event()), "Back."]
    steer(front, server, "And this")

    os.kill(chi.pid(front.id), signal.SIGKILL)

    front.ended("answered")
    assert front.said() == ["Go", "And this", "Back."]


@typed_in
@pytest.mark.parametrize("is_killed", [False, True])
def test_queued_commands_and_messages_run_in_their_order(chi, front, server, workspace, is_killed):
    gate = threading.Event()
    server.script = [Reply("Done.", hold=gate), call("write", path="no.txt", content="x"), "No."]
    lines = ["/queue !echo ran >> log", "/queue /read-only on", "/queue Write"]
    queue_behind_a_turn(front, server, *lines)

    os.kill(chi.pid(front.id), signal.SIGKILL) if is_killed else gate.set()

    front.until(lambda: front.said()[-2:] == ["Write", "No."])
    assert (workspace / "log").read_text() == "ran\n"
    assert not (workspace / "no.txt").exists()


@typed_in
def test_a_failed_prompt_comes_back_with_the_steer_that_waited(front, server):
    gate = threading.Event()
    server.script = [Reply("No", status=400, hold=gate)]
    steer(front, server, "with tabs")

    gate.set()

    front.ended("failed")
    assert [one.prompt for one in returned.messages(front.sidecar)] == ["Go\n\nwith tabs"]
    assert (front.said(), input_files(front.sidecar), len(server.requests)) == ([], [], 1)
