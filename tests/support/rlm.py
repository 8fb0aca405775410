"""Scripted roots and leaves for the RLM engine, and a way to see what it leaves behind."""

import json
import re
from pathlib import Path


def block(code):
    return f"```repl\n{code}\n```"


def submit(expression):
    return block(f'answer["content"] = {expression}\nanswer["ready"] = True')


def task_of(request):
    """The task of a run's turn; None for a leaf."""
    if request.messages[0]["role"] != "system":
        return None
    return re.search(r"<task>\n(.*?)\n</task>", request.messages[1]["content"], re.DOTALL)[1]


def is_leaf(request):
    return request.messages[0]["role"] != "system"


def kind_of(request):
    """Which of guided mode's questions a request is: the name of its file in `wording/`."""
    if "According to the text above" in request.last:
        return "answer"
    start = request.messages[0]["content"][:80]
    files = (Path(__file__).parents[2] / "plugins/rlm/wording").glob("*.md")
    stems = (file.stem for file in files if file.read_text().startswith(start))
    return next((stem.removesuffix("-bare").removesuffix("-loose") for stem in stems), None)


def guided(asks_for="a summary of lines", **replies):
    """Guided mode's leaves. Each kind has a reply, or a function of the request that gives one."""

    def reply(request):
        kind = kind_of(request).removesuffix("-lines")
        given = replies.get(kind.replace("-", "_"), "unknown")
        said = given(request) if callable(given) else given
        return (
            said
            if kind in ("answer", "sql")
            else json.dumps({"asks_for": asks_for, "answer": said})
        )

    return reply


def scripted(runs, leaf=lambda request: request.last.upper()):
    """`runs` maps a task to its replies, one a turn; the last repeats. A list serves any task."""

    def reply(request):
        if is_leaf(request):
            return leaf(request)
        replies = runs[task_of(request)] if isinstance(runs, dict) else runs
        turn = re.search(r"Turn (\d+) of \d+\.$", request.last)
        return replies[min(int(turn[1]), len(replies)) - 1 if turn else -1]

    return reply


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def temporary_files(home):
    return list(home.glob(".cache/samagotchi/plugins/rlm/runs/*"))
