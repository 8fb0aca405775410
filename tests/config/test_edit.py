"""Edits to config.yml leave the rest of it alone."""

import pytest

from chi.config.edit import edited, set_values
from chi.config.yaml_file import parse_mapping
from chi.core import paths
from chi.core.errors import ConfigError
from chi.core.files import write_atomic

WRITTEN = """\
# My settings
default:   { model: 'a' }   # spaced by hand

hosts:
    box:
        port:   8080  # the big one
        thinking: off

# Always loaded
memories:
- one
"""


def test_only_the_new_lines_differ():
    lines = edited(WRITTEN, {("hosts", "new"): {"url": "http://x/v1"}}).splitlines()
    added = ["    new:", "        url: http://x/v1"]

    assert [line for line in lines if line not in added] == WRITTEN.splitlines()
    assert lines[lines.index("        thinking: off") + 1 :][:2] == added


@pytest.mark.parametrize(
    ("before", "changes", "after"),
    [
        ("", {("a", "b"): 1}, "a:\n  b: 1\n"),
        ("# only this", {("a",): "no"}, '# only this\na: "no"\n'),
        ("---\na:  1 # x", {("b",): 2}, "---\na:  1 # x\nb: 2\n"),
        ("a:\nb:  2\n", {("a", "c"): "x:y"}, "a:\n  c: x:y\nb:  2\n"),
        ("a.b: 1\n", {("a", "b"): 2}, "a.b: 2\n"),
        ("a: 1\nb:  2\n", {("a",): None, ("c", "d"): None}, "b:  2\n"),
        ("a: &x {k: 1}\nb: *x\n", {("c",): [1]}, "a: &x {k: 1}\nb: *x\nc:\n  - 1\n"),
    ],
)
def test_edits(before, changes, after):
    assert edited(before, changes) == after


def test_a_changed_value_keeps_its_comment():
    text = edited(WRITTEN, {("default", "model"): "b:c"})

    assert parse_mapping(text, "")["default"] == {"model": "b:c"}
    assert "# spaced by hand" in text and text.splitlines()[2:] == WRITTEN.splitlines()[2:]


def test_a_link_a_bom_crlf_and_the_mode_survive(home):
    real, before = home / "dotfiles.yml", "\ufeffa: 1\r\n".encode()
    write_atomic(real, before, mode=0o644)
    paths.config_dir().mkdir(parents=True)
    paths.config_file().symlink_to(real)

    set_values({("b",): 2}, backup=True)

    assert real.read_bytes() == before + b"b: 2\r\n"
    assert paths.config_file().is_symlink() and real.stat().st_mode & 0o777 == 0o644
    assert paths.config_file().with_suffix(".yml.bak").read_bytes() == before


@pytest.mark.parametrize("text", ["a: [1\n", "a: 1\na: 2\n"])
def test_a_file_that_cannot_be_edited_is_left_alone(text):
    write_atomic(paths.config_file(), text)
    with pytest.raises(ConfigError, match=r"config\.yml"):
        set_values({("b",): 2})

    assert paths.config_file().read_text() == text
