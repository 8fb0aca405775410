"""Formats a call's output for a person, in full or as its last lines."""

from __future__ import annotations

from pathlib import Path

from chi.client.view.items import Call, Command
from chi.core.text import output_text
from chi.core.tool_results import infer_facts, own_lines

_LAST_LINES = 100


def full_output(call: Call) -> str:
    """Return the whole output, including what the model didn't see, if its files still exist."""
    if call.output is None or call.text:
        return call.text
    try:
        streams = {
            Path(path).suffix[1:]: output_text(Path(path).read_bytes()) for path in call.saved
        }
    except OSError:
        return call.output
    if not streams:
        return call.output
    blocks = [f"{name}:\n" + text.removesuffix("\n") for name, text in streams.items()]
    if sum(text.count("\n") + 1 for text in streams.values()) < (call.lines or 0):
        blocks += ["[the rest was not saved; it ended so]", *output_lines(call)[-_LAST_LINES:]]
    ending = output_lines(call)[0] if call.exit_code is None else f"exit: {call.exit_code}"
    return "\n".join([*blocks, ending])


def command_output(command: Command) -> tuple[str, int | None]:
    """Return a command's text and exit code, without the wrapping that the model reads."""
    facts = infer_facts("execute", command.text) if command.line.startswith("!") else None
    if facts is None or facts.exit_code is None:
        return command.text.rstrip(), None
    return "\n".join(own_lines(command.text, facts.status, facts.exit_code)), facts.exit_code


def command_text(command: Command) -> str:
    """Return a command's text, plus its exit code if it failed or printed nothing."""
    text, code = command_output(command)
    return text if code is None or (text and not code) else f"{text}\nexit: {code}".lstrip("\n")


def output_lines(call: Call) -> list[str]:
    """Return the tool's own output so far, without the lines that chi adds."""
    if call.output is None or call.text:
        return call.text.splitlines()
    return own_lines(call.output, call.status, call.exit_code)
