"""How each agent is started on a chore, with its default settings."""

import compileall
import json
import shutil
import sys
from pathlib import Path

from benchmarks import peer_setup
from benchmarks.agent.confinement import URL

_ROOT = Path(__file__).parents[2]


class Chi:
    def __init__(self, model, scaffold, without):
        self._model = model
        # Not the whole clone, which holds the chores' answers.
        self.readable = [_ROOT / name for name in ("chi", "plugins", "share", "memories", "docs")]
        settings = {"CHI_SCAFFOLD": scaffold, "CHI_SCAFFOLD_WITHOUT": ",".join(without)}
        self.variables = {name: value for name, value in settings.items() if value}
        for folder in self.readable:  # Confined, it can't keep what it compiles.
            compileall.compile_dir(folder, quiet=2)

    def prepare(self, home, prompt):
        """Sets up `home`, and returns the command."""
        config = home / ".config/samagotchi/config.yml"
        config.parent.mkdir(parents=True)
        hosts = {"local": {"url": URL, "api": "openai"}}
        config.write_text(
            json.dumps({"hosts": hosts, "default": {"model": f"local:{self._model}"}})
        )
        return [Path(sys.executable).with_name("chi"), "-p", prompt, "--non-interactive"]


class Pi:
    def __init__(self, peers):
        peer_setup.install_from_npm(peers, "pi")
        self._peers, self._node = peers, Path(shutil.which("node")).resolve()
        self.readable = [peers / "pi", self._node]
        self.variables = peer_setup.PI_OFFLINE

    def prepare(self, home, prompt):
        homes = home.with_name("peers")
        *command, _ = peer_setup.configure(self._peers, homes, URL)["pi"].new
        shutil.copytree(homes / "pi", home, dirs_exist_ok=True)
        return [self._node, *command, prompt]
