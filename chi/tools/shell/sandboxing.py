"""Putting a command in the session's sandbox, serving its requests, and reporting refusals."""

from __future__ import annotations

import asyncio
import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from chi.core import paths
from chi.core.errors import ToolError
from chi.core.events import Notice
from chi.core.threads import in_thread
from chi.guardrails import programs
from chi.guardrails.git_needs import may_open_config
from chi.guardrails.readers import is_reader
from chi.guardrails.script import Script
from chi.runtime import Runtime
from chi.tools.permission import Permissions
from chi.workspace import ports
from chi.workspace.foreground import Pause
from chi.workspace.git_folders import git_folders
from chi.workspace.hosts import LOCALHOST, NetworkHost
from chi.workspace.process import CommandSpec
from chi.workspace.sandbox import proxy, signing
from chi.workspace.sandbox.choice import session_sandbox
from chi.workspace.sandbox.denials import denials
from chi.workspace.sandbox.escape import ESCAPE, without_escape
from chi.workspace.sandbox.git_config import GitSnapshot, remove_planted
from chi.workspace.sandbox.local_ports import LocalPorts
from chi.workspace.sandbox.namespaces import HELPER, receive_descriptors
from chi.workspace.sandbox.relay import StreamServer, listening
from chi.workspace.sandbox.shared import CommandSandbox, SharedResources
from chi.workspace.tasks.store import own_tasks

# For a command with a network of its own, in which every port is free.
_LONE_PROXY_PORT = 43128


def sandbox_for(runtime: Runtime, line: str, *, opens_git_config: bool) -> CommandSandbox | None:
    """A command that asks to leave gets this far only if the user has let it."""
    if without_escape(line) is not None:
        return None
    sidecar, state = runtime.session.sidecar, runtime.sandbox
    sandbox = session_sandbox(
        runtime.config, sidecar, runtime.cwd, opens_git_config=opens_git_config
    )
    if sandbox is None:
        return None
    if state.shared is None or state.shared.level != sandbox.level:
        state.close()
        state.shared = SharedResources(sandbox, sidecar, runtime.cwd)
    return state.shared.confinement(sandbox, state.denied_files())


