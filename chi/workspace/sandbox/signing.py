"""Signing a commit for a confined git, which sees no key. `signing_client.py` is the other end."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from chi.core.errors import ToolError, describe
from chi.core.files import write_atomic
from chi.core.text import one_line
from chi.workspace.git_output import git_output
from chi.workspace.process import own_program

# The user may have to type a passphrase, or touch a key.
_SECONDS = 120
_SIGNED_BY_GIT = (b"tree ", b"object ", b"certificate version ")


def signing_variables(temp: Path, url: str, env: Mapping[str, str]) -> dict[str, str]:
    """Variables that make git sign through chi's client, and tell it where chi listens."""
    program = temp / "git-sign"
    if not os.path.lexists(program):
        client = shlex.join(own_program("chi.workspace.sandbox.signing_client"))
        write_atomic(program, f'#!/bin/sh\nexec {client} "$@"\n', mode=0o700, sync=False)
    given = env.get("GIT_CONFIG_COUNT", "")
    first = int(given) if given.isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + 2), "CHI_SIGNER": url}
    for number, key in enumerate(("gpg.program", "gpg.ssh.program"), first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": str(program)}
    return variables | {"CHI_SIGNER_GNUPGHOME": env.get("GNUPGHOME", "")}


def describe_payload(payload: bytes) -> str:
    """The first line of a commit's or a tag's message. Anything else is refused."""
    if not payload.startswith(_SIGNED_BY_GIT):
        raise ToolError("only git's commits and tags are signed")
    return one_line(payload.partition(b"\n\n")[2].partition(b"\n")[0].decode(errors="replace"), 80)


def sign(cwd: Path, kind: str, key: str, payload: bytes) -> bytes:
    """`kind` is `ssh` or `gpg`. The program, and an SSH key, come from the user's own config."""
    with tempfile.NamedTemporaryFile("w") as public_key:
        if kind == "ssh":
            key = git_output(cwd, "config", "user.signingkey")
            program = git_output(cwd, "config", "gpg.ssh.program") or "ssh-keygen"
            words = [program, "-Y", "sign", "-n", "git", "-f", str(cwd / os.path.expanduser(key))]
            if key.startswith(("key::", "ssh-")):
                print(key.removeprefix("key::"), file=public_key, flush=True)
                words[-1:] = [public_key.name, "-U"]
        else:
            words = [git_output(cwd, "config", "gpg.program") or "gpg", "-bsau", key]
        try:
            done = subprocess.run(
                words, input=payload, capture_output=True, timeout=_SECONDS, start_new_session=True
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise ToolError(f"{words[0]} could not sign: {describe(error)}") from error
    if done.returncode:
        raise ToolError(f"{words[0]} could not sign: {one_line(os.fsdecode(done.stderr), 300)}")
    return done.stdout
