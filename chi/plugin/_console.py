"""The `PluginBackend` for a `chi` subcommand, which has a terminal but no session."""

from __future__ import annotations

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from traceback import format_exception
from typing import TYPE_CHECKING

from chi.client.view.answers import typed_answer
from chi.config.load import Config, load_config
from chi.core import events, paths
from chi.core.errors import UsageError
from chi.core.log import Log, log_path
from chi.core.paths import current_folder
from chi.core.progress import MAX_ROWS, ProgressTree
from chi.core.questions import Answer, Question
from chi.core.text import printable
from chi.core.threads import in_thread
from chi.guardrails.agents import is_agent
from chi.models.calls.pool import ModelPool
from chi.secrets.masking import Masker

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

    from chi.config.hosts import ModelRef
    from chi.models.types import Model

_STYLES = {"dim": "dim", "running": "cyan", "done": "green", "error": "red"}
_REDRAW_SECONDS = 0.1


class Console:
    def __init__(self, model: str | None = None, cwd: Path | None = None) -> None:
        self.cwd = cwd or current_folder()
        self._name = model
        self._refs: dict[str | None, ModelRef] = {}
        self._config_file = str(paths.config_file())
        self._loaded: tuple[object, Config] | None = None
        self._pool = ModelPool(lambda: self.config)
        self.mask = Masker(lambda: self.config, self.cwd)
        self._tree = ProgressTree()
        self._live: Live | None = None
        self._redraw: asyncio.TimerHandle | None = None
        self._asking = asyncio.Lock()

    @property
    def config(self) -> Config:
        """The current config. It is cached until the file changes, because it is read so often."""
        try:
            stat = os.stat(self._config_file)
            version = stat.st_ino, stat.st_mtime_ns
        except OSError:
            version = (0, 0)
        if self._loaded is None or self._loaded[0] != version:
            self._loaded = version, load_config()
        return self._loaded[1]

    @property
    def model_ref(self) -> ModelRef:
        return self._ref(self._name)

    def model(self, name: str | None = None) -> Model:
        return self._pool.get(self._ref(name or self._name))

    def _ref(self, name: str | None) -> ModelRef:
        if name not in self._refs:
            from chi.models.setup.first_run import choose_model

            attended = sys.stdin.isatty() and sys.stderr.isatty()
            self._hide_tree()
            choose = partial(choose_model, self.config, name, interactive=attended, say=self._say)
            chosen = self._refs[name] = _off_the_loop(choose)
            self._refs.setdefault(chosen.name, chosen)  # This avoids a repeated notice.
        return self._refs[name]

    def emit(self, event: events.Event) -> None:
        match event:
            case events.Notice(text=text, source=source):
                self._say(f"{source}> {text}" if source else text)
            case events.Card(title=title, body=body):
                self._say(f"{title}\n{body}".strip())
            case events.Progress() if sys.stderr.isatty():
                self._tree.update(event)
                if self._redraw is None:
                    loop = asyncio.get_running_loop()
                    self._redraw = loop.call_later(_REDRAW_SECONDS, self._draw)

    def log(self, level: str, text: str, error: BaseException | None = None) -> None:
        config = self.config
        if not config.flag("log.disable"):
            text += "\n" + "".join(format_exception(error)) if error else ""
            log = Log(log_path(config.text("log.file")), config.text("log.level"), "cli")
            log.write(level, self.mask(text))

    async def ask(self, question: Question) -> Answer | None:
        """Ask at the controlling terminal, so that stdin may be a pipe."""
        if is_agent(os.environ, sys.stderr.isatty()):
            return None
        async with self._asking:
            self._hide_tree()
            try:
                return await in_thread(lambda: _ask_at_terminal(question))
            except OSError:
                return None

    async def close(self) -> None:
        if self._redraw:
            self._redraw.cancel()
        if self._tree.roots:
            self._draw()
        if self._live:
            self._live.transient = False
            self._live.stop()
        await self._pool.aclose()

    def _say(self, text: str) -> None:
        if self._live:
            self._live.console.out(printable(text), highlight=False)
        else:
            print(printable(text), file=sys.stderr, flush=True)

    def _draw(self) -> None:
        from rich.console import Console
        from rich.live import Live

        self._redraw = None
        if self._asking.locked():
            return
        if self._live is None:
            screen = Console(stderr=True)
            self._live = Live(
                console=screen, auto_refresh=False, transient=True, redirect_stdout=False
            )
            self._live.start()
        self._live.update(self._picture(*self._live.console.size), refresh=True)

    def _picture(self, width: int, height: int) -> Text:
        from rich.text import Text

        lines = (
            Text.assemble(*((text, _STYLES.get(role, "")) for role, text in row.spans(width)))
            for row in self._tree.rows(min(max(height - 2, 1), MAX_ROWS))
        )
        return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)

    def _hide_tree(self) -> None:
        if self._live:
            self._live.stop()
        self._live = None


def _off_the_loop(choose: Callable[[], ModelRef]) -> ModelRef:
    """Choose a model on another thread, because a first run starts its own event loop."""
    if threading.current_thread() is not threading.main_thread():
        return choose()
    chosen: Future[ModelRef] = Future()

    def run() -> None:
        try:
            chosen.set_result(choose())
        except BaseException as error:
            chosen.set_exception(error)

    # asyncio's handler defers Ctrl-C to the loop, which is blocked here.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=run, daemon=True).start()
        return chosen.result()
    finally:
        signal.signal(signal.SIGINT, handler)


def _ask_at_terminal(question: Question) -> Answer:
    options = [f"  {number}. {label}" for number, label in enumerate(question.options, 1)]
    prompt = "\n".join([question.text, *options])
    # This is unbuffered because a thread blocked in a buffered read would break the exit.
    with open("/dev/tty", "r+b", buffering=0) as terminal:
        while True:
            terminal.write(f"{printable(prompt)}\n> ".encode())
            try:
                return typed_answer(question, terminal.readline().decode(errors="replace"))
            except UsageError as error:
                prompt = str(error)
