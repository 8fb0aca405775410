"""Ranking tools against a few words."""

import math
import re
from collections.abc import Mapping

from .listing import ToolInfo

_RESULTS = 5
_NAME_WEIGHT = 3


def best(query: str, tools: Mapping[str, ToolInfo]) -> list[str]:
    """A word counts for more in a name than in a description, and for more the rarer it is."""
    weights = {
        name: dict.fromkeys(_words(info["description"]), 1)
        | dict.fromkeys(_words(name), _NAME_WEIGHT)
        for name, info in tools.items()
    }
    scores = {name: 100.0 * (query.strip() in (name, name.partition("/")[2])) for name in tools}
    for word in _words(query):
        having = [name for name in tools if word in weights[name]]
        for name in having:
            scores[name] += weights[name][word] * math.log(1 + len(tools) / len(having))
    return sorted(filter(scores.get, scores), key=lambda name: -scores[name])[:_RESULTS]


def _words(text: str) -> set[str]:
    """camelCase and snake_case are split, and plurals meet their singulars."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text).lower()
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", spaced)}
