"""Recognizing a reply in which the model refuses, where the server doesn't flag it."""

import re

# At most four apologies are matched, so that a model that loops on one can't stall the search.
_DECLINES = (
    r"(?i)(?:(?:(?:i.m |i am )?(?:\w+ )?sorry|i apologi[sz]e|(?:my )?apologies|unfortunately"
    r"|i.m afraid|as an ai[\w ]*)\W+(?:but )?){0,4}"
    r"i(?: can.?t| can ?not| won.t| will not| must decline|(?:.m| am) (?:unable|not able))"
    # The model must be refusing the request itself. A summary may well say "I can't reproduce the
    # bug".
    r"(?:\W*$|(?: be able)?(?: to)? (?:help|assist|comply|fulfil|provide|summari[sz]e|recap|answer"
    r"|respond|discuss|engage|share|continue|proceed|(?:do|complete|process) (?:that|this|so)"
    r"|(?:write|create|generate|produce|give you) (?:that|this|an?|the (?:summary|recap)))\w*\b)"
)
_MAX_REFUSAL_LENGTH = 300


def declines(reply: str) -> bool:
    """Whether a reply is nothing but a refusal."""
    return len(reply) < _MAX_REFUSAL_LENGTH and bool(re.match(_DECLINES, reply.strip()))
