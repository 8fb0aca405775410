"""Which files hold code, and which are made by a program."""

from __future__ import annotations

import os
import re

from chi.workspace.search.passages import _CODE, _PYTHON

_GENERATED = r"(^|/)PKG-INFO$|\.egg-info/|[.-]lock(\.\w+)?$|\.min\.\w+$|\.map$"


def is_code(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in (*_PYTHON, *_CODE.split())


def is_generated(path: str) -> bool:
    return bool(re.search(_GENERATED, path))
