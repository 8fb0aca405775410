import pytest

WRITTEN = """\
# Mine.
retry:
  max: 2   # the box is slow

hosts:
  box: {port: 8080}
bundles:
  mcp:
    servers:
      tracker: {url: "https://tracker.example.com", headers: {Authorization: Bearer abc}}
"""


@pytest.fixture
def file(chi):
    path = chi.config_dir / "config.yml"
    path.write_text(WRITTEN)
    return path


def test_set_and_unset_change_one_line_and_keep_comments(chi, file):
    assert chi.here("config", "path").out == f"{file}\n"
    assert chi.here("config", "set", "retry.max", "7") == (0, "retry.max: 7  (config.yml)\n", "")
    assert file.read_text() == WRITTEN.replace("max: 2", "max: 7")

    chi.here("config", "set", 'models."qwen3.5:8b".thinking', "off")
    assert chi.here("config", "get", "models").out == '{"qwen3.5:8b": {"thinking": "off"}}\n'
    chi.here("config", "unset", "models")
    assert file.read_text() == WRITTEN.replace("max: 2", "max: 7")


def test_a_first_value_makes_the_file_and_unset_brings_back_the_default(chi, file):
    file.unlink()

    chi.here("config", "set", "session.shared", "no")

    assert chi.here("config", "get", "session.shared") == (0, "false\n", "(from config.yml)\n")
    assert chi.here("config", "unset", "session.shared").out == "session.shared: true  (default)\n"
    assert chi.here("config", "get", "default.model").code == 1


def test_each_value_has_its_source_and_secrets_are_hidden(chi, file, monkeypatch):
    monkeypatch.setenv("SAMAGOTCHI_LOG_LEVEL", "debug")

    listed = chi.here("config", "list", "--format", "json").json

    found = {one["key"]: (one["value"], one["source"]) for one in listed}
    assert found["retry.max"] == (2, "config.yml")
    assert found["log.level"] == ("debug", "$SAMAGOTCHI_LOG_LEVEL")
    assert found["cache.ttl"] == ("5m", "default")
    assert found["hosts.box.port"] == (8080, "config.yml")
    changed = chi.here("config", "list", "--changed").out
    assert "Authorization" in changed and "abc" not in changed and "cache.ttl" not in changed
    assert "$SAMAGOTCHI_LOG_LEVEL outranks" in chi.here("config", "set", "log.level", "warn").err


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("retry.max", "-1", "must be a whole number"),
        ("retry.mx", "1", "did you mean 'retry.max'?"),
        ("retry", "1", "a group of keys: retry.max"),
        ("model", "x", "did you mean 'default.model'?"),
        ("mcpServers.a.command", "x", "did you mean 'bundles.mcp.servers'?"),
        ("hosts.box.api", "grpc", "use openai, responses or anthropic"),
        ("hosts.box.prot", "1", "did you mean 'port'?"),
        ("hosts..url", "x", "is no key"),
        ("guardrails.rules", "[{id: a}]", "nothing was changed"),
        ("memories", "[a", "not valid YAML"),
    ],
)
def test_a_bad_key_or_value_is_refused_with_its_cause(chi, file, key, value, cause):
    result = chi.here("config", "set", key, value)

    assert result.code and cause in result.err
    assert file.read_text() == WRITTEN


def test_edit_keeps_what_was_saved_and_names_the_fix(chi, file, monkeypatch):
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.setenv("EDITOR", "echo 'mcpServers: {a: {}}' >>")

    result = chi.here("config", "edit")

    assert result.code == 1 and "did you mean 'bundles.mcp.servers'?" in result.err
    assert file.read_text() == WRITTEN + "mcpServers: {a: {}}\n"
    assert chi.here("config", "unset", "mcpServers").code == 0
    assert file.read_text() == WRITTEN


def test_a_switch_is_not_flipped_on_the_side(chi, file, monkeypatch):
    def sandbox():
        return chi.here("config", "get", "sandbox.enabled").out

    file.write_text("sandbox: true\n")
    chi.here("config", "set", "sandbox.network", "true")
    assert sandbox() == "on\n"

    file.unlink()
    chi.here("config", "set", "sandbox.enabled", "off")
    assert sandbox() == "off\n"

    file.unlink()
    monkeypatch.setenv("VISUAL", "echo 'retry: {max: 1}' >>")
    chi.here("config", "edit")
    assert sandbox() == "auto\n"
