"""Input that would take for ever, or all the memory, or be misread without a word."""

import fcntl
import os
import resource
import sqlite3
from contextlib import suppress

import pytest

from chi.config.yaml_file import parse_mapping
from chi.core import files, json_schema, paths, patterns
from chi.core.errors import ConfigError, UsageError
from chi.core.messages import USER, Message
from chi.guardrails.path_glob import PathGlob
from chi.guardrails.ruby_regex import compile_pattern
from chi.memory.front_matter import stated_description
from chi.sessions import search
from chi.sessions.owned import OwnedSession
from chi.sessions.sidecar import Sidecar
from tests.support.harness import in_process
from tests.support.plugins import install_plugin

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
SLOW, STUMBLE = r"^(a|a)+$", "a" * 60 + "!"


def branching(keyword, beside=()):
    levels = {str(n): dict(beside, allOf=[{keyword: f"#/$defs/{n + 1}"}] * 9) for n in range(12)}
    return {keyword: "#/$defs/0", "$defs": levels | {"12": {}}}


@pytest.fixture(autouse=True)
def short_limits(monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.05)
    monkeypatch.setattr(json_schema, "_SECONDS", 0.05)


@pytest.mark.parametrize(
    "schema",
    [
        {"propertyNames": {"pattern": SLOW}},
        {"patternProperties": {SLOW: {}}},
        {"additionalProperties": False, "patternProperties": {SLOW: {}}},
        {"unevaluatedProperties": False, "patternProperties": {SLOW: {}}},
        {"allOf": [{"$schema": DRAFT_7, "propertyNames": {"pattern": SLOW}}]},
        branching("$ref"),
        branching("$dynamicRef"),
        branching("$ref", {"$schema": "https://json-schema.org/draft/2020-12/schema"}),
        branching("$ref", {"$schema": DRAFT_7}),
    ],
)
def test_a_schema_is_checked_in_limited_time(schema):
    with pytest.raises(ValueError, match="took over"):
        json_schema.conforming(files.to_json({STUMBLE: 1}), schema)


def test_patterns_of_property_names_keep_their_meaning():
    patterns = {r"^\p{Lu}": {"type": "integer"}, "^[A-Z]": {"minimum": 2}}
    again = {"copy": {"$ref": "#/patternProperties/%5E%5BA-Z%5D"}}
    schema = {"patternProperties": patterns, "properties": again, "additionalProperties": False}
    assert json_schema.conforming('{"A": 2, "Ż": 1, "copy": 3}', schema)
    for text, problem in {
        '{"A": 1}': "less than the minimum",
        '{"A": 2.5}': "not of type 'integer'",
        '{"copy": 1}': "less than the minimum",
        '{"a": 1}': r"does not match any of the regexes: .*'\^\[A-Z\]'",
        '{"": 1}': "does not match any",
    }.items():
        with pytest.raises(ValueError, match=problem):
            json_schema.conforming(text, schema)


def test_rules_are_matched_in_limited_time():
    with pytest.raises(patterns.SlowPatternError):
        compile_pattern(SLOW).search(STUMBLE)
    with suppress(patterns.SlowPatternError):  # With `re`, this would never return.
        assert not PathGlob("*[ab]" * 20 + "[c]").covers("a" * 200 + "c!")


def test_braces_that_multiply_are_refused():
    for glob in ("{a,b}" * 30, "a**" * 30, "{x," + "{a,b}" * 30 + "}"):
        with pytest.raises(ValueError, match="too many"):
            PathGlob(glob)
    assert PathGlob("{" + ",".join(f"{n}.{{a,b}}" for n in range(30)) + "}").covers("29.b")


def test_a_schema_may_name_unicode_classes_and_is_told_when_it_is_too_deep():
    json_schema.check_schema(letters := {"pattern": r"^\p{L}+$"})
    assert json_schema.conforming('"żółć"', letters)
    with pytest.raises(UsageError, match="not a valid JSON Schema"):
        json_schema.check_schema({"pattern": "("})
    deep = {}
    for _ in range(200):
        deep = {"properties": {"a": deep}}
    with pytest.raises(UsageError, match="nested too deeply"):
        json_schema.check_schema(deep)


