"""Each API against a real llama.cpp server."""

import json

import pytest

from chi.core.errors import ModelError
from chi.core.events import PromptRead, TextDelta
from chi.models.types import ChatMessage, ToolSpec
from tests.support.model_calls import Caller
from tests.support.real_model import MODEL, REAL_MODELS, real_server

pytestmark = pytest.mark.real_model

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("get_weather", "Get the weather for a city.", CITY)
QUESTION = ChatMessage("user", "What is the weather in Paris?")


@pytest.fixture(scope="module")
def url():
    with real_server(window=2048) as url:
        yield url


def caller(url, api):
    return Caller(url, {"api": api}, f"h:{MODEL}", models=REAL_MODELS)


@pytest.mark.parametrize(
    ("calls_by", "answers_by"),
    [
        ("openai", "openai"),
        ("anthropic", "anthropic"),
        ("openai", "anthropic"),
        ("responses", "responses"),
    ],
)
def test_a_tool_turn(url, calls_by, answers_by):
    with caller(url, calls_by) as first, caller(url, answers_by) as second:
        reply = first.ask(QUESTION, system="", tools=[WEATHER])
        (call,) = reply.calls
        assert (call.name, call.arguments) == ("get_weather", {"city": "Paris"})

        history = (
            QUESTION,
            ChatMessage("assistant", reply.text, calls=reply.calls),
            ChatMessage("tool", "18 C and sunny", call_id=call.id),
        )
        answer = second.ask(*history, system="", tools=[WEATHER])

    assert "18" in answer.text
    assert "".join(delta.text for delta in second.seen(TextDelta)).strip() == answer.text
    assert answer.usage.prompt_tokens > answer.usage.cached_tokens > 100


@pytest.mark.parametrize("api", ["openai", "anthropic", "responses"])
def test_the_window_is_reported_and_an_overflow_states_it(url, api):
    with caller(url, api) as model:
        assert (model.info().window_tokens, model.info().tools) == (2048, True)
        with pytest.raises(ModelError) as failure:
            model.ask(ChatMessage("user", "a " * 2100), tools=())

    assert (failure.value.overflow, failure.value.window_tokens) == (True, 2048)


@pytest.mark.parametrize("api", ["openai", "responses"])
def test_a_call_cut_by_the_cap_is_not_run(url, api):
    with caller(url, api) as model:
        reply = model.ask(QUESTION, system="", tools=[WEATHER], max_tokens=22)

    assert (reply.finish, reply.calls) == ("length", ())


def test_the_responses_api_holds_a_reply_to_a_schema_or_to_a_call(url):
    shape = {"type": "object", "properties": {"ok": {"enum": ["yes"]}}, "required": ["ok"]}
    with caller(url, "responses") as model:
        shaped = model.ask(tools=(), schema=shape | {"additionalProperties": False})
        forced = model.ask(system="", tools=[WEATHER], must_call=[WEATHER])

    assert json.loads(shaped.text) == {"ok": "yes"}
    assert [call.name for call in forced.calls] == ["get_weather"]


def test_a_warm_up_on_the_responses_api_fills_the_cache(url):
    system = "Mind the garden. " * 60
    with caller(url, "responses") as model:
        model.ask(system=system, tools=(), max_tokens=1, warms_up=True)
        assert model.seen(PromptRead)
        assert model.ask(QUESTION, system=system, tools=()).usage.cached_tokens > 200