class SandboxBroker:
    """The outside of one command's sandbox: it runs the proxy, asks the user, and cleans up.

    For a command that isn't confined it does nothing.
    """

    def __init__(self, runtime: Runtime, line: str, *, tool: str | None) -> None:
        """`tool` is the one that runs `line`; None if the user does, which confines nothing."""
        self._runtime, self._line = runtime, line
        opens_config = tool == "execute" and may_open_config(line)
        self.sandbox = sandbox_for(runtime, line, opens_git_config=opens_config) if tool else None
        self.pause = Pause()
        self.proxy_port = 0
        self._permissions = Permissions(runtime, tool or "", line, self.pause.held)
        self._secret_path = f"/{os.urandom(12).hex()}"
        self._undone: list[str] = []
        self._told: set[str] = set()
        self._leaving = ExitStack()
        if self.sandbox and tool == "execute":
            self._guard_git(self.sandbox, opens_config=opens_config)
            if self.sandbox.shared.level == "bubblewrap" and is_reader(line):
                self.sandbox.supervisor = None  # Watching slows the start, and would see nothing.
            if self.sandbox.supervisor and (writes := runtime.sandbox.writes):
                self.sandbox.supervisor.observer, writes.is_watching = writes.note, True

    def _guard_git(self, sandbox: CommandSandbox, *, opens_config: bool) -> None:
        """Arrange to undo changes to git's hooks and config that the sandbox can't prevent."""
        self._leaving.callback(self._remove_planted, sandbox.bounds.absent)
        if opens_config:
            cwd = self._runtime.cwd
            git = git_folders((paths.work_tree(cwd) or cwd).resolve())
            self._leaving.callback(self._put_back, GitSnapshot(git.configs))

    def confined(self, command: CommandSpec) -> CommandSpec:
        """Call it once, and `close` when the command has ended."""
        if (sandbox := self.sandbox) is None:
            return command
        self.open_proxy()
        env = dict(command.env)
        if self.proxy_port:
            url = f"http://127.0.0.1:{self.proxy_port}{self._secret_path}"
            env |= signing.signing_variables(sandbox.bounds.temp, url, env)
        if self.proxy_port and not sandbox.bounds.network:
            env |= proxy.proxy_variables(self.proxy_port, env)
        return command._replace(env=env, confinement=sandbox)

    def open_proxy(self, port: int = 0) -> None:
        assert self.sandbox
        sandbox, namespaces = self.sandbox, self.sandbox.shared.namespaces
        if sandbox.bounds.network or sandbox.shared.level == "seatbelt":
            self._serve(listening(socket.socket(), port))
        elif namespaces:
            self._serve(listening(namespaces.new_socket(), port))
        elif sandbox.shared.level == "bubblewrap":
            self._serve_from_inside(sandbox)
        if not sandbox.bounds.network:
            self._guard_local_ports(sandbox)

    def close(self) -> None:
        self._leaving.close()

    def _serve(self, listener: socket.socket) -> None:
        assert self.sandbox
        server = StreamServer(listener, partial(proxy.serve, self, self.sandbox.shared.namespaces))
        self._leaving.callback(server.close)
        self.proxy_port = server.port

    def _serve_from_inside(self, sandbox: CommandSandbox) -> None:
        """With no shared network, the command's own is made with it, and sends the socket out."""
        ours, theirs = map(self._leaving.enter_context, socket.socketpair())
        loop = asyncio.get_running_loop()

        def receive() -> None:
            loop.remove_reader(ours)
            for descriptor in receive_descriptors(ours)[1]:
                self._serve(socket.socket(fileno=descriptor))

        loop.add_reader(ours, receive)
        self._leaving.callback(loop.remove_reader, ours)
        self.proxy_port = _LONE_PROXY_PORT
        sandbox.first_words = [*HELPER, str(theirs.fileno()), "listen", str(self.proxy_port)]
        sandbox.descriptors = [theirs.fileno()]

    def _guard_local_ports(self, sandbox: CommandSandbox) -> None:
        state, namespaces = self._runtime.sandbox, sandbox.shared.namespaces
        tasks = [task for task in own_tasks(self._runtime.session.sidecar) if task.running]
        others = ports.machine_ports()
        if namespaces:
            local = state.local_ports = state.local_ports or LocalPorts(namespaces)
            local.offer(others - {port for task in tasks for port in task.forwarded_ports()})
            local.brokers.append(self)
            self._leaving.callback(local.brokers.remove, self)
        elif sandbox.shared.level == "seatbelt":
            others -= {self.proxy_port, *(at for task in tasks for at in task.ports())}
            closed = [
                at for at in others if not self._permissions.has_host(NetworkHost(LOCALHOST, at))
            ]
            sandbox.bounds = sandbox.bounds._replace(closed_ports=closed)

    async def admit(self, host: NetworkHost, client_port: int) -> None:
        try:
            await self._permissions.require_host(
                host, lambda: ports.program_at(client_port) or "a command"
            )
        except ToolError as error:
            self._tell_user(str(error))
            raise

    async def answer(self, path: str, body: bytes) -> bytes:
        secret_path, kind, key = path.rsplit("/", 2)
        if secret_path != self._secret_path:
            raise ToolError("this is the proxy of chi's sandbox, and serves no pages")
        await self._permissions.require_signing_key(signing.describe_payload(body))
        return await in_thread(lambda: signing.sign(self._runtime.cwd, kind, unquote(key), body))

    def _put_back(self, snapshot: GitSnapshot) -> None:
        kept = self._runtime.session.sidecar.path / "put_aside"
        self._undone += [
            f"{paths.abbreviate(path)} was put back, as a change there can run programs later; "
            f"the changed one is in {paths.abbreviate(kept)}"
            for path in snapshot.undo_harm(kept)
        ]

    def _remove_planted(self, absent: list[Path]) -> None:
        self._undone += [f"{path} is git's, and was removed" for path in remove_planted(absent)]

    def notes(self, output: str, cwd: Path, refused: Sequence[str] = ()) -> list[str]:
        """What was stopped, for the model. The user is told too.

        `refused` is for a task, whose supervisor is in another process.
        """
        if self.sandbox is None:
            return []
        supervisor = self.sandbox.supervisor
        seen = [*refused, *supervisor.refused] if supervisor else None
        named: list[Path] = []
        written: list[Path] = []
        with suppress(ToolError):
            for part in Script(self._line, cwd).parts:
                named += part.files()
                changed = [
                    *part.writes,
                    *(programs.files_changed(part.words) if part.words else ()),
                ]
                written += filter(None, (part.locate(at) for at in changed if "TMPDIR" not in at))
        bounds, read_only = self.sandbox.bounds, self.sandbox.sandbox.read_only
        reasons = denials(
            bounds,
            output,
            cwd,
            named=named,
            written=written,
            seen_refused=seen,
            read_only=read_only,
        )
        settled = [*self._undone, *self._permissions.refused.values()]
        for text in (*settled, *reasons):
            self._tell_user(text)
        notes = [f"[sandbox: {text}]" for text in settled[:3]]
        if reasons:
            notes.append(
                f"[sandbox: {'; '.join(reasons)}. If the task needs more, send the command again "
                f"as `{ESCAPE} COMMAND`, and the user is asked.]"
            )
        return notes

    def _tell_user(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._runtime.bus.emit(Notice(f"sandbox: {text}", "warning"))
