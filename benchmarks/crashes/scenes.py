"""What a worker is doing when it is killed, and what must be true afterwards."""

import io
import os
import shutil
from collections import Counter

from PIL import Image

from benchmarks.bench import long_session
from chi.client import control
from chi.sessions import retention, store
from chi.sessions.sidecar import Sidecar, names_in
from tests.support.crashes import kill_once, last_typed_line, marking_model
from tests.support.harness import eventually
from tests.support.model_server import Reply, call
from tests.support.records import check_schema
from tests.support.strict import check_strict

FILES = 25
SUMMARY = "Notes on all that was said."


def scripted_model(request):
    if "tools" not in request.json:
        return SUMMARY
    if not isinstance(request.last, str):
        return "A dot."
    prompts = (one for one in reversed(request.messages) if one["role"] == "user")
    verb, _, rest = last_typed_line(next(prompts)).partition(" ")
    if request.messages[-1]["role"] == "user":
        if verb == "build":
            paths = [f"d{n % 3}/{n}.txt" for n in range(FILES)]
            edit = {"old_text": "old", "new_text": "new"}
            edits = [("edit", {"path": path} | edit) for path in paths[::2]]
            writes = [("write", {"path": path, "content": "new"}) for path in paths[1::2]]
            return Reply(tools=edits + writes)
        if verb == "save":
            return call("write", path="saved.txt", content=rest)
        if verb == "assign":
            return call("delegate", task=f"task {rest}")
    return marking_model(request)


