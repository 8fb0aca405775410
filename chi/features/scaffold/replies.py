"""What a small model says in place of calling a tool. Only its words are read, never the user's."""

from __future__ import annotations

import re

_CHANGED = "added|appended|changed|replaced|updated|removed|deleted|fixed|modified|edited|renamed"
_CANNOT = re.compile(
    r"(?i)\b(can.?(no)?t|unable|not able|not connected|(don.t|do not) have|no access|sorry"
    r"|(could|can) you|please (provide|share|specify)|need (more|to know))\b"
)
_CLAIM = re.compile(
    rf"(?i)\b(I|I.ve|I have|has been|have been) (now |successfully )?({_CHANGED})\b"
)


def gives_up(reply: str) -> bool:
    return bool(_CANNOT.search(reply))


def claims_a_change(reply: str) -> bool:
    return bool(_CLAIM.search(reply))
