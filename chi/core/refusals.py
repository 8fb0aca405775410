"""Refusals that no server marks: the model says so in words."""

import re

_DECLINES = (
    r"(?i)(?:(?:(?:i.m |i am )?(?:\w+ )?sorry|i apologi[sz]e|(?:my )?apologies|unfortunately"
    r"|i.m afraid|as an ai[\w ]*)\W+(?:but )?)*"
    r"i(?: can.?t| can ?not| won.t| will not| must decline|(?:.m| am) (?:unable|not able))\b"
)
_LONGEST_REFUSAL = 300


def declines(reply: str) -> bool:
    """Whether a reply is only the model saying that it won't."""
    return len(reply) < _LONGEST_REFUSAL and bool(re.match(_DECLINES, reply.strip()))
