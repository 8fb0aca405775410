"""Makes or refreshes .venv from the lock file: `make_venv.py EXTRAS`. See venv.sh."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def is_usable(uv: str | None) -> bool:
    """A venv holds absolute paths, so one that was moved is made again."""
    moved = any(stamp.read_text().strip() != str(ROOT) for stamp in VENV.glob("installed-*"))
    return PYTHON.exists() and not moved and bool(uv or (VENV / "bin" / "pip").exists())


def install(uv: str | None, target: str) -> bool:
    locked = ("--quiet", "--constraint", "requirements.lock", "--editable", target)
    if uv:
        return succeeds(uv, "pip", "install", "--compile-bytecode", "--python", PYTHON, *locked)
    return succeeds(PYTHON, "-m", "pip", "install", "--disable-pip-version-check", *locked)


def main(extras: str) -> str | None:
    """Returns what went wrong."""
    # Two commands may start at once.
    fcntl.flock(os.open(__file__, os.O_RDONLY), fcntl.LOCK_EX)
    uv = shutil.which("uv")
    usable = is_usable(uv)
    verb = "refreshing" if usable else "setting up"
    print(f"chi: {verb} {VENV} with {'uv' if uv else 'pip'}; this happens once", flush=True)
    if not usable:
        shutil.rmtree(VENV, ignore_errors=True)
        maker = (uv, "venv", "-q", "-p", sys.executable) if uv else (sys.executable, "-m", "venv")
        if not succeeds(*maker, VENV):
            return "chi: could not make a venv; install uv, or your system's python3-venv"
    if not install(uv, f".[{extras}]"):
        # The engine has no build for some systems, and a model server does without it.
        if extras != "embedded,web" or not install(uv, ".[web]"):
            return "chi: the install failed; see above, fix the cause and run this again"
        print("chi: going on without the embedded engine; delete .venv to try it again")
    succeeds(PYTHON, "-m", "compileall", "-q", "chi", "plugins")
    for stamp in {extras, "embedded,web"}:
        (VENV / f"installed-{stamp}").write_text(f"{ROOT}\n")
    return None


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1]))
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        sys.exit(f"chi: could not set up {VENV}: {error}")
