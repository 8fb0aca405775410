"""A script's message: what was typed, what was piped, files, images and a schema."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from chi.cli.options import Flag, Flags
from chi.cli.output import warn
from chi.cli.piped import read_named, read_stdin
from chi.client.results import Sent
from chi.client.session import SessionClient
from chi.core.errors import ChiError, UsageError
from chi.core.text import quoted_above
from chi.sessions.inbox import MAX_MESSAGE_BYTES, checked_text

_STDIN_NAMES = ("-", "/dev/stdin", "/dev/fd/0")
_PATHS: dict[str, Any] = {"metavar": "PATH", "multiple": True, "type": click.Path(readable=False)}

schema_option = Flags(
    Flag(
        "--schema",
        metavar="JSON|FILE",
        type=click.Path(readable=False),
        help="Answer with JSON valid under this JSON Schema.",
    )
)
message_options = Flags(
    Flag("--file", "files", **_PATHS, help="Attach a file, as @PATH does."),
    Flag("--image", "images", **_PATHS, help="Attach an image."),
    Flag("--stdin", is_flag=True, help="Wait for piped text, however late it starts."),
    Flag("--no-stdin", is_flag=True, help="Leave standard input alone."),
)


class ScriptMessage:
    """A message from a script.

    Only typed text can name a file or a template; piped text is data.
    """

    def __init__(
        self,
        command: str,
        typed: str | None,
        options: dict[str, Any],
        deadline: float | None,
        *,
        piped_is_message: bool = False,
    ) -> None:
        """Read the message. `chi send` sets `piped_is_message`: any pipe is then waited for.

        Its text may then also be a session command.
        """
        if options["stdin"] and options["no_stdin"]:
            raise UsageError("--stdin and --no-stdin can't be used together")
        self.schema = read_schema(options["schema"])
        self.images = [Path(name).expanduser() for name in options["images"]]
        self._typed, self._piped, self._attached = (typed or "").strip(), "", ""
        if "@" in self._typed or options["files"]:
            self._attach(options["files"], options["dir"] or ".")
        if self.images:
            from chi.client.images import check_images

            check_images(self.images)
        if not (options["no_stdin"] or options["schema"] in _STDIN_NAMES):
            piped = read_stdin(
                command,
                MAX_MESSAGE_BYTES,
                "message",
                deadline,
                patient=piped_is_message or options["stdin"],
                # Node.js gives its child processes a socket in place of a pipe.
                sockets=not piped_is_message or options["stdin"],
            )
            self._piped = piped or ""
        self.text = self._text_with(self._typed)
        if self.text:
            checked_text(self.text)
        # Only a single `line` may be a command, since a piped document may start with `!`.
        is_one_line = "\n" not in self._piped.strip()
        is_bare = not (self.images or options["files"])
        self.line = self._typed if is_bare and not self._piped.strip() else ""
        if is_bare and is_one_line and not self._typed and piped_is_message:
            self.line = self._piped.strip()

    def _attach(self, files: tuple[str, ...], folder: str) -> None:
        from chi.client.creation import existing_folder
        from chi.client.mentions import attach_files, attach_paths

        typed = "" if self._typed.startswith("!") else self._typed
        outgoing = attach_paths(attach_files(typed, existing_folder(folder), warn), files)
        self._attached = outgoing.text.removeprefix(typed)
        self.images += outgoing.images

    def _text_with(self, typed: str) -> str:
        return (quoted_above(self._piped, typed) + self._attached).strip()

    def send(self, session: SessionClient, *, queue: bool, **options: Any) -> Sent:
        """Send the message. One with images gets a turn of its own."""
        text, queue = self._text_with(session.expanded(self._typed)), queue or bool(self.images)
        return session.send(text, self.images, schema=self.schema, queue=queue, **options)


def read_schema(given: str | None) -> Any:
    """Read the value of `--schema`, which is the JSON itself, or names a file or a pipe."""
    if given is None:
        return None
    import json

    from chi.core.json_schema import check_schema

    is_inline = given.lstrip().startswith("{")
    label = "--schema" if is_inline else f"--schema {given}"
    try:
        name = "/dev/stdin" if given == "-" else given.removeprefix("@")
        schema = json.loads(given if is_inline else read_named(name))
        check_schema(schema)
    except ChiError as error:
        raise UsageError(f"{label}: {error}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{label} is not JSON: {error}") from error
    return schema
