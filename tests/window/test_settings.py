import pytest

from chi.config.hosts import resolve_model
from chi.config.load import Config
from chi.core.errors import UsageError
from chi.window.choices import changed
from chi.window.settings import apply_typed, readable, resolve


def in_force(stored, **data):
    config, warnings = Config(data), []
    return resolve(stored, resolve_model(config, "deep"), config, warnings.append), warnings


def test_each_field_resolves_on_its_own():
    data = {
        "llm_context": {"strategy": "stale", "apply": "turn_end", "budget_tokens": 9000},
        "hosts": {
            "box": {"port": 1, "llm_context_apply": "next_request", "llm_context_budget_tokens": 1}
        },
        "models": {"deep": {"llm_context_budget_tokens": 64000}},
    }

    assert in_force(None, **data)[0].summary == (
        "stale (llm_context.strategy); apply next_request (hosts entry 'box'); "
        "budget 64000 (models: deep)"
    )
    assert in_force({"strategy": [], "budget_tokens": 0}, **data)[0].summary == (
        "none (the session); apply next_request (hosts entry 'box'); budget off (the session)"
    )


@pytest.mark.parametrize("strategy", [["forget", "stale"], "Forget|stale"])
def test_a_configured_strategy_is_a_list_or_a_string(strategy):
    assert in_force(None, llm_context={"strategy": strategy})[0].strategy == ("stale", "forget")


def test_bad_configured_values_warn_and_fall_back():
    entry = {"llm_context_strategy": "stale|new", "llm_context_apply": "soon"}

    settings, warnings = in_force(None, models={"deep": entry}, llm_context={"strategy": "stale"})

    assert (settings.strategy, settings.apply) == ((), "payoff")
    assert [warning.rpartition("; ")[2] for warning in warnings] == ["using none", "using payoff"]


@pytest.mark.parametrize(
    ("arguments", "stored"),
    [
        ("strategy FORGET, stale|stale", {"strategy": ["stale", "forget"]}),
        (
            "budget 64K strategy none apply Turn_End",
            {"strategy": [], "apply": "turn_end", "budget_tokens": 64000},
        ),
        ("budget 10_000_000", {"budget_tokens": 10_000_000}),
        ("budget off", {"budget_tokens": 0}),
        ("budget 0", {"budget_tokens": 0}),
        ("strategy default", None),
        ("reset", None),
    ],
)
def test_typed_values(arguments, stored):
    assert changed(None, arguments) == stored


@pytest.mark.parametrize(
    "arguments",
    [
        *("strategy", "strategy none stale", "strategy fresh", "strategy ,", "stale", "reset now"),
        *(
            "apply soon",
            "apply payoff turn_end",
            "apply payoff apply payoff",
            "budget apply payoff",
        ),
        *("budget 3999", "budget 10001k", "budget 1.5k", "budget 1m", "budget -5", "budget ٤٠٠٠"),
        "budget " + "9" * 5000,
    ],
    ids=lambda arguments: arguments[:30],
)
def test_bad_typed_values(arguments):
    with pytest.raises(UsageError):
        changed(None, arguments)


def test_unreadable_values_count_as_unset_and_stay_until_a_change():
    stored = {"apply": "when_idle", "strategy": "stale", "budget_tokens": "64k", "new": 1}

    assert readable(stored) == {"strategy": ["stale"]}
    assert in_force(stored)[1] == []
    assert apply_typed(stored) is stored
    assert changed(stored, "budget 8k") == {"strategy": ["stale"], "budget_tokens": 8000, "new": 1}
    for junk in ("text", [], {"strategy": 3, "budget_tokens": True}, {"budget_tokens": 12}):
        assert readable(junk) is None
