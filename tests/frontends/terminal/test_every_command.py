"""What a terminal may expect of every `chi` command."""

import shlex
from contextlib import closing

import click

from chi.cli.main import HELP_STYLE
from chi.cli.root import command as root
from tests.support.harness import CHI
from tests.support.model_server import Reply, call
from tests.support.terminal import Terminal

HOSTILE = "needle\x1b]0;owned\x07\x1b[2J\x9b31m"


def contexts(command=root, name="chi", parent=None):
    context = click.Context(command, parent, name, terminal_width=80, **HELP_STYLE)
    yield context
    if isinstance(command, click.Group):
        for inner in command.list_commands(context):
            yield from contexts(command.get_command(context, inner), inner, context)


def test_every_help_is_short_and_has_an_example_of_that_command():
    helps = {context.command_path: context.get_help() for context in contexts()}
    assert {"chi", "chi sessions list", "chi bundle install", "chi rlm"} <= helps.keys()
    for path, text in helps.items():
        assert len(text.splitlines()) <= 48, path
        assert path in text.partition("Example:")[2], path


def test_no_command_passes_an_escape_sequence_to_a_terminal(chi):
    (chi.config_dir / "memories").mkdir()
    (chi.config_dir / "memories/note.md").write_text(HOSTILE)
    (chi.workspace / "AGENT.md").write_text(HOSTILE)
    chi.server.models = ("mock", HOSTILE)
    asking = call("ask_user_question", question=HOSTILE, options=[HOSTILE, "b"])
    chi.server.script = [HOSTILE, HOSTILE, Reply(HOSTILE, status=400), HOSTILE, asking]
    session = chi.new()
    chi.say(session, HOSTILE)
    commands = [
        f"send --wait -m again {session}",
        f"send --wait -m fail {session}",
        "-p hello --non-interactive",
        f"send --wait --format jsonl -m {shlex.quote(HOSTILE)} {session}",
        f"send --wait -m busy {session}",
        "sessions list --scope all",
        "sessions list --scope all --format json",
        f"sessions show {session}",
        "sessions search needle",
        f"sessions tree {session}",
        f"context add ci --push {session}",
        f"context push ci {session} -m {shlex.quote(HOSTILE)}",
        f"context show ci {session}",
        "memory show note",
        "memory search needle",
        "models",
        "prompt",
        f"sessions show {shlex.quote(HOSTILE)}",
    ]
    script = "".join(f"{shlex.quote(CHI)} {command}; echo ====; " for command in commands)
    with closing(Terminal(["sh", "-c", script], cwd=chi.workspace)) as screen:
        screen.until(lambda: screen.process.poll() is not None, timeout=100).exit_code()
    for command, output in zip(commands, screen.raw.decode().split("===="), strict=False):
        assert not set(output) & set("\x1b\x07\x9b"), command
        assert "needle" in output or command.startswith(("context add", "context push")), (
            command,
            output,
        )
