"""A session in memory around the real `Window`: no worker, no disk and no server."""

from pathlib import Path
from types import SimpleNamespace

from chi.config.hosts import resolve_model
from chi.config.load import Config
from chi.core.errors import ModelError, ToolError
from chi.core.events import Notice
from chi.core.messages import MODEL, SYSTEM, TOOL_RESPONSE, USER, Message, ToolCall
from chi.engine.agent import Agent
from chi.engine.tool import ToolContext
from chi.features.history.feature import HistoryControls
from chi.models.types import ModelInfo, Reply, Usage
from chi.sessions.record import Record


def finish(coroutine):
    """Run a coroutine that never has to wait."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("it waited")


def read(path, text, **lines):
    return "read", {"path": path, **lines}, text


def edit(path, result="Edited"):
    return "edit", {"path": path, "old_text": "a", "new_text": "b"}, result


def execute(text):
    return "execute", {"command": "make"}, text


def forget(**arguments):
    return "forget_outputs", arguments, None


def recall(**arguments):
    return "recall_history", arguments, None


class _Session:
    def __init__(self, messages, llm_context):
        self.messages, self.rewrites = messages, 0
        self.record = Record("s", "mock", "/project", llm_context=llm_context)
        self.sidecar = SimpleNamespace(path=Path("no-such-sidecar"))

    def append(self, *messages):
        self.messages += messages

    def truncate(self, count):
        self.rewrites += 1
        del self.messages[count:]

    def replace_all(self, messages):
        self.rewrites += 1
        for index, message in messages.items():
            self.messages[index] = message

    def keep(self, key, value):
        self.record.chi[key] = value


class Simulation:
    """It is its own runtime and model. A call is (name, arguments, output); None runs the tool."""

    cwd = Path("/project")

    def __init__(self, window=1_000_000, *, messages=(), config=None, **llm_context):
        self.config = Config({"context": {"status": False}} | (config or {}))
        self.ref = resolve_model(self.config, "mock")
        self.system, self.info = "You are chi.", ModelInfo(window, "server")
        self.session = _Session(list(messages) or [Message(SYSTEM, self.system)], llm_context)
        self.models = self.bus = self
        agent = Agent.of(self)
        agent.add(HistoryControls(agent))
        self.tools, self.window = agent.tools, agent.window
        # None makes the model fail to write one.
        self.summary = "THE SUMMARY"
        # When set, the server counts prompts at this rate.
        self.chars_per_token = None
        self.requests, self.summary_requests, self.notices, self.status = [], [], [], {}
        self._calls = len(self.session.messages)

    def get(self, name=None):
        return self

    async def complete(self, request, emit):
        self.summary_requests.append(request)
        if self.summary is None:
            raise ModelError("HTTP 500", "server")
        return Reply(self.summary)

    def emit(self, event):
        if isinstance(event, Notice):
            self.notices.append(event.text)

    def warn(self, text):
        self.notices.append(text)

    def set_status(self, **values):
        self.status |= values

    @property
    def messages(self):
        return self.session.messages

    def begin(self, prompt="Go on."):
        self.session.append(Message(USER, prompt, turn_id=f"turn{len(self.messages)}"))
        self.window.begin_turn()

    def request(self):
        sent = finish(self.window.prepare(self.system, self.info))
        self.requests.append(sent)
        return sent

    def step(self, *calls, text=""):
        """Returns the last call's result."""
        self.request()
        size = self.window.capacity.fixed_size + self.window.view.size
        counted = self.chars_per_token and round(size / self.chars_per_token)
        self.window.observe(Reply(text, usage=Usage(prompt_tokens=counted)))
        self._calls += len(calls)
        made = [
            ToolCall(f"call{self._calls - n}", name, arguments)
            for n, (name, arguments, _) in enumerate(calls)
        ]
        self.session.append(Message(MODEL, text, tool_calls=tuple(made)))
        output = None
        for call, (_, _, output) in zip(made, calls, strict=True):
            output = self._run(call) if output is None else output
            ids = (self.window.next_output_id(),)
            content = f"[{call.name}]\n{output}"
            self.session.append(Message(TOOL_RESPONSE, content, tool_call_id=call.id, tool_ids=ids))
        return output

    def answer(self, text="Done."):
        self.step(text=text)
        self.window.end_turn(True)

    def turn(self, *calls, prompt="Go on.", answer="Done."):
        """One step for each call."""
        self.begin(prompt)
        for call in calls:
            self.step(call)
        self.answer(answer)

    def results(self):
        """The tool results that a request made now would hold."""
        return [message.text for message in self.request() if message.role == "tool"]

    def _run(self, call):
        try:
            tool, call = self.tools.resolve(call)
            context = ToolContext(self, call.id, self.window.output_cap())
            return finish(tool.run(context, call.arguments)).text
        except ToolError as error:
            return f"Error: {error}"
