"""Holding an answer to a JSON Schema. References are never fetched."""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from jsonschema import FormatChecker, exceptions, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from chi.core.errors import UsageError
from chi.core.files import to_json
from chi.core.patterns import LimitedPattern
from chi.core.text import one_line

_TRIES = 3
_SECONDS = 5


def schema_instruction(schema: Any) -> str:
    """What to tell the model, since not every server can hold it to the schema."""
    return f"give your final answer as JSON alone, valid under this JSON Schema: {to_json(schema)}"


class Review(NamedTuple):
    # The JSON, if it is valid.
    answer: str = ""
    problem: str = ""
    # What to tell the model, unless it has had all its tries.
    correction: str = ""


def review_answer(text: str, schema: Any, tries: int) -> Review:
    """`tries` counts this answer too."""
    try:
        return Review(conforming(text, schema))
    except ValueError as error:
        if tries >= _TRIES:
            return Review(problem=f"no answer was valid under the schema in {tries} tries: {error}")
        correction = f"that answer is not valid: {error}. Answer again, with the JSON alone."
        return Review(problem=str(error), correction=correction)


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
    names: set[str] = set()

    def note_names(members: dict[str, Any]) -> dict[str, Any]:
        names.update(members)
        return members

    try:
        value = json.loads(
            candidate, parse_constant=_refuse, parse_float=_finite, object_hook=note_names
        )
    except (ValueError, RecursionError) as problem:
        raise ValueError(f"it is not JSON ({problem})") from problem
    try:
        validator = _validator(schema)(_limited(schema, names), registry=Registry())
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


def _pattern_keyword(
    validator: Any, pattern: str, value: Any, _: Any
) -> Iterator[exceptions.ValidationError]:
    if validator.is_type(value, "string") and not LimitedPattern(pattern).search(value):
        yield exceptions.ValidationError(f"{value!r} does not match {pattern!r}")


# They are registered, since jsonschema looks its validator up again at each `$schema`.
for _draft in ("3", "4", "6", "7", "201909", "202012"):
    _stock = getattr(validators, f"Draft{_draft}Validator")
    _LATEST = validators.extend(_stock, {"pattern": _pattern_keyword}, _draft)  # type: ignore[no-untyped-call]


def _validator(schema: Any) -> Any:
    return validators.validator_for(schema, _LATEST)


class _MatchingNames(str):
    """A pattern that only lists the `names` which `pattern` matches, and so can't be slow."""

    pattern: str

    def __new__(cls, pattern: str, names: set[str]) -> Self:
        matching = map(re.escape, filter(LimitedPattern(pattern).search, names))
        # The comment keeps two patterns that match the same names apart.
        made = super().__new__(cls, rf"(?#{hash(pattern)})^(?:{'|'.join(['(?!)', *matching])})\Z")
        made.pattern = pattern
        return made

    def __repr__(self) -> str:
        return repr(self.pattern)


def _limited(schema: Any, names: set[str]) -> Any:
    """A copy that can be checked in limited time against a value with these property `names`.

    A few references that each lead to several more can make for endless work, so each part
    watches the clock. Three keywords match `patternProperties` with `re`, which has no limit.
    """
    deadline = time.process_time() + _SECONDS

    class Timed(dict[str, Any]):
        def get(self, *arguments: Any) -> Any:
            if time.process_time() > deadline:
                raise TimeoutError(f"the schema took over {_SECONDS} s")
            return super().get(*arguments)

        def __missing__(self, key: str) -> Any:
            """A `$ref` may lead through a pattern that has been replaced."""
            return {getattr(name, "pattern", name): part for name, part in self.items()}[key]

    def limited(part: dict[str, Any]) -> Timed:
        if isinstance(patterns := part.get("patternProperties"), dict):
            # A plain word is safe, and is a keyword where a property is named patternProperties.
            part["patternProperties"] = Timed(
                (key if re.fullmatch(r"\$?\w+", key) else _MatchingNames(key, names), inner)
                for key, inner in patterns.items()
            )
        return Timed(part)

    return json.loads(to_json(schema), object_hook=limited)


def _explain(error: exceptions.ValidationError | exceptions.SchemaError) -> str:
    return f"at {error.json_path}, {one_line(error.message, 300)}"


def _finite(number: str) -> float:
    if math.isinf(value := float(number)):
        raise ValueError(f"{one_line(number, 30)} is too large a number")
    return value


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")
