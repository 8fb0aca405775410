"""Extracts the secrets from the environment, and from the text of a secret file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from chi.secrets.names import ALL_VALUES, WHOLE, is_secret_name
from chi.secrets.shapes import URL_PASSWORD, is_placeholder, looks_random, secrets_by_shape

# This matches what separates a name from its value in a shell, YAML, JSON, INI or netrc.
_ASSIGNS = r"""\\?["']?(?:[ \t]*[:=>][ \t]*|[ \t]+)\\?["']?"""
_ENTRY = (
    r"""(?m)(?<![\w.-])([A-Za-z_][\w.-]{0,99})["']?[ \t]*[:=][ \t]*(?:"""
    r""""((?:[^"\\]|\\.|\\\n)*)"|'([^']*)'|[|>][+-]?\r?\n((?:[ \t]+[^\s:]+\r?(?:\n|\Z))+)"""
    r"""|([^\s"'{\[][^\r\n]*))"""
)
_ORDINARY = (
    r"(?i)true|false|yes|no|on|off|none|null|nil|v?\d{1,5}(\.\d+)*[a-z]{0,2}|localhost(:\d+)?"
    r"|dev(elopment)?|prod(uction)?|test(ing)?|staging|local|debug|info|warn(ing)?|error"
    r"|(~|\.{1,2})?/[\w./-]*|[a-z][a-z0-9+]*://[\w.:/-]*|[&*]\w+"
)
_LIKE_A_PASSWORD = r"(?=.*\d)(?=.*[A-Za-z])[^\s./:_-]{8,}"
_NAME_AND_VALUE = r"""(?<![\w.-])[\w.-]++["']?[ \t]*[:=][ \t]*["']?[^\s\[]*"""
_MAX_LINE_LENGTH = 20_000
_STRUCTURE = ("apiVersion", "kind", "name", "namespace", "type")


class Secret(NamedTuple):
    name: str
    value: str
    # A value such as `postgres` is also an ordinary word, so it is masked only after this pattern.
    only_after: str = ""
    # The file that holds it, if one does.
    source: str = ""


def secrets_in_environment(variables: Mapping[str, str]) -> Iterator[Secret]:
    for name, value in variables.items():
        yield from _of_entry(name, value.strip(), is_private=False)


def secrets_in_file(name: str, kind: str, text: str) -> Iterator[Secret]:
    yield from (Secret(*found) for found in secrets_by_shape(text))
    if "-----BEGIN" in text and kind == WHOLE:
        return  # A certificate is public, and a private key has been found by its shape.
    words = text.split()
    if len(words) == 1 and not re.match(r"[\w.:/-]+=[^=]|\w+://|\{|.*:.*:", words[0]):
        yield from _secret(name, words[0])
    elif kind == WHOLE:
        yield from (Secret(name, word) for word in words if looks_random(word))
    elif kind == ALL_VALUES:
        yield from (Secret(name, word) for word in _unnamed_values(text))
    yield from _url_passwords(name, text)
    if "netrc" in name or name == "settings.xml":
        for password in re.findall(r"password[ \t>]+([^\s<]+)", text):
            yield from _secret("password", password)
    elif name in (".pgpass", ".htpasswd"):
        for password in re.findall(r"(?m)^[^#].*:(\S+)", text):
            yield from _secret(name, password, ":")
    for key, *quoted, bare in re.findall(_ENTRY, text):
        value = "".join(quoted) or re.sub(r"\s+#.*", "", bare)
        is_private = kind == ALL_VALUES and key not in _STRUCTURE
        # Terraform keeps outputs and generated passwords under these keys.
        is_private |= ".tf" in name and key in ("value", "result")
        for line in value.splitlines():
            yield from _of_entry(key, line.strip(), is_private=is_private, in_file=True)


def _unnamed_values(text: str) -> Iterator[str]:
    """Yield the list items and table cells that aren't ordinary words."""
    for line in text.splitlines():
        if not line.lstrip().startswith(("#", "//", ";")):
            unnamed = re.sub(_NAME_AND_VALUE, " ", line[:_MAX_LINE_LENGTH])
            for word in re.findall(r"""[^\s,;"'\[\]{}]+""", unnamed):
                is_key = looks_random(word) or re.fullmatch(_LIKE_A_PASSWORD, word)
                if is_key and not is_placeholder(word):
                    yield word


def _of_entry(name: str, value: str, *, is_private: bool, in_file: bool = False) -> list[Secret]:
    """Return an entry's secrets. `is_private` makes a value a candidate whatever its name."""
    if inside := list(_url_passwords(name, value)) if "://" in value else []:
        return inside  # The rest of the address stays visible.
    if is_secret_name(name):
        is_pin = value.isdigit() and len(value) >= 4 and re.search(r"(?i)pass|pin|secret", name)
        if is_pin or looks_random(value) or not re.fullmatch(_ORDINARY, value):
            return _secret(name, value)
        return []
    if "=" in value:  # This may be a query or a connection string.
        for key, inner in re.findall(r"(\w+)=([^\s;&\"']+)", value):
            if is_secret_name(key) and not re.fullmatch(_ORDINARY, inner):
                inside += _secret(key, inner)
    if inside or not (is_private and in_file):
        return inside
    if looks_random(value) or re.fullmatch(_LIKE_A_PASSWORD, value):
        return _secret(name, value)
    if re.fullmatch(_ORDINARY, value) or is_placeholder(value) or len(value) < 3:
        return []
    return [Secret(name, value, _after_name(name))]


def _after_name(name: str) -> str:
    return rf"(?:(?<![A-Za-z0-9_])|(?<=\\n)){re.escape(name)}{_ASSIGNS}"


def _url_passwords(name: str, text: str) -> Iterator[Secret]:
    for password in re.findall(URL_PASSWORD, text):
        yield from _secret(name, password, r"://[^\s/:@]*:")
    for token in filter(looks_random, re.findall(r"://([^\s/:@]+)@", text)):
        yield Secret(name, token)


def _secret(name: str, value: str, after: str = "") -> list[Secret]:
    if len(value) < 3 or value.startswith("-----"):
        return []
    if is_placeholder(value) and not looks_random(value):
        return []
    is_one_word = re.fullmatch(r"[A-Za-z][a-z]*|[A-Z]+|\d+", value)
    is_words = re.fullmatch(r"[A-Za-z_. -]+", value)
    if len(value) < 7 or (is_one_word and len(value) < 14) or (is_words and len(value) < 12):
        return [Secret(name, value, after or _after_name(name))]
    return [Secret(name, value)]
