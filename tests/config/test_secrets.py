from chi.config.load import Config
from chi.config.secrets import MASK, scrubbed_environment
from chi.secrets.masking import mask

CONFIG = Config({"hosts": {"a": {"api_key_env": "MINE", "enabled": False}, "b": None}})


def test_keys_are_withheld_under_any_name_and_masked(monkeypatch):
    values = {"MINE": "secret-one", "COPY": "secret-one", "OPENAI_API_KEY": "secret-one-two"}
    for name, value in (values | {"LLAMA_API_KEY": "none", "GITHUB_TOKEN": "mine"}).items():
        monkeypatch.setenv(name, value)

    environment = scrubbed_environment(CONFIG)

    assert not environment.keys() & {*values, "LLAMA_API_KEY"}
    assert environment["GITHUB_TOKEN"] == "mine"
    assert mask("secret-one-two, secret-one, none", CONFIG) == f"{MASK}, {MASK}, none"


def test_a_key_inside_another_value_is_withheld_but_a_placeholder_spoils_nothing(monkeypatch):
    key = "sk-" + "0123456789" * 2
    values = {"MINE": key, "HEADER": f"Bearer {key}", "OPENAI_API_KEY": "lm-studio"}
    for name, value in (values | {"PATH": "/bin:/opt/lm-studio/bin"}).items():
        monkeypatch.setenv(name, value)

    assert scrubbed_environment(CONFIG).keys() & {*values, "PATH"} == {"PATH"}
