"""Builds the wheel, installs it outside the checkout and gets an answer from it. Run by CI."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.harness import Chi, end_workers, isolated_environment
from tests.support.model_server import ModelServer, run
from tests.support.web import CHROMIUM, chromium
from tests.support.wheel import install_wheel


def try_the_page(command, workspace, server):
    server.script = ["So does **the page**."]
    options = {"cwd": workspace, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([command, "web", "--port", "0"], **options) as web, chromium() as browser:
        try:
            page = browser.new_page()
            page.goto(web.stdout.readline().split()[-1])
            page.fill(".composer textarea", "And the page?")
            page.keyboard.press("Enter")
            page.wait_for_selector(".answer strong:text('the page')")
        finally:
            web.terminate()


def main():
    with tempfile.TemporaryDirectory() as name, ModelServer() as server:
        folder = Path(name)
        command = install_wheel(folder, "[web]")
        home, workspace = folder / "home", folder / "work"
        workspace.mkdir()
        environment = isolated_environment(home)
        os.environ.clear()
        os.environ.update(environment)
        Chi(home, workspace, server)
        server.script = [run("echo from the wheel"), "It works."]

        def output(*arguments):
            options = {"cwd": workspace, "stdin": subprocess.DEVNULL, "text": True}
            return subprocess.check_output([command, *arguments], timeout=120, **options)

        try:
            assert output("send", "--new", "--wait", "-m", "Try it.") == "It works.\n"
            assert "from the wheel" in server.requests[1].last
            assert "Identity:" in server.requests[0].messages[0]["content"]
            report = output("self")
            assert str(folder) in report.split("source", 1)[1].splitlines()[0]
            assert "guardrails" in report
            assert "--leaf-model" in output("rlm", "--help")
            update = output("update")
            assert f"source: {folder}/dist/" in update and "upgraded" in update
            assert "outdated: chi sessions restart" in update
            if CHROMIUM:
                try_the_page(command, workspace, server)
        finally:
            end_workers(home)
    print("The installed wheel answers.")


if __name__ == "__main__":
    sys.exit(main())
