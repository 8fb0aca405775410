"""Which error is which."""

import json
import time
from email.utils import formatdate

import pytest

from chi.models.faults import from_response, retry_after


def error(message, **fields):
    return json.dumps({"error": {"message": message, **fields}})


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, error("Your Credit Balance is too low"), "credits"),
        (429, error("You have reached your monthly spend cap"), "credits"),
        (402, error("Payment required"), "credits"),
        (402, error("Credits are held by in-flight requests"), "credits_held"),
        (402, error("in-flight requests", reason="weight_exceeds_budget"), "credits"),
        (429, error("Quota exceeded for tokens; check your billing"), "rate_limited"),
        (429, error("maximum context length per minute"), "rate_limited"),
        (403, "<html><body>Forbidden</body></html>", "auth"),
        (500, error("Failed to apply the chat template"), "bad_request"),
        (500, error("image input is not supported - hint: mmproj"), "vision_unsupported"),
        (404, "", "bad_request"),
        (408, "", "server"),
        (529, error("Overloaded"), "server"),
        (200, error("no", code="403"), "auth"),
    ],
)
def test_kind(status, body, kind):
    fault = from_response(status, body)

    assert (fault.kind, fault.overflow) == (kind, False)
    assert fault.transient == (kind in ("server", "rate_limited", "credits_held"))


def test_a_402_with_retry_after_is_worth_a_wait():
    assert from_response(402, error("later"), {"retry-after": "3"}).kind == "credits_held"


@pytest.mark.parametrize(
    ("message", "window", "prompt"),
    [
        ("request (2110 tokens) exceeds the available context size (2048 tokens)", 2048, 2110),
        (
            "This model's maximum context length is 8192 tokens. However, you requested 9000 "
            "tokens (1000 in the messages, 8000 in the completion).",
            8192,
            1000,
        ),
        ("maximum context length is 4097 tokens. Your messages resulted in 5000", 4097, 5000),
        (
            "Trying to keep the first 5000 tokens. Loaded with context length of only 4096",
            4096,
            5000,
        ),
        ("greater than the context length (n_keep: 6000 >= n_ctx: 4096)", 4096, 6000),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200000, 210000),
        (
            "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000",
            200000,
            190000,
        ),
        ("Context size has been exceeded.", None, None),
        ("Your input exceeds the context window of this model", None, None),
    ],
)
def test_overflow_and_its_figures(message, window, prompt):
    fault = from_response(400, error(message))

    assert (fault.kind, fault.overflow, fault.transient) == ("bad_request", True, False)
    assert (fault.window_tokens, fault.prompt_tokens) == (window, prompt)


def test_413_and_the_code_alone_mean_overflow():
    assert from_response(413, "").overflow
    assert from_response(400, error("no", code="context_length_exceeded")).overflow


@pytest.mark.parametrize(
    "body",
    [
        error("the cause"),
        json.dumps({"error": "the cause"}),
        json.dumps({"object": "error", "message": "the cause"}),
        json.dumps({"detail": "the cause"}),
        json.dumps([{"error": {"message": "the cause"}}]),
        "<html><head><title>the cause</title></head><body><h1>nginx</h1></body></html>",
        error("the \x1b[31mcause"),
        "the\ncause\n",
    ],
)
def test_the_servers_message_is_shown(body):
    assert str(from_response(400, body)) == "said: the cause (HTTP 400)"


def test_a_gateways_inner_error_is_read():
    fault = from_response(
        400, error("Provider error", metadata={"raw": error("prompt is too long")})
    )

    assert fault.overflow
    assert "Provider error: prompt is too long" in str(fault)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("3", 3), ("0.25", 0.25), ("-4", 0), (formatdate(0), 0), ("soon", None), ("nan", None)],
)
def test_retry_after(value, seconds):
    assert retry_after({"retry-after": value}) == seconds


def test_retry_after_as_a_date_or_milliseconds():
    assert 3000 < retry_after({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert retry_after({"retry-after-ms": "1500", "retry-after": "2"}) == 1.5
