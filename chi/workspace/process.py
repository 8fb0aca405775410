"""The one way in which a command is started: a model's, the user's, a task's or a source's."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import IO, Any, NamedTuple, Protocol

SHELL = ("/bin/zsh", "--emulate", "sh", "-c") if sys.platform == "darwin" else ("/bin/sh", "-c")


class Spawner(NamedTuple):
    """Starts processes for one command."""

    # Given the words, and more descriptors to pass on.
    spawn: Callable[[Sequence[str], Sequence[int]], Popen[bytes]]
    # For a process that ended before it ran the command.
    discard: Callable[[Popen[bytes]], None]


class WriteWatcher(Protocol):
    def starting(self) -> AbstractContextManager[Callable[[], None]]:
        """Gives a function that puts the calling thread, and all that it starts, under watch."""


class Launch(NamedTuple):
    """What is really started for a command. It can be pickled, for a task's runner."""

    words: Sequence[str]
    env: Mapping[str, str]
    descriptors: Sequence[int] = ()
    # Confines the thread that calls it, and all that this thread then starts.
    restrict: Callable[[], None] | None = None
    # Starts `words` inside another program, which may take several tries.
    wrapper: Callable[[Spawner, Sequence[str]], Popen[bytes]] | None = None
    watcher: WriteWatcher | None = None

    def start(
        self,
        under: Sequence[str] = (),
        on_discard: Callable[[int], None] = lambda pid: None,
        **options: Any,
    ) -> Popen[bytes]:
        """`options` are those of `Popen`. `on_discard` gets the pid of each try that failed."""
        passed = [*self.descriptors, *options.pop("pass_fds", ())]

        def spawn(words: Sequence[str], more: Sequence[int] = ()) -> Popen[bytes]:
            return Popen([*under, *words], 0, env=self.env, pass_fds=[*passed, *more], **options)

        def discard(process: Popen[bytes]) -> None:
            process.communicate()
            on_discard(process.pid)

        def start(watch: Callable[[], None] | None) -> Popen[bytes]:
            for prepare_thread in filter(None, (self.restrict, watch)):
                prepare_thread()
            if self.wrapper:
                return self.wrapper(Spawner(spawn, discard), self.words)
            return spawn(self.words)

        if not (self.restrict or self.watcher):
            return start(None)
        from concurrent.futures import ThreadPoolExecutor

        watching = self.watcher.starting() if self.watcher else nullcontext()
        with watching as watch, ThreadPoolExecutor(1) as thread:
            return thread.submit(start, watch).result()


class Confinement(Protocol):
    def launch(self, command: CommandSpec) -> Launch: ...


class CommandSpec(NamedTuple):
    words: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    confinement: Confinement | None = None

    def launch(self) -> Launch:
        return self.confinement.launch(self) if self.confinement else Launch(self.words, self.env)


def shell(script: str) -> tuple[str, ...]:
    """Return the command line that has the shell run `script`."""
    return (*SHELL, script)


def bash(script: str) -> tuple[str, ...]:
    """Like `shell`, but with bash where it is installed, since models write bash."""
    program = shutil.which("bash")
    # Without --norc, `bash -c` would read ~/.bashrc under ssh.
    return (program, "--norc", "-c", script) if program else shell(script)


def own_program(module: str) -> list[str]:
    """Return the command line that runs `main()` of one of chi's standard-library-only modules.

    It runs isolated, so that neither its folder nor its environment affects what it imports.
    """
    root = str(Path(__file__).parents[2])
    code = f"import sys; sys.path.append({root!a}); from {module} import main; main()"
    return [sys.executable, "-I", "-S", "-c", code]


def start(
    command: CommandSpec,
    *,
    under: Sequence[str] = (),
    stdin: int | IO[bytes] = DEVNULL,
    output: int = DEVNULL,
    pass_fds: Sequence[int] = (),
    on_discard: Callable[[int], None] = lambda pid: None,
) -> Popen[bytes]:
    """Start a command in a new process session, so that `stopping.stop` finds all its children.

    It has no terminal. `under` is a program of chi's that is given the command line, and runs it.
    """
    return command.launch().start(
        under,
        on_discard,
        cwd=command.cwd,
        stdin=stdin,
        stdout=output,
        stderr=output,
        pass_fds=pass_fds,
        start_new_session=True,
    )
