"""Servers that refuse, filter, or word things their own way."""

import io
import json
import re

import pytest
from PIL import Image as pillow

from chi.core.errors import ModelError
from chi.core.events import Notice
from chi.core.messages import ToolCall
from chi.models.faults import from_response
from chi.models.quirks import WORDINGS
from chi.models.types import ChatMessage, Image
from tests.support.model_calls import HELLO, Caller
from tests.support.model_server import Reply, call

CLAUDE = {"api": "anthropic", "remote": True}


def claude(*blocks, **ending):
    return Reply(raw=json.dumps({"content": blocks, "stop_reason": "end_turn", **ending}))


def thought(signature, text="hm"):
    return {"type": "thinking", "thinking": text, "signature": signature}


def step(number, result="fine", name="read", **fields):
    made = ToolCall(f"c{number}", name, {})
    return [
        ChatMessage("assistant", calls=(made,)),
        ChatMessage("tool", result, call_id=made.id, **fields),
    ]


def refusing(text, error, status=400, otherwise="ok"):
    return lambda request: Reply(error, status=status) if text in request.body else otherwise


def test_each_row_has_a_source_and_a_pattern_for_lower_case():
    for row in WORDINGS:
        assert row.source and not re.search(r"(?<!\\)[A-Z]", re.compile(row.pattern).pattern)


@pytest.mark.parametrize(
    ("text", "window", "prompt"),
    [
        ("the prompt is longer than the context length currently available", None, None),
        ("The input (5000 tokens) is longer than the model's context length (4096).", 4096, None),
        ("the input length exceeds the context length", None, None),
        ("Input is too long for requested model.", None, None),
        ("Your request exceeded model token limit", None, None),
        ("prompt token count of 5000 exceeds the limit of 4096", None, None),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096", None, None),
        (
            "The input token count (9000) exceeds the maximum number of tokens allowed (8000)",
            8000,
            9000,
        ),
        (
            "This model's maximum prompt length is 8000 but the request contains 9000 tokens.",
            8000,
            9000,
        ),
        (
            "maximum context length is 8000 tokens. It has at least 7001 input tokens",
            8000,
            None,
        ),
    ],
)
def test_overflow_in_other_words(text, window, prompt):
    fault = from_response(400, text)
    assert (fault.overflow, fault.window_tokens, fault.prompt_tokens) == (True, window, prompt)


def test_a_request_over_a_minutes_allowance_is_not_tried_again(server):
    text = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 45000."
    server.script = [Reply(text, status=429)]
    with Caller(server.url) as model, pytest.raises(ModelError) as failure:
        model.ask()
    assert failure.value.overflow and len(server.requests) == 1


def test_vllms_lower_bound_is_no_count(server):
    def vllm(request):
        least = 32000 - request.json["max_tokens"] + 1
        text = f"maximum context length is 32000 tokens. Yours has at least {least} input tokens"
        return "ok" if least > 25000 else Reply(text, status=400)

    server.script = vllm
    with Caller(server.url) as model:
        assert model.ask(max_tokens=16000).text == "ok"
    assert len(server.requests) == 2


def test_the_cap_drops_to_what_the_account_affords(server):
    server.script = [Reply("You requested 9000 tokens, but can only afford 700.", status=402), "ok"]
    with Caller(server.url) as model:
        assert model.ask(max_tokens=9000).text == "ok"
    assert server.requests[1].json["max_tokens"] == 700 and model.seen(Notice)


def test_a_long_wait_names_the_day(server):
    server.script = [Reply("later", status=429, headers={"Retry-After": 86400})]
    with Caller(server.url) as model, pytest.raises(ModelError, match=r"at \S+ on \d{4}-"):
        model.ask()


def test_claudes_refusal_keeps_its_explanation(server):
    details = {"type": "refusal", "category": "cyber", "explanation": "It could do harm."}
    use = {"type": "tool_use", "id": "t", "name": "read", "input": {}}
    server.script = [claude(use, stop_reason="refusal", stop_details=details)]
    with Caller(server.url, CLAUDE) as model, pytest.raises(ModelError) as failure:
        model.ask()
    assert "It could do harm. (category: cyber)" in str(failure.value)
    assert len(server.requests) == 1


