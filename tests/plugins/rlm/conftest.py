import asyncio
import textwrap
from contextlib import AsyncExitStack

import pytest

from chi.plugin import standalone
from plugins.rlm.native import Native
from plugins.rlm.run import Run
from plugins.rlm.sandbox.confinement import NONE, best_level
from tests.plugins.rlm.sandboxes import adopting_orphans, sandbox_pids
from tests.support.harness import eventually
from tests.support.rlm import scripted, temporary_files


class Driver:
    """The engine in this process, with real sandboxes and a real model server."""

    def __init__(self, runner, chi, ctx):
        self.run, self.ctx, self._chi = runner.run, ctx, chi
        self.native = Native(ctx)
        self.engine = self.native.engine

    def configure(self, **settings):
        self._chi.configure(bundles={"rlm": settings})

    def cell(self, code):
        return self.run(self.native.repl(textwrap.dedent(code)))

    def __call__(self, code):
        """The output of a cell that must not raise, so that cells can hold assertions."""
        result = self.cell(code)
        assert not result.failed, result.text
        return result.text

    def library(self, *sources):
        library = self.engine.new_library()
        for source in sources:
            library.grant(source)
            self.run(library.add(library.locate(source)))
        return library

    def ask(self, task="the task", **options):
        """A headless run over the workspace."""
        library = self.library(".")
        run = self.run(Run.root(self.engine, library, library.snapshot, task, **options))
        return self.run(run.finish())

    def until(self, condition):
        """Keep the engine running until `condition()` holds."""
        return self.run(asyncio.to_thread(eventually, condition))

    def start(self, work):
        async def create():
            return asyncio.create_task(work)

        return self.run(create())

    def wait(self, task):
        self.run(asyncio.wait([task]))
        return task


@pytest.fixture
def chi(chi):
    if best_level("auto") == NONE:
        pytest.skip("running the model's code takes Landlock or bubblewrap")
    with adopting_orphans():
        yield chi


@pytest.fixture
def rlm(chi, home, workspace, server, monkeypatch):
    monkeypatch.chdir(workspace)
    server.script = scripted({})
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        driver = Driver(runner, chi, runner.run(stack.enter_async_context(standalone("rlm"))))
        stack.push_async_callback(driver.native.close)
        yield driver
        runner.run(stack.aclose())
    eventually(lambda: not sandbox_pids())
    assert not temporary_files(home)
