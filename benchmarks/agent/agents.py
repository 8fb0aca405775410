"""How each agent is set up and started, with its default settings."""

import compileall
import shutil
import sys
from pathlib import Path

from benchmarks import peer_setup
from benchmarks.agent.confinement import URL
from chi.core.errors import ChiError

_ROOT = Path(__file__).parents[2]
_CHI = Path(sys.executable).with_name("chi")


class Chi:
    def __init__(self, model, variables, attempts):
        self._model, self._attempts, self.variables = model, attempts, variables
        # Not the whole clone, which holds the chores' answers.
        self.readable = [_ROOT / name for name in ("chi", "plugins", "share", "memories", "docs")]
        for folder in self.readable:  # Confined, it can't keep what it compiles.
            compileall.compile_dir(folder, quiet=2)

    def set_up(self, place):
        """As a user adds a server, the first time."""
        if (place.home / ".config/samagotchi/config.yml").exists():
            return
        command = [_CHI, "bootstrap", URL, "--model", self._model, "--no-test"]
        done = place.run(command, 60, readable=self.readable)
        if not done or done.returncode:
            raise ChiError(f"chi bootstrap failed: {done.stderr if done else 'out of time'}")

    def command(self, prompt, tests):
        """`tests` is the command that shows a bug, or None for a chore."""
        if tests and self._attempts:
            checked = ["--check", tests, "--attempts", str(self._attempts)]
            return [_CHI, "-p", prompt, "--non-interactive", *checked]
        return [_CHI, "-p", _naming_tests(prompt, tests), "--non-interactive"]


class Pi:
    def __init__(self, peers, variables):
        peer_setup.install_from_npm(peers, "pi")
        self._peers, self._command = peers, []
        self.readable = [peers / "pi"]
        self.variables = peer_setup.PI_OFFLINE | variables

    def set_up(self, place):
        homes = place.scratch / "peers"
        *self._command, _ = peer_setup.configure(self._peers, homes, URL)["pi"].new
        if not (place.home / ".pi").exists():
            shutil.copytree(homes / "pi/.pi", place.home / ".pi")

    def command(self, prompt, tests):
        return ["node", *self._command, _naming_tests(prompt, tests)]


def _naming_tests(prompt, tests):
    return f"{prompt}\n\nThe tests run with `{tests}`." if tests else prompt