def test_aliases_that_multiply_are_refused():
    levels = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(9)]
    for text in ("\n".join(["a0: &a0 x", *levels]), "a: &a [*a]"):
        with pytest.raises(ConfigError, match="aliases repeat"):
            parse_mapping(text, "config.yml")
    assert parse_mapping("a: &a [1]\nb: *a", "") == {"a": [1], "b": [1]}


def test_the_memory_index_fits_a_share_of_the_window(chi):
    folder = files.make_dir(chi.config_dir / "memories")
    for number in range(500):
        (folder / f"plant-{number}.md").write_text("water it")
    chi.configure(context={"window_tokens": 8192})

    outcome = chi.ask(chi.new(), "hi")

    assert len(chi.server.requests[0].body) < 4 * 4096
    assert "more are not listed; memory_search" in chi.server.requests[0].messages[0]["content"]
    assert "too long for a window of 8,192" in outcome.warnings[0]


def test_one_more_turn_is_all_that_is_indexed(chi):
    session = OwnedSession(Sidecar(chi.new()))
    session.append(*(Message(USER, f"leek {number}") for number in range(1000)))

    def rows():
        assert search.matching_ids("leek 999") == {session.id}
        database = sqlite3.connect(next(paths.state_dir().rglob("search-2*")))
        found = set(database.execute("SELECT rowid, digest FROM pieces"))
        database.close()
        return found

    before = rows()
    session.append(Message(USER, "beans"))
    session.close()
    assert len(before) == 5 and len(rows() - before) == 1
    assert search.matching_ids("beans 17") == {session.id}


@pytest.mark.parametrize("line", ["qwen*, mock*", '"mock*"', "box:mock", "[qwen*, 'mock']"])
def test_a_notes_models_line_in_another_spelling_is_put_right(chi, line):
    folder = files.make_dir(chi.config_dir / "memories")
    (folder / "model_notes_x.md").write_text(f"models: {line}\nBe kind.")
    right = chi.here("prompt").err.partition("write '")[2].partition("'")[0]

    (folder / "model_notes_x.md").write_text(f"{right}\nBe kind.")
    assert "Be kind." in chi.here("prompt").out


def test_a_description_keeps_its_hash():
    assert stated_description("---\ndescription: Fix bug #12 first\n---\n") == "Fix bug #12 first"
    assert stated_description('---\ndescription: "Fix it" # later\n---\n') == "Fix it"
    for words in ("Fix bugs\n  like #12 first", "#1 rule: test", "2024", "yes"):
        assert stated_description(f"---\ndescription: {words}\n---\n") == " ".join(words.split())


def test_the_check_finds_what_is_really_broken(chi, tmp_path):
    install_plugin(tmp_path, "brittle", "def register(chi):\n    raise KeyError('snapped')\n")
    chi.configure(bundles={"mcp": {"servers": {"shed": {"command": "no-such-program"}}}})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, limits[1]))
    try:
        result = chi.here("self", "--check")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    failures = "".join(line for line in result.out.splitlines() if line.startswith("FAIL"))
    assert all(word in failures for word in ("snapped", "no-such-program", "nothing can be saved"))


@pytest.mark.parametrize("words", ["rlm -m x", "self", "memory list", "prompt"])
def test_a_deleted_folder_is_named_as_the_cause(chi, tmp_path, monkeypatch, words):
    monkeypatch.chdir(files.make_dir(tmp_path / "gone"))
    os.rmdir(tmp_path / "gone")
    assert "current folder has been deleted" in in_process(*words.split()).err


def test_macos_is_asked_to_empty_the_drives_cache(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: asked.append(command))
    files.write_atomic(tmp_path / "a", "x")
    assert asked == [51, 51]


def test_a_bare_model_with_no_host_to_go_to(chi):
    (chi.config_dir / "config.yml").unlink()
    assert "no host is set" in chi.here("-p", "hi", "--non-interactive", "--model", "foo").err
