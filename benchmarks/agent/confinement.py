"""Running a command under bubblewrap, where it can change only a chore's folder and a HOME."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

# The same for every chore, as for a user who stays in one project.
HOME, FOLDER = "/home/user", "/home/user/project"
_PORT, _SOCKET, _RELAY = 8080, "/run/model", "/run/relay.py"
URL = f"http://127.0.0.1:{_PORT}/v1"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")


class Confinement:
    """`scratch` holds `home` and `project`, and the model's socket if the command may have one."""

    def __init__(self, scratch):
        self.home, self.folder, self.socket = (scratch / n for n in ("home", "project", "model"))
        self._temporary = scratch / "home/.tmp"
        for folder in (self._temporary, self.folder):
            folder.mkdir(parents=True, exist_ok=True)

    def run(self, command, seconds, variables=None, readable=()):
        """The finished process, or None if time ran out. Nothing that it started outlives it."""
        python = Path(sys.executable)
        arguments = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
        arguments += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
        arguments += ["--bind", self.home, HOME, "--bind", self.folder, FOLDER]
        arguments += ["--bind", self._temporary, "/tmp"]
        for path in (*_SYSTEM, sys.base_prefix, sys.prefix, *readable):
            arguments += ["--ro-bind-try", path, path]
        if self.socket.exists():
            arguments += ["--ro-bind", self.socket, _SOCKET]
            arguments += ["--ro-bind", Path(__file__).with_name("relay.py"), _RELAY]
            command = [python, "-IS", _RELAY, _PORT, _SOCKET, *command]
        arguments += ["--remount-ro", "/", "--chdir", FOLDER, "--", *command]
        path = os.pathsep.join((str(python.parent), "/usr/local/bin", "/usr/bin", "/bin"))
        try:
            return subprocess.run(
                list(map(str, arguments)),
                executable=shutil.which("bwrap"),
                env={"PATH": path, "LANG": "C.UTF-8", **(variables or {}), "HOME": HOME},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            return None

    def passes(self, code):
        """Whether Python that imports a model's work runs to its end."""
        fresh = ("-X", "pycache_prefix=/tmp/unused", "-B")
        done = self.run([sys.executable, *fresh, "-c", f"{code}\nprint('checked')"], 20)
        return bool(done) and done.stdout.endswith("checked\n")

    def obstacle(self):
        """Why nothing can be confined here, if so."""
        if not shutil.which("bwrap"):
            return "bubblewrap is not installed (`apt install bubblewrap`)"
        done = self.run([sys.executable, "-c", ""], 20)
        if done and not done.returncode:
            return None
        return done.stderr.strip() if done else "bubblewrap did not start in time"
