"""Files that never enter a context, even when they are asked for by name."""

from __future__ import annotations

_NAMES = {".env", ".npmrc", ".pypirc", ".netrc", ".git-credentials"}
_STARTS = (".env.", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519")
_ENDS = (".pem", ".key", ".p12", ".pfx", ".ppk")
# A repository's own folder is here because the URL of a remote may hold a token.
_FOLDERS = {".ssh", ".aws", ".gnupg", ".kube", ".docker", ".git"}


def is_secret(path: str) -> bool:
    parts = path.lower().split("/")
    name = parts[-1]
    return (
        name in _NAMES
        or name.startswith(_STARTS)
        or name.endswith(_ENDS)
        or not _FOLDERS.isdisjoint(parts)
    )
