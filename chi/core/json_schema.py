"""Holding an answer to a JSON Schema. References are never fetched."""

from __future__ import annotations

import json
import re
from typing import Any

from jsonschema import exceptions, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from chi.core.errors import UsageError
from chi.core.text import one_line


def check_schema(schema: Any) -> None:
    if not isinstance(schema, dict | bool):
        raise UsageError("a JSON Schema is an object")
    if isinstance(schema, dict) and not isinstance(schema.get("$schema", ""), str):
        raise UsageError("not a valid JSON Schema: $schema is the URI of a dialect")
    try:
        _validator(schema).check_schema(schema)
    except exceptions.SchemaError as error:
        raise UsageError(f"not a valid JSON Schema: {_explain(error)}") from error


def conforming(text: str, schema: Any) -> str:
    """The JSON in `text`, without a code fence. The `ValueError` says what is wrong with it."""
    fenced = re.findall(r"^```\w*\n(.*?)\n```$", text, re.DOTALL | re.MULTILINE)
    candidate: str = fenced[0].strip() if len(fenced) == 1 else text
    try:
        value = json.loads(candidate, parse_constant=_refuse)
        validator = _validator(schema)(schema, registry=Registry())
        error = exceptions.best_match(validator.iter_errors(value))
    except (ValueError, RecursionError) as problem:
        raise ValueError(f"it is not JSON ({problem})") from problem
    except Unresolvable as problem:
        raise UsageError(f"the schema's $ref {problem.ref} is not in the schema") from problem
    if error:
        raise ValueError(_explain(error))
    return candidate


def _validator(schema: Any) -> Any:
    return validators.validator_for(schema, validators.Draft202012Validator)


def _explain(error: exceptions.ValidationError | exceptions.SchemaError) -> str:
    return f"at {error.json_path}, {one_line(error.message, 300)}"


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")
