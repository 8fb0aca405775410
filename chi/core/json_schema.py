"""Holding an answer to a JSON Schema. References are never fetched."""

from __future__ import annotations

import json
import math
import re
import time
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from jsonschema import FormatChecker, exceptions, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from chi.core.errors import UsageError
from chi.core.files import to_json
from chi.core.patterns import LimitedPattern
from chi.core.text import one_line

TRIES = 3
_SECONDS = 5

# jsonschema has no setting for its engine, and matches patterns in several keywords.
for _module in ("_keywords", "_legacy_keywords", "_utils"):
    vars(import_module(f"jsonschema.{_module}"))["re"] = SimpleNamespace(
        search=lambda pattern, text: LimitedPattern(pattern).search(text)
    )


def schema_instruction(schema: Any) -> str:
    """What to tell the model, since not every server can hold it to the schema."""
    return f"give your final answer as JSON alone, valid under this JSON Schema: {to_json(schema)}"


def correction(problem: ValueError) -> str:
    return f"that answer is not valid: {problem}. Answer again, with the JSON alone."


def give_up_message(problem: ValueError) -> str:
    return f"no answer was valid under the schema in {TRIES} tries: {problem}"


def check_schema(schema: Any) -> None:
    if not isinstance(schema, dict | bool):
        raise UsageError("a JSON Schema is an object")
    if isinstance(schema, dict) and not isinstance(schema.get("$schema", ""), str):
        raise UsageError("not a valid JSON Schema: $schema is the URI of a dialect")
    formats = FormatChecker(())
    formats.checks("regex", re.error)(
        lambda text: not isinstance(text, str) or bool(LimitedPattern(text))
    )
    try:
        _validator(schema).check_schema(schema, format_checker=formats)
    except RecursionError as error:
        raise UsageError(
            "the schema is nested too deeply to check; flatten it with $defs"
        ) from error
    except exceptions.SchemaError as error:
        raise UsageError(f"not a valid JSON Schema: {_explain(error)}") from error


def conforming(text: str, schema: Any) -> str:
    """The JSON in `text`, without a code fence. The `ValueError` says what is wrong with it."""
    fenced = re.findall(r"^```\w*\n(.*?)\n```$", text, re.DOTALL | re.MULTILINE)
    candidate: str = fenced[0].strip() if len(fenced) == 1 else text
    try:
        value = json.loads(candidate, parse_constant=_refuse, parse_float=_finite)
    except (ValueError, RecursionError) as problem:
        raise ValueError(f"it is not JSON ({problem})") from problem
    try:
        validator = _validator(schema)(_timed(schema), registry=Registry())
        error = exceptions.best_match(validator.iter_errors(value))
    except RecursionError as problem:
        raise ValueError("it, or the schema, is nested too deeply to check") from problem
    except TimeoutError as problem:
        raise ValueError(f"it could not be checked: {problem}") from problem
    except Unresolvable as problem:
        raise UsageError(f"the schema's $ref {problem.ref} is not in the schema") from problem
    if error:
        raise ValueError(_explain(error))
    return candidate


def _validator(schema: Any) -> Any:
    return validators.validator_for(schema, validators.Draft202012Validator)


def _timed(schema: Any) -> Any:
    """A few references that each lead to several more can make for endless work.

    The clock is in the schema, since jsonschema takes a new validator at each `$schema`.
    """
    deadline = time.process_time() + _SECONDS

    class Timed(dict[str, Any]):
        def get(self, *arguments: Any) -> Any:
            if time.process_time() > deadline:
                raise TimeoutError(f"the schema took over {_SECONDS} s")
            return super().get(*arguments)

    return json.loads(to_json(schema), object_hook=Timed)


def _explain(error: exceptions.ValidationError | exceptions.SchemaError) -> str:
    return f"at {error.json_path}, {one_line(error.message, 300)}"


def _finite(number: str) -> float:
    if math.isinf(value := float(number)):
        raise ValueError(f"{one_line(number, 30)} is too large a number")
    return value


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")
