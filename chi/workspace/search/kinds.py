"""What a file is for, as far as the conventions for its path tell."""

from __future__ import annotations

import re

_TEST = (
    r"(?i)(^|/)(tests?|specs?|__tests__|testdata|fixtures)/"
    r"|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$|[._](test|spec)\.\w+$"
)
_CHANGELOG = r"(?i)(^|/)(change(s|log)|history|news|release[-_]?notes)(\.(md|rst|txt))?$"


def is_test(path: str) -> bool:
    return bool(re.search(_TEST, path))


def is_changelog(path: str) -> bool:
    return bool(re.search(_CHANGELOG, path))
