"""Fetching a git repository, with nobody there to be asked for a password."""

from __future__ import annotations

import asyncio
import os
import re
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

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
    """The newest commit of the branch or tag `ref`, with its line ends as they are."""
    command = ["git", "-c", "core.autocrlf=false", "clone", "--quiet", "--depth=1"]
    command += [*([f"--branch={ref}"] if ref else []), "--", url, str(folder)]
    shown = without_login(url)
    try:
        # In a session of its own, git and ssh have no terminal to ask on.
        git = await asyncio.create_subprocess_exec(
            *command,
            stdin=DEVNULL,
            stdout=DEVNULL,
            stderr=PIPE,
            env=_NO_PROMPTS | os.environ,
            start_new_session=True,
        )
    except FileNotFoundError as error:
        raise ChiError(f"cloning {shown} needs git on PATH; install it") from error
    try:
        _, complaint = await asyncio.wait_for(git.communicate(), _SECONDS)
    except TimeoutError as error:
        raise ChiError(f"could not clone {shown} in {_SECONDS} s; clone it yourself") from error
    finally:
        if git.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(git.pid, signal.SIGKILL)
            await git.communicate()
    if git.returncode:
        reason = one_line(os.fsdecode(complaint).replace(url, shown), 300)
        raise ChiError(f"could not clone {shown}: {reason}")
