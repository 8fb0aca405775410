"""Asking the user's search provider."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import httpx
import socksio

from chi.config.load import Config
from chi.core.errors import ToolError
from chi.core.html_text import html_text
from chi.core.proxy import proxy_for
from chi.core.text import one_line
from chi.core.tls import tls_context
from chi.core.version import VERSION

_SECONDS = 15
_MAX_RESULTS = 8


class _Provider(NamedTuple):
    path: str
    parameters: dict[str, str]
    # The header that carries the key, and the text before the key in it.
    key_header: tuple[str, str]
    # The keys that lead to the list of results, and the key of a result's excerpt.
    results_at: tuple[str, ...]
    excerpt: str


_PROVIDERS = {
    "searxng": _Provider(
        "/search", {"format": "json"}, ("Authorization", "Bearer "), ("results",), "content"
    ),
    "brave": _Provider(
        "/res/v1/web/search", {}, ("X-Subscription-Token", ""), ("web", "results"), "description"
    ),
}


async def search(config: Config, query: str) -> str:
    if not query.strip():
        raise ToolError("the query is empty")
    provider = _PROVIDERS[config.text("search.provider")]
    reply = await _ask(config, provider, query)
    found: Any = reply
    for key in provider.results_at:
        found = found.get(key) if isinstance(found, dict) else None
    results = [each for each in found or () if isinstance(each, dict) and each.get("url")]
    if not results and (failed := reply.get("unresponsive_engines")):
        raise ToolError(f"the provider's search engines failed: {one_line(str(failed), 200)}")
    entries = [
        f"{number}. {_plain(each.get('title'), 150)}\n{one_line(str(each['url']), 500)}\n"
        + _plain(each.get(provider.excerpt), 300)
        for number, each in enumerate(results[:_MAX_RESULTS], 1)
    ]
    return "\n\n".join(entry.strip() for entry in entries) or "No results."


async def _ask(config: Config, provider: _Provider, query: str) -> dict[str, Any]:
    url = config.text("search.url").rstrip("/").removesuffix(provider.path) + provider.path
    headers = {"User-Agent": f"chi/{VERSION}", "Accept": "application/json"}
    if variable := config.text("search.api_key_env"):
        if not (key := os.environ.get(variable, "").strip()):
            raise ToolError(f"{variable}, which search.api_key_env names, is not set")
        headers[provider.key_header[0]] = provider.key_header[1] + key
    try:
        async with httpx.AsyncClient(
            verify=tls_context(), proxy=proxy_for(url), timeout=_SECONDS, trust_env=False
        ) as client:
            parameters = {"q": query, **provider.parameters}
            response = await client.get(url, params=parameters, headers=headers)
    except (httpx.HTTPError, httpx.InvalidURL, socksio.SOCKSError, ValueError) as error:
        why = str(error) or type(error).__name__
        raise ToolError(f"could not reach the provider that search.url names: {why}") from error
    if response.status_code == 403 and provider is _PROVIDERS["searxng"]:
        raise ToolError("SearXNG refused (403); its settings.yml needs `json` in search.formats")
    if not response.is_success:
        raise ToolError(f"HTTP {response.status_code} {response.reason_phrase} from search.url")
    try:
        return dict(response.json())
    except (ValueError, TypeError):
        raise ToolError("search.url gave no JSON results; is it the provider's address?") from None


def _plain(text: object, most: int) -> str:
    """Strip the HTML with which providers mark the matching words."""
    return one_line(html_text(str(text or "")), most)
