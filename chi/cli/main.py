"""Finding the command, running it, and turning failures into messages and exit codes."""

from __future__ import annotations

import io
import os
import sys
from typing import Any

import click

from chi.cli.commands import COMMANDS, find_command
from chi.cli.output import warn
from chi.core.errors import ChiError, UsageError, describe

HELP_STYLE: dict[str, Any] = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
_MESSAGE_FLAGS = {"chi": "-p", "chi scratch": "-p", "chi send": "-m", "chi map": "-m"}
# Commands of a session that people also try in a shell.
_SESSION_COMMANDS = ("diff", "undo", "redo")
_BROKEN_PIPE = 141


def run(arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:], "--help"]
    is_subcommand = bool(arguments) and not arguments[0].startswith("-")
    name = f"chi {arguments[0]}" if is_subcommand else "chi"
    try:
        code = _invoke(name, arguments[1:] if is_subcommand else arguments)
        if sys.stdout:
            sys.stdout.flush()
        return code
    except BrokenPipeError:
        # Otherwise Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return _BROKEN_PIPE
    except click.Abort:
        return 130
    except click.ClickException as error:
        message = _with_message_flag(name, error)
        return _fail(name, message, error.exit_code, getattr(error, "ctx", None))
    except ChiError as error:
        return _fail(name, str(error), error.exit_code, None)
    except Exception as error:
        if os.environ.get("CHI_TRACEBACK"):
            raise
        hint = "" if isinstance(error, OSError) else " (a bug; CHI_TRACEBACK=1 shows where)"
        return _fail(name, describe(error) + hint, 1, None)


def _invoke(name: str, arguments: list[str]) -> int:
    if name == "chi":
        from chi.cli.root import command as root

        if "_CHI_COMPLETE" in os.environ:
            from chi.cli import shells

            shells.register()
            root.main(prog_name=name, **HELP_STYLE)
        command: click.Command | None = root
    elif (command := find_command(name.removeprefix("chi "))) is None:
        raise _UnknownCommandError(name.removeprefix("chi "))
    assert command
    wants_group_help = isinstance(command, click.Group) and arguments[1:] == ["help"]
    if arguments == ["help"] or (wants_group_help and arguments[0] != "search"):
        arguments = [*arguments[:-1], "--help"]
    try:
        with command.make_context(name, arguments, None, **HELP_STYLE) as context:
            try:
                result = command.invoke(context)
            except UsageError as error:
                raise click.UsageError(str(error), context) from error
    except click.exceptions.Exit as leaving:
        return leaving.exit_code
    return result if type(result) is int else 0


class _UnknownCommandError(ChiError):
    def __init__(self, word: str) -> None:
        from chi.core.text import nearest

        guess = nearest(word.lower(), list(COMMANDS))
        hint = f'to send a prompt, use chi -p "{word}"' if " " in word else ""
        hint = f"did you mean chi {guess}?" if guess else hint
        if word in _SESSION_COMMANDS:
            hint = f"type /{word} in a session, or run chi send --last --wait -m /{word}"
        super().__init__(f"unknown command {word} (see chi --help)" + (hint and f"; {hint}"))


def _with_message_flag(name: str, error: click.ClickException) -> str:
    """Add a hint when the user mixed up `-p` and `-m`, or left the flag out."""
    message, flag = error.format_message(), _MESSAGE_FLAGS.get(name)
    guessed = getattr(error, "option_name", "") in ("-p", "--prompt", "-m", "--message")
    if flag and (guessed or message.startswith("Got unexpected extra argument")):
        return f"{error.message.rstrip('.')}; here a message goes after {flag}"
    return message


def _fail(name: str, message: str, code: int, context: click.Context | None) -> int:
    # As in samagotchi, the two commands that open a chat exit 1 on any failure, bad usage included.
    if name in ("chi", "chi scratch") or message.startswith("unknown command "):
        warn(f"Error: {message}" + (f" (see {name} --help)" if context else ""))
        return 1
    if context is None:
        warn(f"{name}: {message}")
    elif message.startswith("Usage: "):
        warn(message)
    else:
        path = context.command_path
        warn(f"{path}: {message}\n{context.get_usage()}\nSee {path} --help.")
    return code