class Scene:
    """One session. `play` returns what the waiter heard, or None if nothing was killed."""

    # Of the sessions.
    share = 4
    # The most changes that this kind of work has been seen to make.
    changes = 40

    def __init__(self, chi, countdown, chance):
        self.chi, self.countdown, self.chance, self.slowest = chi, countdown, chance, 0
        self.id = self.prepare()

    def prepare(self):
        return self.chi.new()

    def messages(self, session_id=None):
        return store.load(Sidecar(session_id or self.id)).messages

    def killed(self, line, **options):
        """Send a line, with a kill somewhere in its work. The outcome, and whether one came."""
        self.chi.say(self.id, "/model", queue=True)  # So that a worker is up, and idle.
        kind, length = type(self), self.chance.randint(1, self.changes + self.changes // 8)
        self.countdown.arm(length)
        outcome = self.chi.ask(self.id, line, queue=True, **options)
        left, victim = self.countdown.disarm()
        if victim:
            eventually(lambda: not os.path.exists(f"/proc/{victim}"))  # Its locks last till then.
        kind.changes = max(kind.changes, length) if victim else max(length - left, 8)
        assert victim or outcome.exit_code == 0, outcome
        return outcome, bool(victim)

    def goes_on(self, number):
        """The next message works, on a history that the strictest server would take."""
        line = f"check {number}"
        assert self.chi.ask(self.id, line, queue=True).status == "answered"
        check_strict(self.chi.server.requests[-1].messages)
        check_schema(self.chi.saved(self.id))
        assert not list(self.chi.sessions_dir.glob(f".{self.id}*"))

    def check_report(self, line, outcome):
        """Answered exactly if the answer is on disk, and the same again for the same key."""
        again = self.chi.ask(self.id, line, key=line, queue=True)
        texts = [message.content for message in self.messages()]
        answer = f"answer to {line}"
        assert (again.status, again.text) == (outcome.status, outcome.text), (outcome, again)
        assert texts.count(line) == 1
        if outcome.status == "answered":
            assert texts.count(answer) == 1 and outcome.text.startswith("answer to")
            assert "previous turn failed" not in "".join(texts[texts.index(line) :])
        else:
            assert outcome.status == "worker_gone" and answer not in texts, outcome

    def clear(self):
        for name in names_in(self.chi.sessions_dir):
            if name.endswith(".json"):
                control.delete(Sidecar(name.removesuffix(".json")), force=True)
        retention.prune(retention.RetentionPolicy(0, 0, tests_only=True))
        assert not os.listdir(self.chi.sessions_dir)
        shutil.rmtree(self.chi.workspace)
        self.chi.workspace.mkdir()
        self.chi.server.requests.clear()


class Steps(Scene):
    """Commands, and a message that joins them. This kill comes from outside, at any moment."""

    share = 1

    def play(self, number):
        status, delay = kill_once(self.chi, self.id, number, self.chance)
        self.slowest = max(self.slowest, delay)
        return status


class TurnEnd(Scene):
    """A turn from its first write to its last."""

    share = 6

    def play(self, number):
        line = f"{self.chance.choice(('say', 'save'))} {number}"
        outcome, was_killed = self.killed(line, key=line)
        self.check_report(line, outcome)
        self.goes_on(number)
        return was_killed and outcome.status


class Compaction(Scene):
    """By `/compact`, or because a turn finds the window full."""

    def prepare(self):
        self.chi.configure(models={"test:small": {"window_tokens": 8000}})
        session_id = long_session(self.chi, 4)
        self.chi.say(session_id, "/model test:small")
        return session_id

    def play(self, number):
        for turn in "ab":
            self.chi.say(self.id, f"{'Leeks and beans. ' * 350}\nsay {number}{turn}")
        before = [message.content for message in self.messages()[1:]]
        line = self.chance.choice(("/compact", f"{'More leeks. ' * 600}\nsay {number}"))
        outcome, was_killed = self.killed(line)
        assert [one.content for one in self.messages()[1 : len(before) + 1]] == before
        answered = any(one.content == f"answer to say {number}" for one in self.messages())
        assert answered == (outcome.status == "answered")
        self.goes_on(number)
        sent = self.chi.server.requests[-1].body.decode()
        assert "with no summary" not in sent
        assert SUMMARY in sent or (f"say {number}a" in sent and outcome.status != "command")
        return was_killed and outcome.status


class Undo(Scene):
    """Files and messages go back or forth together, and no temporary file stays."""

    changes = 200

    def prepare(self):
        for number in range(0, FILES, 2):
            (folder := self.chi.workspace / f"d{number % 3}").mkdir(exist_ok=True)
            (folder / f"{number}.txt").write_text("old")
        self.states = {False: self.files()}
        session_id = self.chi.new()
        self.chi.say(session_id, "build it")
        self.states[True], self.built = self.files(), True
        assert list(self.states[True].values()) == ["new"] * FILES
        return session_id

    def files(self):
        return {path: path.read_text() for path in self.chi.workspace.rglob("*") if path.is_file()}

    def play(self, number):
        outcome, was_killed = self.killed("/undo" if self.built else "/redo")
        self.chi.say(self.id, "/model")
        built = any(message.content == "build it" for message in self.messages())
        assert self.files() == self.states[built]
        assert outcome.status == "worker_gone" or (outcome.status, built) == (
            "command",
            not self.built,
        )
        assert sum(one.role == "tool_response" for one in self.messages()) == FILES * built
        self.built = built
        return was_killed and outcome.status


class Fork(Scene):
    """A fork is whole, or `clean` leaves nothing of it."""

    def prepare(self):
        data, picture = io.BytesIO(), self.chi.workspace / "dot.png"
        Image.new("RGB", (4, 4)).save(data, "png")
        picture.write_bytes(data.getvalue())
        session_id = self.chi.new(read_only=True)
        self.chi.say(session_id, "say what this is", images=[picture])
        return session_id

    def play(self, number):
        before = [message.content for message in self.messages()]
        outcome, was_killed = self.killed("/fork")
        retention.prune(retention.RetentionPolicy(0, 0, tests_only=True))
        names = Counter(name.removesuffix(".json") for name in os.listdir(self.chi.sessions_dir))
        self.chi.say(self.id, "/model")
        forks = [Sidecar(name) for name in names if self.id not in name]
        assert len(forks) == 1 or (not forks and outcome.status == "worker_gone"), outcome
        for fork in forks:
            assert names[fork.id] == 2 and fork.read_only and len(names_in(fork.images)) == 1
            assert [message.content for message in self.messages(fork.id)] == before
            store.remove(fork)
        assert [message.content for message in self.messages()] == before
        return was_killed and outcome.status


class Delegate(Scene):
    """The parent dies or the child does. An answer that the child saved reaches the parent."""

    share, changes = 3, 150

    def play(self, number):
        line, known = f"assign {number}", set(names_in(self.chi.sessions_dir))
        outcome, was_killed = self.killed(line, key=line)
        new = set(names_in(self.chi.sessions_dir)) - known
        children = [Sidecar(name[:-5]) for name in new if name.endswith(".json")]
        self.check_report(line, outcome)
        assert len(children) <= 1
        for child in children:
            eventually(lambda child=child: not (child.owner() and self.is_working(child)))
            answer = f"answer to task {number}"
            if answer in [message.content for message in self.messages(child.id)]:
                eventually(lambda answer=answer: self.hears(f"answered\n---\n{answer}", number))
                assert not self.hears(f"{child.id}\nstatus: worker_gone")
            else:
                assert not names_in(child.input) or eventually(
                    lambda c=child: self.starts(c, number)
                )
            control.stop(child)
        self.goes_on(number)
        return was_killed and outcome.status

    def is_working(self, child):
        return names_in(child.input) or store.load(child).open_turn

    def starts(self, child, number):
        self.goes_on(number)
        return not names_in(child.input)

    def hears(self, text, number=None):
        """With `number`, a parent that hasn't heard yet gets a turn in which it may."""
        heard = any(text in message.content for message in self.messages())
        if not heard and number is not None:
            self.goes_on(number)
        return heard


SCENES = (Steps, TurnEnd, Compaction, Undo, Fork, Delegate)