def test_a_filtered_turn_fails_runs_nothing_and_spoils_no_later_one(chi, workspace):
    (workspace / "a").write_text("forbidden")
    writing = Reply(tools=[("write", {"path": "b", "content": "x"})], finish="content_filter")
    replies = iter([call("read", path="a"), "fine"])
    chi.server.script = lambda request: writing if b"forbidden" in request.body else next(replies)
    session = chi.new()

    for prompt in ("Say forbidden.", "Read a."):
        outcome = chi.ask(session, prompt)
        assert (outcome.status, outcome.to_json()["error_kind"]) == ("failed", "refused")
    assert not (workspace / "b").exists()
    assert chi.say(session, "Something else.") == "fine"


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        *[(word, "refused") for word in ("sensitive", "guardrail_intervened", "IMAGE_SAFETY")],
        *[(word, "server") for word in ("abort", "insufficient_system_resource")],
    ],
)
def test_a_reply_that_was_withheld_or_aborted_is_no_reply(server, ending, kind):
    server.script = [Reply("So", tools=[("read", {"path": "a"})], finish=ending)]
    with Caller(server.url) as model, pytest.raises(ModelError, match=ending.lower()) as failure:
        model.ask()
    assert failure.value.kind == kind


@pytest.mark.parametrize(
    ("status", "text"), [(400, "Content Exists Risk"), (403, "Your input was flagged for x")]
)
def test_a_filter_on_the_input_is_a_refusal(status, text):
    assert from_response(status, text).kind == "refused"


@pytest.mark.parametrize(
    ("culprit", "last"),
    [(b"YmFk", {"images": (Image("image/png", b"bad"),)}), (b"poison", {"result": "poison"})],
)
def test_what_fails_a_turn_for_no_stated_reason_fails_no_later_one(server, culprit, last):
    history = [HELLO, *step(1, "first", images=(Image("image/png", b"good"),)), *step(2, **last)]
    server.script = refusing(culprit, "No.")
    with Caller(server.url) as model:
        with pytest.raises(ModelError):
            model.ask(*history)
        assert len(server.requests) == 1
        assert model.ask(*history, HELLO).text == "ok" and model.seen(Notice)
    assert b"Z29vZA==" in server.requests[-1].body and b"first" in server.requests[-1].body


def test_another_models_images_are_left_out_and_an_unrelated_error_costs_nothing(server):
    seen = ChatMessage("user", "Look.", (Image("image/png", b"bad"),))
    history = [seen, ChatMessage("assistant", "Red."), HELLO, *step(1, "kept")]
    history += [ChatMessage("assistant", "Read."), HELLO]
    server.script = [Reply("No.", status=400)]
    with Caller(server.url) as model:
        with pytest.raises(ModelError):
            model.ask(*history)
        server.script = refusing(b"YmFk", "No.")
        assert model.ask(*history).text == "ok"
    assert b"kept" in server.requests[-1].body


def test_a_passing_error_costs_no_image_and_a_refused_one_is_tried_in_another_session(server):
    seen = ChatMessage("user", "Look.", (Image("image/png", b"bad"),))
    history = [seen, ChatMessage("assistant", "Red."), HELLO]
    server.script = [Reply("Model is unloaded.", status=400), "ok"]
    with Caller(server.url) as model:
        model.ask(*history, session_id="a")
        assert b"YmFk" in server.requests[-1].body
        server.script = refusing(b"YmFk", "too many images")
        model.ask(*history, session_id="a")
        server.script = ["ok"]
        model.ask(seen, session_id="b"), model.ask(*history, session_id="a")
    assert [b"YmFk" in request.body for request in server.requests[-2:]] == [True, False]


def test_a_session_gets_past_a_result_that_is_refused_for_no_stated_reason(chi, workspace):
    (workspace / "a").write_text("poison")
    replies = iter([call("read", path="a"), "fine"])
    error = Reply("Provider returned error", status=400)
    chi.server.script = lambda request: error if b"poison" in request.body else next(replies)
    session = chi.new()
    assert chi.ask(session, "Read a.").status == "failed"
    assert chi.say(session, "Something else.") == "fine"


def test_only_the_refused_image_is_left_out(server):
    good, bad = Image("image/png", b"good"), Image("image/png", b"bad")
    server.script = refusing(b"YmFk", "Failed to load image or audio file", status=500)
    with Caller(server.url) as model:
        assert model.ask(HELLO, *step(1, images=(good,)), *step(2, images=(bad,))).text == "ok"
    assert b"Z29vZA==" in server.requests[1].body and b"left out" in server.requests[1].body
    assert "refused an image" in model.seen(Notice)[0].text


def test_a_prompts_own_image_fails_its_turn_alone(server):
    prompt = ChatMessage("user", "Look.", (Image("image/png", b"bad"),))
    server.script = refusing(b"YmFk", "invalid image input")
    with Caller(server.url) as model, pytest.raises(ModelError):
        model.ask(prompt)
    with Caller(server.url) as next_worker:
        assert next_worker.ask(prompt).text == "ok"


