"""The process that sandboxes fork from. It holds the context, but no keys or model code.

It answers each JSON line on stdin with one on stdout. Descriptors come over a separate socket.
"""

from __future__ import annotations

import faulthandler
import gc
import json
import os
import signal
import socket
import sys
import traceback
from itertools import groupby
from operator import itemgetter
from typing import Any, NoReturn

from .cells import Cells
from .channel import Channel
from .corpus import Corpus, read_entry
from .lockdown import lock_down


class Zygote:
    def __init__(self, handover: socket.socket) -> None:
        self._handover = handover
        self._texts: dict[str, str] = {}
        self._packs: dict[str, str] = {}
        self._version: tuple[dict[str, str], bool] | None = None
        self._children: dict[int, int] = {}

    def serve(self) -> None:
        try:
            for line in sys.stdin.buffer:
                request = json.loads(line)
                try:
                    reply = {"value": getattr(self, request.pop("type"))(**request)}
                except (OSError, MemoryError) as error:
                    reply = {"error": str(error) or "out of memory"}
                print(json.dumps(reply), flush=True)
        finally:
            for number in list(self._children):
                self.end(number)
            # Unconfined code may have started programs. The host gave this process its own group.
            if os.getpgrp() == os.getpid():
                os.killpg(0, signal.SIGKILL)

    def fork(self, number: int, context: dict[str, Any] | None, jail: dict[str, Any]) -> None:
        """Fork a sandbox. Without `context`, it gets the same one as the last."""
        _, (link, log), _, _ = socket.recv_fds(self._handover, 1, 2)
        try:
            if context is not None:
                self._version = None
                self._version = self._load(context["entries"]), context["text"]
            if self._version is None:
                raise OSError("its context could not be loaded")
            # Freeze objects, or a child's collector would write to the shared pages and so copy
            # them.
            gc.freeze()
            pid = os.fork()
            if pid == 0:
                self._become_sandbox(link, log, *self._version, jail)
            self._children[number] = pid
        finally:
            os.close(link)
            os.close(log)

    def signal(self, number: int, name: str) -> None:
        if number in self._children:
            os.kill(self._children[number], signal.Signals[name])

    def end(self, number: int) -> int | None:
        """Kill and reap a sandbox. One that had died keeps its own exit code or signal."""
        if number not in self._children:
            return None
        pid = self._children.pop(number)
        os.kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def _load(self, entries: list[list[Any]]) -> dict[str, str]:
        released = {pack for pack in set(self._packs.values()) if not os.path.exists(pack)}
        for pack, of_pack in groupby(entries, itemgetter(2)):
            with open(pack, "rb") as file:
                for _, digest, _, offset, size in of_pack:
                    if digest not in self._texts:
                        self._texts[digest] = read_entry(file, offset, size)
                    self._packs[digest] = pack
        for digest in [digest for digest, pack in self._packs.items() if pack in released]:
            del self._texts[digest], self._packs[digest]
        return {path: self._texts[digest] for path, digest, *_ in entries}

    def _become_sandbox(
        self, link: int, log: int, files: dict[str, str], text: bool, jail: dict[str, Any]
    ) -> NoReturn:
        try:
            self._handover.close()
            # The protocol has its own descriptor, so that nothing printed can pass for a frame.
            nothing = os.open(os.devnull, os.O_RDONLY)
            for source, target in ((nothing, 0), (log, 1), (log, 2)):
                os.dup2(source, target)
            faulthandler.enable()
            os.chdir(os.environ["TMPDIR"])
            connection = socket.socket(fileno=link)
            connection.set_inheritable(False)
            # Confine first, so that the channel's threads inherit the confinement.
            lock_down(jail)
            channel = Channel(connection)
            Cells(channel, Corpus(channel, files, text), jail["may_add"]).serve()
        except BaseException:
            os.write(2, traceback.format_exc().encode(errors="replace"))
        finally:
            os._exit(70)


def main() -> None:
    Zygote(socket.socket(fileno=int(sys.argv[-1]))).serve()
