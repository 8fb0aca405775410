import json
import subprocess
import sys

import pytest

from chi.config.load import Config
from chi.core.errors import ChiError
from chi.memory import changes
from chi.memory.index import Index
from tests.support.memories import put


def descriptions(scope):
    return {entry.name: entry.description for entry in Index(scope).file.entries}


def test_saving_keeps_a_lines_place_and_description(project, config):
    changes.save(project, "b", "one", " first \n words ", config)
    changes.save(project, "a", "two", "", config)

    report = changes.save(project, "b.md", "trois é", "", config)

    assert report == (
        f"Memory 'b' saved to project scope (8 bytes). File written: {project.folder}/b.md "
        "Index line refreshed automatically."
    )
    assert project.index_path.read_text().startswith("# Memory Index\n\n")
    assert list(descriptions(project).items()) == [("b", "first words"), ("a", "")]
    assert Index(project).file.get("b").size == 8
    assert project.path_of("b").stat().st_mode & 0o777 == 0o600


def test_a_description_alone_leaves_the_file(project, config):
    put(project, "a", "text")
    changes.describe(project, "a", "x" * 200, config)
    assert descriptions(project) == {"a": "x" * 200}
    assert project.path_of("a").read_text() == "text"
    with pytest.raises(ChiError, match="no memory 'b'"):
        changes.describe(project, "b", "words", config)


def test_the_index_can_be_replaced_even_when_unreadable(project, config):
    put(project, "index", b"caf\xe9")
    with pytest.raises(ChiError, match=r"index\.md, line 1: not valid UTF-8"):
        changes.save(project, "a", "text", "", config)
    assert project.index_path.read_bytes() == b"caf\xe9"

    changes.save(project, "index", "As given", "", config)
    assert project.index_path.read_text() == "As given"


@pytest.mark.parametrize(
    ("name", "content", "description", "cause"),
    [
        ("a", "text", "x" * 201, "at most 200"),
        ("a", "x" * (2**20 + 1), "", "at most 1 MiB"),
        ("a", "a\0b", "", "NUL"),
        ("model_notes_a", "Be brief", "", "bad first line"),
        ("model_notes_qwen3.6", "models: *\nBe brief", "", "dotted name"),
        ("model_notes_a", "models: " + "*" * 16384 + "\nBe brief", "", "over 16384 characters"),
    ],
    ids=range(6),
)
def test_a_refused_write_stores_nothing(project, config, name, content, description, cause):
    with pytest.raises(ChiError, match=cause):
        changes.save(project, name, content, description, config)
    assert not project.scan().memories


def test_an_overlay_needs_its_base_in_that_scope_and_gets_no_line(project, system, config):
    changes.save(project, "a", "base", "", config)
    changes.save_overlay(project, "a", "m1", "more")
    changes.save_overlay(system, "identity", "m1", "more")

    assert (
        project.path_of("a.m1").read_text() == system.path_of("identity.m1").read_text() == "more"
    )
    assert list(descriptions(project)) == ["a"]
    with pytest.raises(ChiError, match="no memory 'a' in the system scope"):
        changes.save_overlay(system, "a", "m1", "more")


def test_a_linked_file_stays_linked(project, config, tmp_path):
    dotfile = tmp_path / "dotfile.md"
    dotfile.write_text("old")
    project.folder.mkdir(parents=True)
    project.path_of("a").symlink_to(dotfile)
    changes.save(project, "a", "new", "", config)
    assert dotfile.read_text() == "new"


def test_removing_moves_file_and_overlays_to_the_trash(project, system, config):
    changes.save(project, "a.b", "its own memory", "", config)
    changes.save(project, "a", "base", "", config)
    changes.save_overlay(project, "a", "m1", "more")

    changes.remove(project, "a")

    (trash,) = system.folder.glob(".bundles/.trash/memory-a-*")
    assert {file.name: file.read_text() for file in trash.iterdir()} == {
        "a.md": "base",
        "a.m1.md": "more",
    }
    assert list(descriptions(project)) == ["a.b"]


def test_removing_a_dangling_line(project):
    put(project, "index", "# Mine\n- **gone**: words\n")
    changes.remove(project, "gone")
    assert project.index_path.read_text() == "# Mine\n"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("index", "can't be removed"),
        ("review", "belongs to the bundle kit"),
        ("identity", "ships with chi"),
        ("other", "no memory 'other'"),
    ],
)
def test_removals_that_are_refused(system, name, cause):
    put(system, "review", "text")
    manifest = system.folder / ".bundles/kit/manifest.json"
    manifest.parent.mkdir(parents=True)
    manifest.write_text(json.dumps({"scope": "system", "files": {"review.md": {}}}))
    with pytest.raises(ChiError, match=cause):
        changes.remove(system, name)
    assert system.path_of("review").exists()


def test_only_the_write_that_crosses_the_limit_is_told(project):
    config = Config({"memory": {"index_warn_tokens": 100}})
    reports, sizes = [], []
    for number in range(6):
        reports.append(changes.save(project, f"m{number}", "text", "x" * 60, config))
        sizes.append(Index(project).size(config).tokens)

    crossing = next(number for number, tokens in enumerate(sizes) if tokens > 100)
    assert [number for number, report in enumerate(reports) if "Note:" in report] == [crossing]
    assert (
        f"Note: the project memory index is now ~{sizes[crossing]} tokens "
        "(over memory.index_warn_tokens 100)"
    ) in reports[crossing]


def test_a_file_written_by_another_tool_gets_its_line(project, workspace, config):
    changes.save(project, "a", "old", "kept", config)
    assert changes.file_written(put(project, "a", "longer"), config) == ""
    assert changes.file_written(workspace / "a.md", config) == ""
    entry = Index(project).file.get("a")
    assert (entry.size, entry.description) == (6, "kept")
    assert not list(workspace.iterdir())


WRITERS = """
import os, sys
from chi.config.load import Config
from chi.memory import changes
from chi.memory.scopes import Scope

start, release = os.pipe()
for writer in range(16):
    if os.fork() == 0:
        os.close(release)
        os.read(start, 1)
        for number in range(4):
            name = f"m{writer}-{number}"
            changes.save(Scope.project(sys.argv[1]), name, "text", f"about {name}", Config())
        os._exit(0)
os.close(release)
sys.exit(any([os.wait()[1] for _ in range(16)]))
"""


def test_sixteen_processes_lose_no_line(project, workspace):
    subprocess.run([sys.executable, "-c", WRITERS, workspace], check=True)

    # A lost line would come back from its file, but without its description.
    names = [f"m{writer}-{number}" for writer in range(16) for number in range(4)]
    assert descriptions(project) == {name: f"about {name}" for name in names}
    assert len(Index(project).file.entries) == 64
