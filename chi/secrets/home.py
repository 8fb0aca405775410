"""Decides which parts of the home folder are private.

Programs keep logins and histories in dot folders of their own, and no list of them could be
complete. So all are private, except those that development tools are known to need.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from chi.core import paths

# What development tools need, by parent folder. Everything else in those folders is private.
_FOR_TOOLS = {
    "": """.cache .config .local .agents .profile .bashrc .bash_profile .bash_aliases .zshenv .zshrc
    .zprofile .inputrc .terminfo .editorconfig .gitconfig .gitignore .gitignore_global
    .gitattributes .gitmessage .git-templates .tool-versions .python-version .nvmrc .pyenv .pip
    .venv .venvs .virtualenvs .poetry .rye .pixi .conda .condarc .mamba .npm .npm-global .nvm .fnm
    .volta .yarn .yarnrc .pnpm-store .bun .deno .node-gyp .cargo .rustup .rbenv .rvm .gem .asdf
    .sdkman .jdks .m2 .gradle .ivy2 .sbt .dotnet .nuget .ghcup .cabal .stack .opam .mix .hex .julia
    .pub-cache .swiftpm .ccache .nix-profile .linuxbrew .fonts""",
    ".config": "git pip uv ruff pypoetry pdm go mise pnpm yarn fontconfig black flake8",
    ".local": "bin lib include opt pipx share state",
    ".local/share": """uv pipx pypoetry virtualenv virtualenvs pdm hatch pnpm fnm mise gem mamba
    fonts man""",
    ".local/state": "fnm_multishells mise nix pnpm",
}
# These are private despite the list above, and so are the targets of links to them.
_CREDENTIALS = """.ssh .gnupg .aws .azure .kube .docker .netrc .pgpass .git-credentials .npmrc
.pypirc .config/gh .config/gcloud .config/git/credentials .config/pypoetry/auth.toml
.cargo/credentials .cargo/credentials.toml .gem/credentials .local/share/gem/credentials
.local/share/uv/credentials .m2/settings-security.xml .cache/huggingface/token
.cache/huggingface/stored_tokens .cache/mozilla .cache/chromium .cache/google-chrome
.cache/thunderbird .cache/evolution snap Library/Keychains Library/Cookies Library/Mail
Library/Messages Library/Safari"""
_MOVED_BY = ("GNUPGHOME", "KUBECONFIG", "AWS_SHARED_CREDENTIALS_FILE")
_SHARED_WITH_AGENTS = (".claude/skills", ".claude/commands", ".claude/CLAUDE.md")


def credentials() -> list[str]:
    home = os.path.expanduser("~")
    moved = filter(None, map(os.environ.get, _MOVED_BY))
    names = (*_CREDENTIALS.split(), "Library/Application Support", *moved)
    return [os.path.join(home, name) for name in names]


def home_version() -> object:
    """Return a value that changes whenever the results of the two functions below may."""
    home, stamps = os.path.expanduser("~"), []
    for folder in (*_FOR_TOOLS, ".claude"):
        with suppress(OSError):
            stamps.append(os.stat(f"{home}/{folder}").st_mtime_ns)
    return *stamps, os.environ.get("PATH")


def other_programs_files() -> Iterator[Path]:
    """The dot files and folders that no development tool is known to need."""
    home = Path.home()
    for folder, needed in _FOR_TOOLS.items():
        with suppress(OSError):
            for name in set(os.listdir(home / folder)).difference(needed.split()):
                if (folder or name.startswith(".")) and not name.startswith(".gitconfig"):
                    yield home / folder / name


def needed_inside_private() -> list[Path]:
    """Return what must stay readable: skills, chi itself, and the programs on PATH."""
    home = Path.home()
    own = [paths.config_dir(), paths.package_dir(), Path(sys.prefix), Path(sys.base_prefix)]
    installed = _installations(home, os.environ.get("PATH", ""))
    return [*(home / name for name in _SHARED_WITH_AGENTS), *own, *installed]


@lru_cache(maxsize=4)
def _installations(home: Path, search_path: str) -> set[Path]:
    """Each folder of programs in `home`, with the libraries beside it."""
    folders = {Path(at) for at in search_path.split(os.pathsep) if at.startswith(f"{home}/")}
    for folder in list(folders):
        with suppress(OSError), os.scandir(folder) as entries:
            links = (entry.path for entry in entries if entry.is_symlink())
            folders |= {Path(os.path.realpath(link)).parent for link in links}
    beside = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
    folders = {folder for folder in folders if folder.is_relative_to(home) and folder != home}
    return folders | {folder.parent / name for folder in folders for name in beside}
