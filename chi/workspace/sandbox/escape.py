"""How a command asks to run outside the sandbox."""

import re

# In the command and not a parameter, so that tool schemas are the same with and without a sandbox.
ESCAPE = "CHI_SANDBOX=off"


def without_escape(command: str) -> str | None:
    """The rest of a command that asks to run outside; None for any other."""
    asked = re.match(rf"\s*{ESCAPE}(?:\s*(?:;|&&)\s*|\s+)", command)
    return command[asked.end() :] if asked else None
