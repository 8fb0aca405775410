"""What a confined git runs in place of `gpg` and `ssh-keygen`. It has chi sign, from outside."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlsplit


def main() -> None:
    arguments = sys.argv[1:]
    has_own_keyring = os.environ.get("GNUPGHOME", "") != os.environ.get("CHI_SIGNER_GNUPGHOME")
    if arguments[:2] == ["-Y", "sign"] and not _is_private_key(
        arguments[arguments.index("-f") + 1]
    ):
        file = Path(arguments[-1])
        Path(f"{file}.sig").write_bytes(_signature("ssh", "", file.read_bytes()))
    elif "-bsau" in arguments and not has_own_keyring:
        sys.stdout.buffer.write(_signature("gpg", arguments[-1], sys.stdin.buffer.read()))
        print("\n[GNUPG:] SIG_CREATED ", file=sys.stderr)  # git looks for this.
    else:  # It verifies, or signs with a key that it can see, as a test does.
        program = "ssh-keygen" if arguments[:1] == ["-Y"] else "gpg"
        os.execvp(program, [program, *arguments])


def _is_private_key(path: str) -> bool:
    with suppress(OSError):
        return b"PRIVATE KEY" in Path(path).read_bytes()
    return False


def _signature(kind: str, key: str, payload: bytes) -> bytes:
    url = urlsplit(os.environ["CHI_SIGNER"])
    connection = HTTPConnection(url.netloc)
    try:
        connection.request("POST", f"{url.path}/{kind}/{quote(key, safe='')}", payload)
        response = connection.getresponse()
    except OSError:
        sys.exit("the sandbox hides your keys, and chi is no longer there to sign")
    if response.status != 200:
        sys.exit(response.read().decode(errors="replace"))
    return response.read()
