"""What a script can watch of a running turn: `--stream` and `--progress`."""

from __future__ import annotations

from typing import TextIO

from chi.cli.output import warn, write
from chi.client.connection import Json
from chi.core.text import one_line

_LABEL_WIDTH = 120
_LONG_PROMPT_TOKENS = 500


class StreamedText:
    """Prints each reply as it comes, trimmed as a finished answer is."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._shown: list[str] = []
        # Trailing whitespace is held back until more text follows it.
        self._blanks = ""
        self._last_reply = ""

    def hear(self, frame: Json) -> None:
        if frame["type"] == "text_delta":
            text = self._blanks + frame["text"] if self._shown else frame["text"].lstrip()
            shown = text.rstrip()
            self._blanks = text[len(shown) :]
            if shown:
                self._shown.append(shown)
                write(shown, self._stream)
        elif frame["type"] == "text_discarded" and self._shown:
            self.end_reply()
            warn(f"(that text was dropped: {frame['reason']})")
        elif frame["type"] in ("generation_started", "generation_finished") and frame["step"]:
            self.end_reply()

    def end_reply(self) -> None:
        if self._shown:
            self._last_reply, self._shown = "".join(self._shown), []
            write("\n", self._stream)

    def has_shown(self, answer: str) -> bool:
        return self._last_reply == answer.strip()


def show_progress(frame: Json) -> None:
    if frame["type"] == "tool_started":
        warn(f"• {frame['name']} {one_line(frame['label'], _LABEL_WIDTH)}".rstrip())
    elif frame["type"] == "tool_finished" and frame["status"] != "ok":
        why = one_line(frame["output"].removeprefix("Error: "), _LABEL_WIDTH)
        warn(f"✕ {frame['name']} {frame['status']}: {why}")
    elif frame["type"] == "tool_finished" and frame.get("exit_code"):
        warn(f"✕ {frame['name']} exited {frame['exit_code']}")
    elif frame["type"] == "progress" and frame["parent"] is None and frame["state"] == "running":
        warn(f"• {one_line(frame['label'], _LABEL_WIDTH)}")
    elif frame["type"] == "prompt_read" and frame["total"] >= _LONG_PROMPT_TOKENS:
        warn(f"reading the prompt: {frame['tokens']:,} of {frame['total']:,} tokens")
    elif frame["type"] == "notice" and frame["level"] == "info":
        warn(frame["text"])
