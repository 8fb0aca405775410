"""Fails where the sandbox's tests would skip: `python -m tests.working_sandbox`."""

import sys
import tempfile
from pathlib import Path

from chi.config.load import Config
from chi.sessions.sidecar import Sidecar
from chi.workspace.sandbox.confined import Sandbox, UnavailableError


def problem(level, folder):
    try:
        sandbox = Sandbox(Config({"sandbox": {"level": level}}), Sidecar("trial"), folder)
    except UnavailableError as error:
        return str(error).partition(". Set sandbox.level")[0]
    if level != "seatbelt" and not sandbox.make_namespaces({}):
        return "commands can't share a network; that needs nsenter and user namespaces"
    return None


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for each in ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]:
            if why := problem(each, Path(name)):
                sys.exit(f"the sandbox can't be tested here at the level {each}: {why}")
