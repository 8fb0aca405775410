"""Searching for a model's regular expression. As a program, it does one search.

`re` can take for ever on a pattern such as `(a+)+$`, and no other thread runs meanwhile. So the
search runs in a process of its own, which the kernel ends when its time is up.
"""

from __future__ import annotations

import re
import signal
import sys

_CPU_SECONDS = 0.5
_FOUND, _ABSENT = 0, 3


def search(pattern: str, text: str) -> bool | None:
    """Whether `pattern` occurs, with `^` and `$` at each line. None if that can't be told soon."""
    from subprocess import DEVNULL, run

    request = f"{pattern!a}\n{text}".encode()
    code = run([sys.executable, "-I", "-S", __file__], input=request, stderr=DEVNULL).returncode
    return {_FOUND: True, _ABSENT: False}.get(code)


if __name__ == "__main__":
    from ast import literal_eval

    quoted, _, subject = sys.stdin.buffer.read().decode().partition("\n")
    signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_SECONDS)
    sys.exit(_FOUND if re.search(literal_eval(quoted), subject, re.MULTILINE) else _ABSENT)
