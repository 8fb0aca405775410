import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chi.config.glob import glob_matches
from chi.config.load import Config
from chi.config.match import ModelMatch, ModelTraits, billions, model_key, why_small


def cases(name):
    path = Path(__file__).parent.parent / "cases" / f"{name}.jsonl"
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    assert rows
    return rows


def test_every_models_line_case():
    def matches(case):
        match = ModelMatch.from_first_line(case["line"])
        model = ModelTraits(case["name"] or "", case["key"], case["small"])
        return match is not None and match.matching_entry(model) is not None

    assert [case for case in cases("model-match") if matches(case) != case["match"]] == []


def test_every_model_key_case():
    assert [case for case in cases("model-keys") if model_key(case["name"]) != case["key"]] == []


def test_every_model_size_case():
    def is_small(case):
        return why_small(case["name"] or "") is not None

    assert [case for case in cases("model-size") if is_small(case) != case["small"]] == []


@pytest.mark.parametrize(
    ("setting", "model", "small"),
    [
        ([], "qwen3:8b", False),
        (["AUTO", "mistral-*"], "qwen3:8b", True),
        (["auto", "mistral-*"], "Mistral-Large", True),
        ("mistral-*|phi*", "qwen3:8b", False),
    ],
)
def test_small_models_setting(setting, model, small):
    config = Config({"guardrails": {"small_models": setting}})
    assert ModelTraits.of(model, config).small is small


def test_the_reason_for_small_names_the_size():
    assert why_small("Qwen3-235B-A22B") == "auto, 22B"


# Expanding or backtracking on any of these would outlast the suite's timeout.
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("{a,}" * 2000, True),
        ("{a,b}" * 2000, False),
        ("*a" * 50 + "*b", False),
        ("{" * 5000 + "*" + "}" * 5000, True),
        ("[" + "{a,b,-}" * 500 + "]*", True),
        ("{*,?}" * 2000 + "b", False),
    ],
    ids=range(6),
)
def test_hostile_patterns(pattern, expected):
    assert glob_matches(pattern, "a" * 100) is expected


def expansions(pattern):
    innermost = re.search(r"\{([^{}]*)\}", pattern)
    if not innermost:
        return [pattern]
    head, tail = pattern[: innermost.start()], pattern[innermost.end() :]
    return [whole for part in innermost[1].split(",") for whole in expansions(head + part + tail)]


PATTERNS = st.recursive(
    st.text("ab*?[]!-.", max_size=3),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(lambda parts: "{" + ",".join(parts) + "}")
        | st.lists(inner, max_size=3).map("".join)
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(PATTERNS, st.text("ab-.]", min_size=1, max_size=3))
def test_braces_act_as_if_expanded_first(pattern, text):
    assert glob_matches(pattern, text) == any(glob_matches(p, text) for p in expansions(pattern))


@pytest.mark.parametrize(
    ("name", "size"), [("gemma_2_27b", 27), ("llama3_1_8b", 8), ("llama3_3_70b_instruct", 70)]
)
def test_a_version_is_no_part_of_the_size(name, size):
    assert billions(name) == size
