"""Refusals that no server marks: the model says so in words."""

import re

# The apologies are counted, or a model that loops on one would make the search take for ever.
_DECLINES = (
    r"(?i)(?:(?:(?:i.m |i am )?(?:\w+ )?sorry|i apologi[sz]e|(?:my )?apologies|unfortunately"
    r"|i.m afraid|as an ai[\w ]*)\W+(?:but )?){0,4}"
    r"i(?: can.?t| can ?not| won.t| will not| must decline|(?:.m| am) (?:unable|not able))"
    # What it won't do must be the request: a summary may well say "I can't reproduce the bug".
    r"(?:\W*$|(?: be able)?(?: to)? (?:help|assist|comply|fulfil|provide|summari[sz]e|recap|answer"
    r"|respond|discuss|engage|share|continue|proceed|(?:do|complete|process) (?:that|this|so)"
    r"|(?:write|create|generate|produce|give you) (?:that|this|an?|the (?:summary|recap)))\w*\b)"
)
_LONGEST_REFUSAL = 300


def declines(reply: str) -> bool:
    """Whether a reply is only the model saying that it won't."""
    return len(reply) < _LONGEST_REFUSAL and bool(re.match(_DECLINES, reply.strip()))
