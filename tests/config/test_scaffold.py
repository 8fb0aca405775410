import pytest

from chi.config.hosts import resolve_model
from chi.config.load import Config
from chi.config.model_options import model_warnings
from chi.config.scaffold import choose_scaffold


def scaffold(model, parameters=None, chosen=None, host=None, **data):
    config = Config({"hosts": {"h": {"url": "http://127.0.0.1:1/v1", **(host or {})}}, **data})
    return choose_scaffold(config, resolve_model(config, f"h:{model}"), parameters, chosen)


@pytest.mark.parametrize(
    "name",
    ["granite4:350m", "SmolLM2-1.7B-Instruct", "qwen3:0.6b", "gemma-3-270m-it", "stablelm-2-1_6b"],
)
def test_a_small_size_in_the_name_means_lean(name):
    assert scaffold(name).lean


@pytest.mark.parametrize(
    "name",
    [
        *("qwen3:4b", "Qwen3-30B-A3B", "lfm2-8b-a1b", "coder-next-a2b", "mixtral-8x2b"),
        *("gpt-5", "sonnet-1m", "Qwen2.5-7B-Instruct-1M", "2b-lab/big", "llama-q4_k_m"),
    ],
)
def test_a_capable_or_unknown_model_gets_full(name):
    assert scaffold(name).name == "full"


def test_the_servers_count_outranks_the_name():
    assert str(scaffold("x-1b", 8_030_000_000)) == "full (auto: 8.03B parameters, by its server)"
    assert str(scaffold("x-8b", 352_379_904)) == "lean (auto: 352M parameters, by its server)"
    assert str(scaffold("x-1b")) == "lean (auto: 1B parameters, by its name)"
    assert str(scaffold("x")) == "full (auto: its size is unknown)"


def test_the_session_outranks_the_model_which_outranks_the_host():
    host, models = {"scaffold": "lean"}, {"x": {"scaffold": "Full"}}
    assert scaffold("x", scaffold="lean") == ("lean", "file")
    assert scaffold("x", host=host, scaffold="full") == ("lean", "hosts.h")
    assert scaffold("x", host=host, models=models) == ("full", "models.x")
    assert scaffold("x", chosen="lean", models=models) == ("lean", "this session")


def test_an_unknown_scaffold_warns():
    assert list(model_warnings(Config({"models": {"x": {"scaffold": "thin"}}}))) == [
        "config: models.x.scaffold must be one of auto, lean, full; ignoring it"
    ]