@pytest.mark.parametrize(
    ("culprit", "error", "kept"),
    [
        ({"result": "poison"}, "Invalid 'input[4].output': string too long", b"first"),
        ({"name": "poison.it"}, "Invalid 'messages[3].tool_calls[0].function.name'", b"last"),
    ],
)
def test_a_step_that_the_server_refuses_fails_no_turn(server, culprit, error, kept):
    history = [
        *step(0, "first"),
        *step(1),
        *step(2),
        *step(3),
        *step(4, **culprit),
        *step(5, "last"),
    ]
    server.script = refusing(next(iter(culprit.values())).encode(), error)
    with Caller(server.url) as model:
        assert model.ask(HELLO, *history).text == "ok"
        asked = len(server.requests)
        model.ask(HELLO, *history, *step(6))
    assert len(server.requests) == asked + 1 and kept in server.requests[-1].body


@pytest.mark.parametrize(
    "error", ["messages.1.content.0: Invalid `signature` in `thinking` block.", "No."]
)
def test_thinking_after_a_stale_block_is_still_sent(server, error):
    def answered(signature):
        data = {"model": "h:mock", "blocks": [thought(signature), "text"]}
        return [ChatMessage("assistant", "Yes.", provider_data=data), ChatMessage("user", "More")]

    server.script = refusing(b"stale", error, otherwise=claude({"type": "text", "text": "ok"}))
    with Caller(server.url, CLAUDE) as model:
        model.ask(HELLO, *answered("stale"))
        model.ask(HELLO, *answered("stale"), *answered("fresh"))
    assert len(server.requests) == (4 if error == "No." else 3)
    assert b"fresh" in server.requests[-1].body


def test_a_claude_that_hides_its_thinking_is_asked_to_show_it(server):
    server.script = [claude(thought("s", ""), {"type": "text", "text": "ok"})]
    with Caller(server.url, CLAUDE) as model:
        model.ask(), model.ask()
    shown = {"type": "adaptive", "display": "summarized"}
    assert [request.json.get("thinking") for request in server.requests] == [None, shown]


def test_gemini_takes_another_models_calls(server):
    server.script = [Reply("Function call is missing a thought_signature", status=400), "ok"]
    with Caller(server.url) as model:
        assert model.ask(HELLO, *step(1)).text == "ok"
    assert b"skip_thought_signature_validator" in server.requests[1].body


def test_webp_and_gif_are_sent_as_png(chi, tmp_path):
    for kind in ("webp", "gif"):
        data = io.BytesIO()
        pillow.new("RGB", (8, 8), "red").save(data, kind)
        (tmp_path / f"a.{kind}").write_bytes(data.getvalue())
    chi.say(chi.new(), "Look.", images=[tmp_path / "a.webp", tmp_path / "a.gif"])
    assert re.findall(rb"data:image/(\w+)", chi.server.requests[0].body) == [b"png", b"png"]


def test_ollama_is_sent_the_models_own_sampling_and_a_cloud_model_has_a_window(server):
    shown = {
        "parameters": 'stop "x"\ntemperature                    0.6\ntop_p 0.95',
        "model_info": {"qwen3.context_length": 262144},
    }
    server.pages["/v1/models"] = {"data": [{"id": "q:cloud", "owned_by": "library"}]}
    server.script = lambda request: Reply(raw=json.dumps(shown)) if "api" in request.path else "ok"
    with Caller(server.url, {"sampling": {"top_p": 0.5}}, "h:q:cloud") as model:
        model.ask()
        assert model.info().window_tokens == 262144
    assert [server.requests[-1].json[key] for key in ("temperature", "top_p")] == [0.6, 0.5]


def test_no_result_is_left_out_for_an_error_that_an_option_cures(server):
    error = "reasoning_content is missing beside messages[1].tool_calls[0]"
    server.script = [Reply(error, status=400), "ok"]
    with Caller(server.url) as model:
        model.ask(HELLO, *step(1, "the result"))
    assert b"the result" in server.requests[1].body and not model.seen(Notice)


def test_a_step_made_without_thinking_is_continued_without_it_just_once(server):
    error = "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`"
    server.script = [Reply(error, status=400), claude({"type": "text", "text": "ok"})]
    with Caller(server.url, CLAUDE) as model:
        model.ask(HELLO, *step(1), thinking="low"), model.ask(thinking="low")
    sent = [request.json["thinking"]["type"] for request in server.requests]
    assert sent == ["adaptive", "disabled", "adaptive"]
