"""Finds secrets by their form, wherever they appear."""

from __future__ import annotations

import re
from collections.abc import Iterator

from chi.secrets.names import is_secret_name

# Each issuer's fixed prefix, and what follows it. A pattern is compiled only once a text holds
# its prefix, so neither start-up nor an ordinary text pays for the table.
_PREFIXED_KEYS = (
    ("AWS access key", ("AKIA", "ASIA"), r"[A-Z0-9]{16}\b"),
    ("GitHub token", ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"\w{30,}"),
    ("GitLab token", ("glpat-", "glrt-", "gldt-", "glptt-"), r"[\w.-]{19,}\w"),
    ("API key", ("sk-",), r"[\w-]{30,}"),
    ("Stripe key", ("sk_live_", "sk_test_", "rk_live_", "whsec_"), r"[A-Za-z0-9]{16,}"),
    ("Slack token", ("xox",), r"[abeprs]-\d[\w-]{16,}"),
    ("Slack token", ("xapp-",), r"\d-[\w-]{16,}"),
    ("Slack webhook", ("hooks.slack.com/services/",), r"T\w+/B\w+/\w{20,}"),
    ("Discord webhook", ("discord.com/api/webhooks/",), r"\d+/[\w-]{50,}"),
    ("Google key", ("AIza",), r"[\w-]{35}"),
    ("Google token", ("ya29.", "GOCSPX-"), r"[\w-]{28,}"),
    ("Azure key", ("AccountKey=", "SharedAccessKey="), r"[A-Za-z0-9+/]{40,}=*"),
    ("npm token", ("npm_",), r"[A-Za-z0-9]{36,}"),
    ("PyPI token", ("pypi-Ag",), r"[\w-]{50,}"),
    ("RubyGems key", ("rubygems_",), r"[a-f0-9]{48}"),
    ("Docker token", ("dckr_pat_",), r"[\w-]{24,}"),
    ("Hugging Face token", ("hf_",), r"[A-Za-z0-9]{34,}"),
    ("API key", ("gsk_", "xai-", "pplx-", "r8_", "lin_api_", "ntn_"), r"[A-Za-z0-9]{36,}"),
    ("SendGrid key", ("SG.",), r"[\w-]{20,}\.[\w-]{40,}"),
    ("Shopify token", ("shpat_", "shpss_"), r"[a-fA-F0-9]{32}"),
    ("DigitalOcean token", ("dop_v1_", "doo_v1_"), r"[a-f0-9]{64}"),
    ("Vault token", ("hvs.",), r"[\w-]{24,}"),
    ("Tailscale key", ("tskey-",), r"[\w-]{24,}"),
    ("age key", ("AGE-SECRET-KEY-1",), r"[A-Z0-9]{58}"),
    ("JSON web token", ("eyJ",), r"[\w-]{10,500}\.eyJ[\w-]{10,}\.[\w-]{20,}"),
)
_PREFIXES = [prefix for _, prefixes, _ in _PREFIXED_KEYS for prefix in prefixes]
PRIVATE_KEY = "private key"
KEY_BEGINS = r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
# This is far more than the longest key, even with grep's file name before each line.
_MAX_KEY_CHARS = 20_000
URL_PASSWORD = r"://[^\s/:@'\"]*:([^\s/'\"]+)@"
_PLACEHOLDER = (
    r"(?i)example|your[_ -]|change[_-]?(me|this)|placeholder|redacted|x{5}|\*{3}|\.{3}|…"
    r"|\$[{(]|^\$[A-Z_]+$|\{\{|^[<{].*[>}]$|^%\(?\w*\)?s$|\[secret:|\[key hidden]"
)


def is_placeholder(value: str) -> bool:
    """Whether the value is a placeholder, such as `<your key>` or `${TOKEN}`."""
    return bool(re.search(_PLACEHOLDER, value))


def looks_random(value: str) -> bool:
    """Whether the value has a long run that often switches between cases, or letters and digits."""
    for run in re.findall(r"[A-Za-z0-9+/_-]{16,}", value):
        pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", run)
        separators = len(re.findall(r"[/_-]", run))
        has_many = len(pieces) - separators >= max(6, min(len(run) // 5, 12))
        if has_many and sum(map(len, pieces)) < 4 * len(pieces):
            return True
    return False


def secrets_by_shape(text: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the value of each secret in the text."""
    if any(map(text.__contains__, _PREFIXES)):
        yield from _prefixed_keys(text)
    if "PRIVATE KEY" in text:
        yield from ((PRIVATE_KEY, line) for line in _private_key_lines(text))
    if "://" in text and "@" in text:
        for password in re.findall(URL_PASSWORD, text):
            if _is_real_password(password):
                yield "password in a URL", password
    if "uthorization" in text:
        header = r"uthorization[\"']?: *[\"']?(?:Bearer|Basic|[Tt]oken) ([\w.+/=-]{20,})"
        for value in filter(looks_random, re.findall(header, text)):
            yield "Authorization", value
    if "=" in text:
        yield from _variables(text)


def _prefixed_keys(text: str) -> Iterator[tuple[str, str]]:
    for name, prefixes, rest in _PREFIXED_KEYS:
        for prefix in prefixes:
            if prefix not in text:
                continue
            # The prefix must start a word, or follow an escaped line end.
            start = rf"{re.escape(prefix)}(?<!(?<!\\)[A-Za-z0-9]{re.escape(prefix)})"
            for found in re.finditer(f"{start}({rest})", text, re.ASCII):
                if not _is_made_of_words(found[1]):
                    yield name, found[1] if prefix.endswith(("=", "/")) else found[0]


def _is_made_of_words(rest: str) -> bool:
    """Whether it is ordinary words, as in the CSS class `sk-folding-cube-transition-delay`."""
    return is_placeholder(rest) or bool(re.fullmatch(r"(?:[A-Za-z][a-z]{0,14}\d?[_-]+)+\w*", rest))


def _private_key_lines(text: str) -> Iterator[str]:
    """Yield each line of a private key separately, so that masking keeps the line numbers."""
    for begins in re.finditer(KEY_BEGINS, text):
        body = text[begins.end() : begins.end() + _MAX_KEY_CHARS].partition("-----")[0]
        body = body.replace("\\n", "\n")
        lines = re.findall(r"(?m)[A-Za-z0-9+/]{16,}={0,2}(?=[ \r\"'\\,;+]*$| )", body)
        # Code that merely names the marker is followed by no line of base64.
        if any(len(line) >= 40 and looks_random(line) for line in lines[:2]):
            yield from lines


def _is_real_password(password: str) -> bool:
    """Tell a real password from the `user:pass@host` that manuals and tests are full of."""
    has_both = re.search(r"\d", password) and re.search(r"[A-Za-z]", password)
    return len(password) >= 8 and bool(has_both) and not is_placeholder(password)


def _variables(text: str) -> Iterator[tuple[str, str]]:
    """Find `NAME=value` secrets, as `env`, `docker inspect` or git's history shows them."""
    for found in re.finditer(
        r"=(?<=[A-Z]{3}=)[\"']?([\w+/.~!@#%^*-]{12,}=*)(?![^\s\"',;\\])", text
    ):
        name = re.search(r"[A-Z0-9_]+\Z", text[max(found.start() - 80, 0) : found.start()])
        value = found[1]
        if name and is_secret_name(name[0]) and looks_random(value) and not is_placeholder(value):
            yield name[0], value
