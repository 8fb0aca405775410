"""chi as a user gets it: built as a wheel and installed with its dependencies."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent


def install_wheel(folder, extras=""):
    """Returns the path of the installed command."""
    dist, venv = folder / "dist", folder / "venv"
    # With no options, `build` makes the wheel from the sdist, so both are checked.
    built = subprocess.run(
        [sys.executable, "-m", "build", "--outdir", dist, ROOT], capture_output=True, text=True
    )
    assert built.returncode == 0, built.stdout + built.stderr
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    [wheel] = dist.glob("*.whl")
    pip = [venv / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run(
        [*pip, "--constraint", ROOT / "requirements.lock", f"{wheel}{extras}"], check=True
    )
    return venv / "bin/chi"
