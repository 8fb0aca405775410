"""A scripted model for the `lean` scaffold, which asks many narrow questions in one turn."""

from chi.core import paths

PROMPTS = {
    path.read_text().partition("\n")[0]: path.stem
    for path in (paths.bundled("share") / "prompts/guided").iterdir()
}


def replying(message, command, **replies):
    """A server's script. A reply is named after the prompt that it answers, and may be a list."""
    asks = message.endswith("?") or command == "chat"
    kind = '"question"' if asks else '"instruction"'
    replies = {"kind": kind, "look": command, "act": command, "talk": "Hello"} | replies

    def reply(request):
        scripted = replies.get(PROMPTS.get(request.messages[0]["content"], "talk"), "unscripted")
        if isinstance(scripted, list):
            return scripted.pop(0) if len(scripted) > 1 else scripted[0]
        return scripted

    return reply
