"""A session whose model makes the tool calls that a test names, through a real worker."""

import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from chi.client.connection import connect
from chi.client.session import SessionClient
from chi.sessions.sidecar import Sidecar
from tests.support.harness import eventually, is_running
from tests.support.model_server import Reply

_NO_PROCESS = 2**22 + 1


class Agent:
    def __init__(self, chi, **options):
        self.chi, self.id = chi, chi.new(**options)

    def start(self, *calls):
        """Begin a turn whose one step makes `calls`, each a name and its arguments."""
        self.chi.server.script = [Reply(tools=list(calls)), "done"]
        return self.chi.client.send(self.id, "go")

    def finish(self, sent):
        """What the model read from the calls of the last step."""
        outcome = self.chi.client.wait(sent, timeout=60)
        assert outcome.status == "answered", outcome
        return last_results(self.chi.server.requests[-1])

    def use(self, name, /, **arguments):
        return self.finish(self.start((name, arguments)))[0]

    def run(self, command, **more):
        return self.use("execute", command=command, **more)

    def asked(self, name, /, **arguments):
        """The question that the call raises. The turn waits until `answer`."""
        self._sent = self.start((name, arguments))
        outcome = self.chi.client.wait(self._sent, timeout=60)
        assert outcome.status == "question", last_results(self.chi.server.requests[-1])
        self._question = outcome.question
        return outcome.question

    def answer(self, *options, text=""):
        """As a person at a terminal. Returns the call's result."""
        answer_as_person(self.id, self._question["id"], *options, text=text)
        return self.finish(self._sent)[0]

    def command(self, line):
        """A session command's output, or why it failed."""
        outcome = self.chi.ask(self.id, line)
        return outcome.text if outcome.status == "command" else f"failed: {outcome.detail}"

    def command_as_person(self, line):
        """Of a session whose worker runs."""
        with connect(Sidecar(self.id)) as connection:
            return connection.request("command", None, line=line, by_agent=False)["text"]


def answer_as_person(session_id, question_id, *options, text=""):
    with connect(Sidecar(session_id)) as connection:
        assert SessionClient(connection.sidecar, attended=True, connection=connection).answer(
            question_id, options, text
        )


def last_results(request):
    """The newest run of tool results in a request, without their `[name]` lines."""
    results = []
    for message in reversed(request.messages):
        if message["role"] == "tool":
            results.insert(0, message["content"].partition("\n")[2])
        elif results:
            break
    return results


def written_pid(path):
    """The process whose pid a command is about to write to `path`, as this process knows it."""
    pid = int(eventually(lambda: path.exists() and path.read_text().strip()))
    if sys.platform != "linux":
        return pid
    # In the sandbox, processes have numbers of their own.
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            numbers = re.search(r"NSpid:(.*)", (process / "status").read_text())[1].split()
            if int(numbers[-1]) == pid and (process / "cwd").readlink() == path.parent:
                return int(process.name)
    return _NO_PROCESS


def has_ended(pid):
    return eventually(lambda: not is_running(pid))


def git(folder, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    command = ["git", "-C", str(folder), *identity, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
