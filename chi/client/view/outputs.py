"""A call's output for a person: all of it, or its last lines."""

from __future__ import annotations

from pathlib import Path

from chi.client.view.items import Call
from chi.core.text import output_text
from chi.core.tool_results import own_lines


def full_output(call: Call) -> str:
    """With what the model wasn't shown, while the files that hold it last."""
    if call.output is None or call.text:
        return call.text
    try:
        saved = [f"\n{path}:\n{output_text(Path(path).read_bytes())}" for path in call.saved]
    except OSError:
        return call.output
    if not saved:
        return call.output
    return "\n".join([*saved, f"\nWhat the model was given:\n{call.output}"]).lstrip("\n")


def output_lines(call: Call) -> list[str]:
    """What the tool itself said, so far or in the end."""
    if call.output is None or call.text:
        return call.text.splitlines()
    return own_lines(call.output, call.status, call.exit_code)
