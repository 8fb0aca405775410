"""Scripted roots and leaves for the RLM engine, and a way to see what it leaves behind."""

import json
import re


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


def is_guided(request):
    return request.last.startswith("Text:\n")


def reading(leaf):
    """Guided mode's leaves, from a reply or a function of the request."""
    return lambda request: json.dumps({"answer": leaf(request) if callable(leaf) else leaf})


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
