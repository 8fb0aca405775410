"""Whether a file that was just changed still parses."""

from __future__ import annotations

import json
import os
import warnings


def parse_error(path: str, text: str) -> str | None:
    """None also for a kind of file that chi has no parser for."""
    try:
        _parse(os.path.splitext(path)[1].lower(), text)
    except SyntaxError as error:
        return f"{error.msg} (line {error.lineno})"
    except (ValueError, RecursionError) as error:
        return " ".join(str(error).split())[:200]
    return None


def _parse(suffix: str, text: str) -> None:
    if suffix == ".py":
        with warnings.catch_warnings(action="ignore"):
            compile(text, "", "exec", dont_inherit=True)
    elif suffix == ".json":
        json.loads(text)
    elif suffix == ".toml":
        import tomllib

        tomllib.loads(text)
    elif suffix in (".yml", ".yaml"):
        import yaml

        try:
            list(yaml.parse(text))
        except yaml.YAMLError as error:
            raise ValueError(str(error)) from error
