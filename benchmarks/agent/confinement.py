"""Running a command under bubblewrap, where it can change only a project's folder and a HOME."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

HOME = "/home/user"
_PORT, _SOCKET, _RELAY = 8080, "/run/model", "/run/relay.py"
URL = f"http://127.0.0.1:{_PORT}/v1"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
# Only a user other than root may make namespaces inside this one, as chi's own sandbox does.
_USER = ("--unshare-user", "--uid", "1000", "--gid", "1000")
_VARIABLES = {
    "LANG": "C.UTF-8",
    # chi's own pytest plugins are not the project's.
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}
# Python would not notice an edit that keeps a file's size within the second of the last one.
_NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}
_GIT_CONFIG = "[user]\nname = Maintainer\nemail = maintainer@example.org\n"


@dataclass
class Confinement:
    """`folder` appears inside as `~/NAME`, and `home` as `~`."""

    scratch: Path
    home: Path
    name: str = "project"
    variables: dict = field(default_factory=dict)
    # Read-only folders, each under its name in the project.
    mounts: dict = field(default_factory=dict)

    def __post_init__(self):
        self.folder, self.socket = self.scratch / "project", self.scratch / "model"
        self.inside = f"{HOME}/{self.name}"
        for folder in (self.scratch / "tmp", self.folder, self.home):
            folder.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(self.home / ".gitconfig"):
            (self.home / ".gitconfig").write_text(_GIT_CONFIG)

    def run(self, command, seconds, variables=None, readable=()):
        """The finished process, or None if time ran out. Nothing that it started outlives it."""
        python = Path(sys.executable)
        node = Path(shutil.which("node") or "/usr/bin/node").resolve()
        arguments = ["bwrap", "--unshare-all", *_USER, "--die-with-parent", "--new-session"]
        arguments += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
        arguments += ["--bind", self.home, HOME, "--bind", self.folder, self.inside]
        arguments += ["--bind", self.scratch / "tmp", "/tmp"]
        for path in (*_SYSTEM, sys.base_prefix, sys.prefix, node, *readable):
            arguments += ["--ro-bind-try", path, path]
        for name, path in self.mounts.items():
            arguments += ["--ro-bind", path, f"{self.inside}/{name}"]
        if self.socket.exists():
            arguments += ["--ro-bind", self.socket, _SOCKET]
            arguments += ["--ro-bind", Path(__file__).with_name("relay.py"), _RELAY]
            command = [python, "-IS", _RELAY, _PORT, _SOCKET, *command]
        arguments += ["--remount-ro", "/", "--chdir", self.inside, "--", *command]
        path = os.pathsep.join((str(python.parent), str(node.parent), "/usr/bin", "/bin"))
        given = self.variables | (variables or {})
        try:
            return subprocess.run(
                list(map(str, arguments)),
                executable=shutil.which("bwrap"),
                env={"PATH": path, **_VARIABLES, **given, "HOME": HOME},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            return None

    def exit_code(self, script):
        """Of shell that stops at its first failure. Processor time ends an endless loop."""
        done = self.run(["bash", "-ec", f"ulimit -t 20\n{script}"], 120, _NO_BYTECODE)
        return done.returncode if done else None

    def passes(self, script):
        return self.exit_code(script) == 0

    def obstacle(self):
        """Why nothing can be confined here, if so."""
        if not shutil.which("bwrap"):
            return "bubblewrap is not installed (`apt install bubblewrap`)"
        done = self.run([sys.executable, "-c", ""], 20)
        if done and not done.returncode:
            return None
        return done.stderr.strip() if done else "bubblewrap did not start in time"
