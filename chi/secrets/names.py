"""Which names of files and variables say that they hold a secret."""

from __future__ import annotations

import os
import re
from functools import lru_cache

_EXAMPLE = r"(?i)[._-](example|sample|template|tmpl|tpl|dist|defaults?|schema|pub|md)\b"
_CODE = r"(?i)\.(py[ic]?|[cm]?[jt]sx?|rb|go|rs|java|php|c|h|html|rst|map)$"
_DATA = r"(ya?ml|json|toml|ini|cfg|conf|properties|txt|csv|xml|sh)"
_ENV_FILE = r"(?i)\.env([._-].+)?|.+\.env(\.\w+)?|\.envrc(\..+)?|\.flaskenv|\.dev\.vars(\..+)?"
_LIST_OF_SECRETS = (
    rf"(?i)(.+[._-])?(secrets?|credentials|passwords)([._-][\w.-]+)?\.{_DATA}|\.secrets?(\..+)?"
)
_KEY_FILE = (
    r"(?i)id_(rsa|dsa|ecdsa|ed25519)([._-].*)?|.+\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx)"
    r"|\.?(.+[._-])?(token|secret|password|api[_-]?key)(\.txt)?|\.vault[_-]pass.*"
)
_SETTINGS_WITH_SECRETS = (
    r"(?i)\.(npmrc|pypirc|netrc|pgpass|git-credentials|htpasswd|s3cfg|boto|my\.cnf|dockercfg)"
    r"|_netrc|\.?credentials|kubeconfig|rclone\.conf|auth\.(json|toml)|token\.json"
    r"|service[_-]?account.*\.json|.+\.tf(state|vars)(\.(backup|json|\d+))*"
)
# These are about secrets, and hold none: docs/auth/passwords.txt.
_PROSE_OR_TRANSLATION = (
    r"/docs?/.*\.txt$|/\.github/.*\.ya?ml$|/(locales?|i18n|lang|translations)/.*\.(json|ya?ml)$"
)
# Docker and Kubernetes keep one secret to a file, under any name.
SECRETS_FOLDER = "secrets"
_ONE_OF_A_FOLDER = rf"(?:^|/){SECRETS_FOLDER}/(?![A-Z]+(\.txt)?$|\w+file$)[\w-]+(\.txt)?$"
_CREDENTIAL_FOLDERS = frozenset((".ssh", ".aws", ".gnupg", ".kube", ".docker", ".git", ".secrets"))
# Ordinary files, in which people sometimes put a password.
_SETTINGS = (
    r"(?i)\.(bash|zsh)(rc|_profile|env)|\.z?profile|\.gitconfig|(pip|uv)\.(conf|toml)|\.yarnrc.*"
    r"|gradle\.properties|settings\.xml|\.mcp\.json|(local\.|app)settings(\.\w+)?\.json"
)

# Each value is private: `.env`, `secrets.yml`.
ALL_VALUES = "all values"
# The content is one secret: `id_rsa`, `master.key`.
WHOLE = "whole"
# Secrets stand among ordinary settings: `.npmrc`, `terraform.tfstate`.
SOME_VALUES = "some values"

_SECRET_WORDS = frozenset(
    """secret secrets password passwords passwd pass pwd pw passphrase token apikey authtoken
    credential credentials authorization salt pat pin dsn webhook key mnemonic""".split()  # noqa: SIM905
)
# After one of these, the value is about a secret: where it is, or how long it lasts.
_DESCRIBING_WORDS = frozenset(
    """file path dir sock url uri endpoint id name names type length size ttl timeout expiry
    expires header prefix env command cmd helper method mode enabled required provider backend
    algorithm user username host domain version""".split()  # noqa: SIM905
)


def is_secret_file(path: str | os.PathLike[str]) -> bool:
    """Whether a file exists to hold secrets, going by its path alone."""
    *folders, name = os.fspath(path).split("/")
    if re.search(_PROSE_OR_TRANSLATION, "/".join(["", *folders, name])):
        return False
    if _kind_by_name(name) or re.search(_ONE_OF_A_FOLDER, os.fspath(path)):
        return True
    return not _CREDENTIAL_FOLDERS.isdisjoint((*folders, name))


def kind_of_file(path: str) -> str | None:
    """How a file holds secrets; None for one that isn't searched for any."""
    folder, _, name = path.rpartition("/")
    is_in_secrets = os.path.basename(folder) == SECRETS_FOLDER
    if not (name_fragments_in(name) or is_in_secrets or "/." in f"/{folder}"):
        return None
    if os.path.basename(folder) == ".git":
        return SOME_VALUES if name == "config" else None
    if is_secret_file(path) and "/.git/" not in path:
        return _kind_by_name(name) or (WHOLE if is_in_secrets else SOME_VALUES)
    return SOME_VALUES if re.fullmatch(_SETTINGS, name) else None


@lru_cache(maxsize=4096)
def _kind_by_name(name: str) -> str | None:
    if not name_fragments_in(name) or re.search(_EXAMPLE, name) or re.search(_CODE, name):
        return None
    if re.fullmatch(_ENV_FILE, name):
        return ALL_VALUES
    if re.fullmatch(_LIST_OF_SECRETS, name):
        return SOME_VALUES if name.endswith(".sh") else ALL_VALUES
    if re.fullmatch(_SETTINGS_WITH_SECRETS, name):
        return SOME_VALUES
    return WHOLE if re.fullmatch(_KEY_FILE, name) else None


# Every name above holds one of these. Looking for them is far quicker than the patterns are.
_NAME_FRAGMENTS = (
    *(".env", "flaskenv", ".vars", "secret", "credentials", "pass", "token", "key", "id_rsa"),
    *("id_dsa", "id_ecdsa", "id_ed", ".pem", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".kdbx"),
    *("npmrc", "pypirc", "netrc", "s3cfg", ".boto", ".cnf", "dockercfg", "kubeconfig", ".conf"),
    *("auth.", "account", ".tfstate", ".tfvars", "shrc", "shenv", "profile", "gitconfig"),
    *("uv.toml", "yarnrc", ".properties", "settings.xml", ".mcp.json", ".git/config"),
    *(".ssh/", ".aws/", ".kube/", ".docker/", "local.settings", "appsettings"),
)


def name_fragments_in(text: str) -> list[str]:
    """With none, the text names no secret file."""
    return list(filter(text.lower().__contains__, _NAME_FRAGMENTS))


def is_secret_name(name: str) -> bool:
    """Whether a variable or key is named like a secret: `GITHUB_TOKEN`, `dbPassword`."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    if not words or name in ("PWD", "OLDPWD") or "public" in words or "publishable" in words:
        return False
    if words[-1] in _DESCRIBING_WORDS:
        return "webhook" in words or words[-3:] == ["access", "key", "id"]
    if words[-1] in ("auth", "cookie"):
        return True
    # Some are written as one word: PGPASSWORD, SSHPASS.
    endings = ("password", "passwd", "secret", "token", "apikey", "accesskey", "sshpass")
    return any(word in _SECRET_WORDS or word.endswith(endings) for word in words)
