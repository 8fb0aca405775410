"""The one way in which a command is started: a model's, the user's, a task's or a source's."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import IO, NamedTuple, Protocol

SHELL = ("/bin/zsh", "--emulate", "sh", "-c") if sys.platform == "darwin" else ("/bin/sh", "-c")

# Takes the words, the environment and further descriptors to hand on.
Spawn = Callable[[Sequence[str], Mapping[str, str], Sequence[int]], Popen[bytes]]


class Confinement(Protocol):
    def start(self, command: Command, spawn: Spawn) -> Popen[bytes]:
        """Call `spawn` so that what it starts is confined, or raise."""

    def notes(self, output: str, *, failed: bool) -> list[str]:
        """Once the command has ended: what its author should know of the confinement."""


class Command(NamedTuple):
    words: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    confinement: Confinement | None = None


def shell(script: str) -> tuple[str, ...]:
    """The words that have the shell run `script`."""
    return (*SHELL, script)


def bash(script: str) -> tuple[str, ...]:
    """As `shell`, with bash where there is one: it is the language that models write."""
    program = shutil.which("bash")
    # Under ssh, even `bash -c` would read ~/.bashrc.
    return (program, "--norc", "-c", script) if program else shell(script)


def start(
    command: Command,
    *,
    under: Sequence[str] = (),
    stdin: int | IO[bytes] = DEVNULL,
    output: int = DEVNULL,
    pass_fds: Sequence[int] = (),
) -> Popen[bytes]:
    """In a session of its own: it has no terminal, and `stopping.stop` finds all that it starts.

    `under` is a program of chi's that is given the command's words, and runs them.
    """

    def spawn(words: Sequence[str], env: Mapping[str, str], fds: Sequence[int]) -> Popen[bytes]:
        return Popen(
            [*under, *words],
            cwd=command.cwd,
            env=env,
            stdin=stdin,
            stdout=output,
            stderr=output,
            bufsize=0,
            pass_fds=[*pass_fds, *fds],
            start_new_session=True,
        )

    if command.confinement:
        return command.confinement.start(command, spawn)
    return spawn(command.words, command.env, ())
