"""What went wrong in a model call, and whether trying again can help."""

from __future__ import annotations

import math
import re
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from chi.config.hosts import ModelRef
from chi.core.errors import ModelError
from chi.core.text import one_line, printable
from chi.models.loose_json import count, mapping, parse, string
from chi.models.quirks import ErrorHint, has_hint, hinted_number

# How much of an error's body is read, and how much of its message is shown.
MAX_ERROR_BYTES = 2**16
_SHOWN_CHARS = 2000

_NOT_TLS = ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "UNKNOWN_PROTOCOL")
# The HTTP status that each error type stands for, when it arrives in a response with status 200.
_STATUS_OF = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}


class Fault(ModelError):
    """One failed attempt. Its text follows the server's name, as in "the server at X refused…"."""

    def __init__(self, text: str, kind: str, *, transient: bool = False) -> None:
        super().__init__(text, kind, retryable=transient and kind != "protocol")
        self.transient = transient
        self.status: int | None = None
        self.retry_after: float | None = None
        # The server's whole error in lower case, for matching against `chi.models.quirks`.
        self.error_text = ""

    def with_advice(self, advice: str) -> Fault:
        self.args = (f"{str(self).rstrip('.')}; {advice}",)
        return self


def from_response(status: int, body: str, headers: Mapping[str, str] | None = None) -> Fault:
    """Build a fault from an error response. With status 200, the code in the body is used."""
    body = body[:MAX_ERROR_BYTES]
    error = _error_object(body)
    if status < 300:
        status = status_within(error) or status
    message = _message(error) or _plain(body) or "no reason given"
    wait = retry_after(headers or {})
    error_text = f"{message}\n{body}".lower()
    kind = _kind(status, error_text, wait)
    code = f" (HTTP {status})" if status != 200 else ""
    text = f"said: {one_line(printable(message), _SHOWN_CHARS)}{code}"
    if kind == "overflow":
        fault = Fault(text, "bad_request")
        fault.overflow = True
        fault.window_tokens = count(error.get("n_ctx")) or hinted_number(
            error_text, ErrorHint.WINDOW
        )
        stated = (
            None
            if has_hint(error_text, ErrorHint.PROMPT_AT_LEAST)
            else hinted_number(error_text, ErrorHint.PROMPT)
        )
        fault.prompt_tokens = count(error.get("n_prompt_tokens")) or stated
    else:
        fault = Fault(text, kind, transient=kind in ("server", "rate_limited", "credits_held"))
    if kind == "server":
        fault.retryable = status in (200, 408, 500, 502, 503, 504, 529)
    fault.status, fault.retry_after, fault.error_text = status, wait, error_text
    return fault


def refusal(explanation: str) -> Fault:
    """Build the fault for a reply that the model declined or a filter withheld."""
    return Fault(f"refused to answer: {one_line(printable(explanation), _SHOWN_CHARS)}", "refused")


def _kind(status: int, error_text: str, wait: float | None) -> str:
    held = wait is not None or has_hint(error_text, ErrorHint.FUNDS_HELD)
    if has_hint(error_text, ErrorHint.NO_FUNDS) or (status == 402 and not held):
        return "credits"
    if has_hint(error_text, ErrorHint.OVER_ALLOWANCE):
        return "overflow"
    if status in (402, 429):
        return "rate_limited" if status == 429 else "credits_held"
    if status in (401, 403) and not has_hint(error_text, ErrorHint.FILTERED):
        return "auth"
    if status == 413 or has_hint(error_text, ErrorHint.OVERFLOW):
        return "overflow"
    if has_hint(error_text, ErrorHint.NO_VISION):
        return "vision_unsupported"
    if has_hint(error_text, ErrorHint.FILTERED):
        return "refused"
    hopeless = has_hint(error_text, ErrorHint.PERMANENT) or has_hint(
        error_text, ErrorHint.BAD_IMAGE
    )
    if hopeless or (400 <= status < 500 and status != 408):
        return "bad_request"
    return "server"


def _error_object(body: str) -> dict[str, Any]:
    data = parse(body)
    outer = mapping(data[0] if isinstance(data, list) and data else data)  # Gemini sends a list.
    inner = outer.get("error")
    return {**outer, "message": inner} if isinstance(inner, str) else mapping(inner) or outer


def status_within(error: Mapping[str, Any]) -> int | None:
    for key in ("code", "status", "status_code", "type"):
        value = str(error.get(key))
        if re.fullmatch(r"[45][0-9][0-9]", value):
            return int(value)
        if value in _STATUS_OF:
            return _STATUS_OF[value]
    return None


def _message(error: Mapping[str, Any]) -> str:
    message = string(error.get("message")) or string(error.get("detail"))
    if raw := string(mapping(error.get("metadata")).get("raw")):
        return f"{message}: {string(_error_object(raw).get('message')) or raw}"
    return message


def _plain(body: str) -> str:
    """Return the text of an error body that isn't JSON. For an HTML page, that is its title."""
    if not body.lstrip().startswith("<"):
        return body.strip()
    title = re.search(r"<title[^<>]*>([^<]+)", body, re.IGNORECASE)
    return one_line(title[1] if title else re.sub(r"<[^<>]*>", " ", body), 300)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the server asks chi to wait, or None if it names no valid time."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if math.isfinite(number := float(headers.get(name, ""))):
                return max(0.0, number / per_second)
    if "retry-after" not in headers:
        return None
    from email.utils import mktime_tz, parsedate_tz

    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers["retry-after"]):
            return max(0.0, mktime_tz(date) - time.time())
    return None


def from_connection(error: OSError, *, has_answered: bool = False) -> Fault:
    """Build a fault from a network error.

    A server that `has_answered` before and now refuses may be restarting, so that is retried.
    """
    if isinstance(error, ConnectionRefusedError):
        text = "refused the connection (is it running?)"
        return Fault(text, "connection", transient=has_answered)
    if isinstance(error, socket.gaierror):
        return Fault(f"was not found ({error.strerror}); check its name", "connection")
    if isinstance(error, ssl.SSLCertVerificationError):
        advice = "SSL_CERT_FILE can name a certificate to trust"
        return Fault(f"has a bad certificate ({error.verify_message}); {advice}", "connection")
    if isinstance(error, ssl.SSLError) and error.reason in _NOT_TLS:
        return Fault("does not speak TLS; try http:// in its url", "connection")
    if isinstance(error, TimeoutError):
        text = "did not accept the connection in time (server.open_timeout)"
    else:
        text = f"could not be read from: {error.strerror or str(error) or 'the connection broke'}"
    return Fault(text, "connection", transient=True)


def no_vision(ref: ModelRef) -> ModelError:
    return ModelError(
        f"{ref.name} can't see images; choose a vision model, "
        "or set `vision: true` for it under `models:` if it is one",
        "vision_unsupported",
    )
