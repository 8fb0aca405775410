"""Where chi keeps things, and which project a folder belongs to."""

from __future__ import annotations

import os
from pathlib import Path

from chi.core.errors import ChiError

_FOLDER_NAME = "samagotchi"


def variable(name: str) -> str | None:
    """Read `CHI_<name>`, else `SAMAGOTCHI_<name>`. A blank variable counts as unset."""
    for prefix in ("CHI_", "SAMAGOTCHI_"):
        value = os.environ.get(prefix + name, "").strip()
        if value:
            return value
    return None


def in_test_run() -> bool:
    """Whether new sessions are to be marked as tests, which `chi sessions clean` deletes."""
    named = "test" in (variable("ENV"), os.environ.get("RACK_ENV"))
    return named or bool(os.environ.get("CI", "").strip())


def _xdg(name: str, fallback: str) -> Path:
    base = os.environ.get(name, "").strip()
    return (Path(base).absolute() if base else Path.home() / fallback) / _FOLDER_NAME


def config_dir() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def config_file() -> Path:
    return config_dir() / "config.yml"


def memories_dir() -> Path:
    return config_dir() / "memories"


def state_dir() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def prompt_cache_dir() -> Path:
    """The folder where the embedded engine saves the prompts that it has processed."""
    return cache_dir() / "prompts"


def cache_dir() -> Path:
    """The cache folder. Everything in it can be deleted without losing anything."""
    return _xdg("XDG_CACHE_HOME", ".cache")


def sessions_dir() -> Path:
    return state_dir() / "sessions"


def web_token_file() -> Path:
    return state_dir() / "web-token"


def tasks_dir(cwd: Path) -> Path:
    """The folder for the background tasks of the work tree that holds `cwd`."""
    from hashlib import sha256

    tree = os.path.realpath(work_tree(cwd) or cwd)
    return state_dir() / "tasks" / sha256(os.fsencode(tree)).hexdigest()[:16]


def package_dir() -> Path:
    return Path(__file__).parent.parent


def bundled(name: str) -> Path:
    """A shipped folder (memories, plugins, share): inside a wheel, else beside the package."""
    inside = package_dir() / "_bundled" / name
    return inside if inside.is_dir() else package_dir().parent / name


def abbreviate(path: str | Path) -> str:
    """The path with `~` for the home folder."""
    text, home = str(path), str(Path.home())
    return "~" + text[len(home) :] if text == home or text.startswith(home + os.sep) else text


def work_tree(folder: str | Path) -> Path | None:
    """The top of the checkout that holds `folder`."""
    start = Path(folder)
    return next((at for at in (start, *start.parents) if os.path.exists(at / ".git")), None)


def folders_down_to(folder: Path) -> list[Path]:
    """The folders from the top of the checkout down to `folder`; outside one, just `folder`."""
    top = work_tree(folder) or folder
    return [at for at in (*reversed(folder.parents), folder) if at.is_relative_to(top)]


def project_root(folder: str | Path) -> Path | None:
    """The repository's root, which all its worktrees share. Never runs git."""
    top = work_tree(folder)
    if top is None:
        return None
    if (git_dir := _git_dir(top)) is None:
        return top.resolve()
    if common := _lines(git_dir / "commondir"):
        git_dir /= common[0].strip()
    git_dir = Path(os.path.realpath(git_dir))
    return git_dir.parent if git_dir.name == ".git" else git_dir


def git_branch(folder: str | Path) -> str | None:
    """Return the checked-out branch, or None outside a repository or on a detached HEAD."""
    git_dir = (top := work_tree(folder)) and _git_dir(top)
    head = "".join(_lines(git_dir / "HEAD")) if git_dir else ""
    return head.partition("ref: refs/heads/")[2] or None


def _git_dir(top: Path) -> Path | None:
    if (top / ".git").is_dir():
        return top / ".git"
    pointers = [line for line in _lines(top / ".git") if line.startswith("gitdir:")]
    return top / pointers[0].removeprefix("gitdir:").strip() if pointers else None


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines() if path.is_file() else []
    except OSError:
        return []


def current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise ChiError("the current folder has been deleted; change to another") from None
