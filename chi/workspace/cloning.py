"""Fetching a git repository, with nobody there to be asked for a password."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from chi.core.errors import ChiError
from chi.core.text import one_line

_SECONDS = 120
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_ASKPASS": "true",
}


def without_login(url: str) -> str:
    """`url` without the user name and password that it may hold."""
    return re.sub(r"(?<=://)[^/]*@", "", url, count=1)


async def git_clone(url: str, folder: Path, ref: str = "") -> None:
    """Clone the newest commit of the branch or tag `ref`, without converting line ends."""
    from chi.workspace import foreground
    from chi.workspace.process import CommandSpec

    words = ["git", "-c", "core.autocrlf=false", "clone", "--quiet", "--depth=1"]
    words += [*([f"--branch={ref}"] if ref else []), "--", url, str(folder)]
    shown = without_login(url)
    if not shutil.which("git"):
        raise ChiError(f"cloning {shown} needs git on PATH; install it")
    complaint = bytearray()
    git = CommandSpec(words, Path(), _NO_PROMPTS | os.environ)
    code = (await foreground.run(git, _SECONDS, complaint.extend, complaint.extend)).code
    if code is None:
        raise ChiError(f"could not clone {shown} in {_SECONDS} s; clone it yourself")
    if code:
        reason = one_line(os.fsdecode(bytes(complaint)).replace(url, shown), 300)
        raise ChiError(f"could not clone {shown}: {reason}")
