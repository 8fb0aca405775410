import pytest

from chi.config.hosts import resolve_model
from chi.config.load import load_config
from chi.config.model_options import model_warnings
from chi.config.settings import SETTINGS
from chi.core import paths
from chi.core.errors import ConfigError


def write(content):
    paths.config_dir().mkdir(parents=True, exist_ok=True)
    paths.config_file().write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_files_as_editors_save_them(encoding, end):
    config = write(f"default:{end}  model: café{end}".encode(encoding))

    assert (config.text("default.model"), config.warnings) == ("café", [])


@pytest.mark.parametrize("content", ["", "\n# nothing\n", "---\n", "retry:\n"])
def test_empty_files(content):
    config = write(content)

    assert (config.integer("retry.max"), config.warnings) == (5, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: c: d\n", "line 2: not valid YAML: mapping values"),
        ('a: "open\n\nb: 2\n', "starts on line 1"),
        ("a: 1\nb: \x01\n", "line 2: not valid YAML"),
        ("a: 1\nb: {c: [2024-13-45]}\n", "line 2: not valid YAML: '2024-13-45' is no timestamp"),
        ("a: 1\nb: !!bool x\n", "line 2: not valid YAML: 'x' is no bool"),
        ("a: 1\n---\nb: 2\n", "line 2: not valid YAML: found another document"),
        ("- a\n", "line 1: expected `key: value`"),
        ("a: !!python/object/apply:os.getcwd []\n", "line 1: not valid YAML"),
        (b"a: 1\nb: caf\xe9\n", "line 2: not valid UTF-8"),
    ],
)
def test_bad_files_name_the_line_and_the_cause(content, message):
    with pytest.raises(ConfigError, match=message) as raised:
        write(content)

    assert str(raised.value).startswith(str(paths.config_file()))


def test_precedence(monkeypatch):
    assert write("retry: {max: 1}\nguardrails: {mode: strict}").integer("retry.max") == 1
    monkeypatch.setenv("SAMAGOTCHI_RETRY_MAX", "2")
    monkeypatch.setenv("CHI_RETRY_MAX", " ")
    assert load_config().integer("retry.max") == 2
    monkeypatch.setenv("CHI_RETRY_MAX", "3")
    monkeypatch.setenv("CHI_GUARDRAILS_MODE", "auto")
    assert (load_config().integer("retry.max"), load_config().text("guardrails.mode")) == (
        3,
        "strict",
    )


def test_values_as_people_write_them():
    config = write(
        "thinking: {level: off}\nrecap: false\n"
        "session: {keep_status: [error, stopped], shared: 'No'}\n"
        "context: {compact: OFF}\nweb: {port: 1}\n"
        "update: {gem: false}\nllm_context: {budget_tokens: off}"
    )

    assert config.warnings == []
    assert config.text("thinking.level") == config.text("context.compact") == "off"
    assert not (config.flag("recap.enabled") or config.flag("session.shared"))
    assert config.text("session.keep_status") == "error|stopped"


def test_bad_values_warn_and_fall_back():
    config = write(
        "retry: {max: -1, base_delay: .nan}\nsession: {shared: maybe}\nthinking: {level: on}\n"
        "default: {modle: x}\nserver: localhost"
    )

    assert (config.integer("retry.max"), config.number("retry.base_delay")) == (5, 0.5)
    assert (config.flag("session.shared"), config.text("thinking.level")) == (False, "default")
    assert len(config.warnings) == 6
    assert "config: unknown key 'default.modle' (did you mean 'default.model'?)" in config.warnings


def test_no_two_settings_share_a_variable():
    assert len({setting.variable for setting in SETTINGS.values()}) == len(SETTINGS)


def test_the_example_config_has_no_mistake():
    config = write((paths.bundled("share") / "config.example.yml").read_text())

    assert [*config.warnings, *model_warnings(config)] == []
    assert resolve_model(config, "big").qualified == "cloud:acme/coder-large"
