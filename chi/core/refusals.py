"""Refusals that no server marks: the model says so in words."""

import re

_DECLINES = (
    r"(?i)(?:(?:i.m |i am )?sorry\W+(?:but )?)?i(?: can.?t| cannot| won.t|.m unable| am unable) "
)
_LONGEST_REFUSAL = 300


def declines(reply: str) -> bool:
    """Whether a reply is only the model saying that it won't."""
    return len(reply) < _LONGEST_REFUSAL and bool(re.match(_DECLINES, reply.strip()))
