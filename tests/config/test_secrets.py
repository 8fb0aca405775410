from chi.config.load import Config
from chi.config.secrets import MASK, mask, scrubbed_environment

CONFIG = Config({"hosts": {"a": {"api_key_env": "MINE", "enabled": False}, "b": None}})


def test_keys_are_withheld_under_any_name_and_masked(monkeypatch):
    values = {"MINE": "secret-one", "COPY": "secret-one", "OPENAI_API_KEY": "secret-one-two"}
    for name, value in (values | {"LLAMA_API_KEY": "none", "GITHUB_TOKEN": "mine"}).items():
        monkeypatch.setenv(name, value)

    environment = scrubbed_environment(CONFIG)

    assert not environment.keys() & {*values, "LLAMA_API_KEY"}
    assert environment["GITHUB_TOKEN"] == "mine"
    assert mask("secret-one-two, secret-one, none", CONFIG) == f"{MASK}, {MASK}, none"
