"""Classifies a file by its path, as code, test, changelog or generated."""

from __future__ import annotations

import os
import re

PYTHON_ENDINGS = (".py", ".pyi", ".pyx")
_CODE = """
    .bash .c .cc .cjs .cpp .cs .css .cxx .dart .ex .exs .go .h .hpp .java .js .jsx .kt .lua .m .mjs
    .php .pl .r .rb .rs .scala .scss .sh .swift .ts .tsx .zig .zsh
"""
_GENERATED = r"(^|/)PKG-INFO$|\.egg-info/|[.-]lock(\.\w+)?$|\.min\.\w+$|\.map$"
_TEST = (
    r"(?i)(^|/)(tests?|specs?|__tests__|testdata|fixtures)/"
    r"|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$|[._](test|spec)\.\w+$"
)
_CHANGELOG = r"(?i)(^|/)(change(s|log)|history|news|release[-_]?notes)(\.(md|rst|txt))?$"


def is_code(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in (*PYTHON_ENDINGS, *_CODE.split())


def is_generated(path: str) -> bool:
    return bool(re.search(_GENERATED, path))


def is_test(path: str) -> bool:
    return bool(re.search(_TEST, path))


def is_changelog(path: str) -> bool:
    return bool(re.search(_CHANGELOG, path))
