"""The names, descriptions and schemas of the tools that `chi mcp` offers."""

from __future__ import annotations

from chi.frontends.jsonrpc import Json

# Clients built on the TypeScript SDK give up on a call after 60 s, progress or not.
WAIT_SECONDS = 45

INSTRUCTIONS = (
    "chi runs the user's own model, usually a small local one. Hand it bulk reading and simple "
    "chores to save your context, and check what matters. Paths are absolute, or relative to the "
    "first of the folders that it may use: {}. A result with the status `running` has a `handle` "
    "to give to `wait`."
)


def _text(description: str) -> Json:
    return {"type": "string", "minLength": 1, "description": description}


def _texts(description: str) -> Json:
    return {"type": "array", "items": {"type": "string"}, "description": description}


def _object(description: str) -> Json:
    return {"type": "object", "additionalProperties": True, "description": description}


_HANDLE = _text("A result's `handle`, or a session's id.")
_SCHEMA = _object("A JSON Schema that the answer must fit; its value comes as `data`.")
_TIMEOUT = {
    "type": "number",
    "minimum": 0,
    "description": f"Seconds to wait before returning `running`; {WAIT_SECONDS} at most.",
}
_RESULT = {
    "type": "object",
    "properties": {
        "status": _text("answered, running, question, canceled, partial, failed, error and so on."),
        "text": {"type": "string", "description": "The answer; while `running`, its next part."},
        "detail": {"type": "string", "description": "Why there is no answer yet, or none."},
        "session_id": _text("For `send`, to go on in the same conversation."),
        "handle": _text("For `wait` and `cancel`."),
        "question": _object("For `answer`: its id, kind, text and options."),
        "results": {"type": "array", "items": _object("One item's result, from `map`.")},
    },
    "required": ["status"],
    "additionalProperties": True,
}


def _tool(
    name: str, description: str, required: list[str], reads_only: bool, **fields: Json
) -> Json:
    arguments = {"properties": fields, "required": required, "additionalProperties": False}
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", **arguments},
        "outputSchema": _RESULT,
        "annotations": {"readOnlyHint": reads_only},
    }


_ALL = [
    _tool(
        "send",
        "Give a task or a question to chi's agent, which can read, edit and run things in the "
        "folder. It sees nothing of your conversation, so say all that it needs.",
        ["message"],
        False,
        message=_text("The task."),
        session=_text("An earlier result's `session_id`, to go on there. Else a new one starts."),
        dir=_text("The folder of a new session."),
        files=_texts("Files or globs to attach: text, images or documents."),
        schema=_SCHEMA,
        read_only={"type": "boolean", "description": "Let the session change no file from now on."},
        timeout=_TIMEOUT,
    ),
    _tool(
        "wait",
        "Go on waiting for work that was `running`.",
        ["handle"],
        True,
        handle=_HANDLE,
        timeout=_TIMEOUT,
    ),
    _tool(
        "answer",
        "Answer a session's `question`, and wait for what follows. You may deny an approval, "
        "but only the user can allow one.",
        ["session", "question"],
        False,
        session=_text("The result's `session_id`."),
        question=_text("The question's `id`."),
        options=_texts("The labels of the chosen options."),
        text={"type": "string", "description": "An answer in words, or the reason for a denial."},
        timeout=_TIMEOUT,
    ),
    _tool(
        "cancel",
        "Stop running work. What it has done so far stays.",
        ["handle"],
        False,
        handle=_HANDLE,
    ),
    _tool(
        "rlm",
        "Answer one question over files or folders of any size, such as logs, documents or a "
        "repository, without reading them yourself.",
        ["question"],
        True,
        question=_text("What to find out."),
        sources=_texts("Files, folders or globs; the first folder by default."),
        timeout=_TIMEOUT,
    ),
    _tool(
        "map",
        "Ask the same of each of many files or texts, to classify, extract or sum up. The model "
        "has no tools. Results come in order, each once: while `running`, `wait` brings the next.",
        ["prompt"],
        True,
        prompt=_text("What to ask of each."),
        files=_texts("Files or globs; each file is an item."),
        items=_texts("Texts, each an item."),
        schema=_SCHEMA,
        timeout=_TIMEOUT,
    ),
]
TOOLS = {tool["name"]: tool for tool in _ALL}
