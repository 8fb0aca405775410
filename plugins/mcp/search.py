"""Finding tools by a few words."""

from collections.abc import Mapping

from chi.plugin.search import rank_texts

from .listing import ToolInfo

_RESULTS = 5


def best(query: str, tools: Mapping[str, ToolInfo]) -> list[str]:
    """Rank tools for a query. One that the query names exactly comes first."""
    names = list(tools)
    named = [name for name in names if query.strip() in (name, name.partition("/")[2])]
    ranked = rank_texts(query, [tools[name]["description"] for name in names], titles=names)
    return list(dict.fromkeys([*named, *(names[at] for at in ranked)]))[:_RESULTS]
