"""What the strictest chat servers demand of a request, and a server with a real window."""

import json

from tests.support.model_server import Reply


def as_wire(messages):
    """`ChatMessage`s in the shape of a chat request."""
    return [
        {
            "role": message.role,
            "content": message.text,
            "tool_call_id": message.call_id,
            "tool_calls": [
                {"id": c.id, "function": {"name": c.name, "arguments": json.dumps(c.arguments)}}
                for c in message.calls
            ],
        }
        for message in messages
    ]


def check_strict(messages):
    """Fails unless roles alternate and every call is well formed and answered at once."""
    if messages[0]["role"] == "system":
        messages = messages[1:]
    previous, waiting, seen = None, [], set()
    for message in messages:
        role, calls = message["role"], message.get("tool_calls") or []
        if role == "tool":
            assert waiting and message["tool_call_id"] == waiting.pop(0), "a result with no call"
        else:
            assert not waiting, "a call with no result"
            allowed = {"user": (None, "assistant"), "assistant": ("user", "tool")}
            assert previous in allowed[role], f"{role} after {previous}"
            assert message["content"] or calls, f"an empty {role} message"
        for call in calls:
            assert call["id"] and call["id"] not in seen, "a call id is missing or repeated"
            assert call["function"]["name"]
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            seen.add(call["id"])
            waiting.append(call["id"])
        previous = role
    assert previous in ("user", "tool") and not waiting, "nothing to answer"


def is_summary(request):
    return request.last.rpartition("</conversation>")[2].strip().startswith("Write the notes")


class SmallServer:
    """A script for `ModelServer` that counts tokens and refuses what llama.cpp would."""

    def __init__(self, window, answer="ok", summary="THE SUMMARY", chars_per_token=3.2):
        self.window, self.answer, self.summary = window, answer, summary
        self.chars_per_token = chars_per_token
        self.refused, self.summaries, self.answered = [], [], []

    def __call__(self, request):
        check_strict(request.messages)
        tokens = int(len(request.body) / self.chars_per_token)
        if tokens >= self.window:
            self.refused.append(request)
            return self.refusal(tokens)
        summarising = is_summary(request)
        (self.summaries if summarising else self.answered).append(request)
        reply = self.summary if summarising else self.answer
        reply = reply(request) if callable(reply) else reply
        reply = Reply(reply) if isinstance(reply, str) else reply
        reply.usage = (tokens, len(reply.text) // 3 + 1)
        return reply

    def refusal(self, tokens):
        error = {
            "code": 400,
            "message": f"request ({tokens} tokens) exceeds the available context size",
            "type": "exceed_context_size_error",
            "n_prompt_tokens": tokens,
            "n_ctx": self.window,
        }
        headers = {"Content-Type": "application/json"}
        return Reply(status=400, raw=json.dumps({"error": error}), headers=headers)
