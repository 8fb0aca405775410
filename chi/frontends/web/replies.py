"""JSON in and out, and the status and code of each failure."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from chi.client.lines import UnknownCommandError
from chi.core import errors
from chi.core.files import to_json
from chi.frontends.web.stores.memories import ChangedError
from chi.frontends.web.stores.reading import NotThereError
from chi.sessions.images import ImageError

Json = dict[str, Any]
Value = TypeVar("Value")

# A message may have 4 MiB, and escapes make it longer.
MAX_BODY_BYTES = 8 * 2**20
_FAILURES: tuple[tuple[type[Exception], int, str], ...] = (
    (errors.SessionNotFoundError, 404, "not_found"),
    (NotThereError, 404, "not_found"),
    (UnknownCommandError, 400, "unknown_command"),
    (ImageError, 422, "bad_image"),
    (ChangedError, 409, "changed"),
    (errors.NoWorkerError, 503, "not_live"),
    (errors.WorkerGoneError, 502, "bridge_error"),
    (errors.WorkerStuckError, 504, "worker_timeout"),
    (errors.SessionBusyError, 409, "busy"),
    (errors.UsageError, 400, "invalid_request"),
    (errors.StorageError, 500, "internal_error"),
    (errors.ChiError, 409, "refused"),
)


class Refusal(errors.ChiError):
    def __init__(self, status: int, code: str, detail: str, **more: Any) -> None:
        super().__init__(detail)
        self.status, self.code, self.more = status, code, more


def reply(data: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(data), status, headers, "application/json")


def failure(error: Exception) -> Response:
    detail = errors.describe(error)
    if isinstance(error, Refusal):
        return reply({"error": error.code, "detail": detail, **error.more}, error.status)
    known = ((status, code) for kind, status, code in _FAILURES if isinstance(error, kind))
    status, code = next(known, (500, "internal_error"))
    return reply({"error": code, "detail": detail}, status)


async def no_route(request: Request, _: object = None) -> Response:
    detail = f"there is no {request.method} {request.scope['path'][:200]}"
    return reply({"error": "not_found", "detail": detail}, 404)


@contextmanager
def refusing(status: int, code: str, *kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise Refusal(status, code, str(error)) from error


async def body_bytes(request: Request, limit: int) -> bytes:
    too_large = Refusal(413, "too_large", f"the body is over the limit of {limit >> 10:,} KiB")
    if int(request.headers.get("content-length") or 0) > limit:
        raise too_large
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > limit:
            raise too_large
    return bytes(data)


class Fields:
    """Typed access to the fields of a request's JSON body."""

    def __init__(self, data: bytes) -> None:
        try:
            self.given = json.loads(data) if data.strip() else {}
        except (ValueError, RecursionError) as error:
            raise Refusal(400, "invalid_json", f"the body is not JSON: {error}") from error
        if not isinstance(self.given, dict):
            raise Refusal(400, "invalid_json", "the body must be a JSON object")

    def get(self, name: str, default: Value) -> Value:
        value = self.given.get(name)
        if value is not None and not isinstance(value, type(default)):
            kind = {str: "text", bool: "true or false", list: "a list"}[type(default)]
            raise Refusal(400, "missing_fields", f"{name} must be {kind}")
        return default if value is None else value

    def text(self, name: str) -> str:
        if not (value := self.get(name, "")).strip():
            raise Refusal(400, "missing_fields", f"{name} is required")
        return value


def number(request: Request, name: str, default: int = 0) -> int:
    text = request.query_params.get(name) or str(default)
    if not (text.isascii() and text.isdigit() and len(text) < 16):
        raise Refusal(400, "invalid_request", f"{name} must be a whole number, not {text[:40]!r}")
    return int(text)


def is_on(request: Request, name: str) -> bool:
    return request.query_params.get(name, "").lower() in ("1", "true")
