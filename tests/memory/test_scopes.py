import json
from pathlib import Path

import pytest

from chi.core.errors import UsageError
from chi.memory.scopes import Scope, checked_new_name, project_key
from tests.support.harness import CASES
from tests.support.memories import put


def test_every_project_key_case():
    cases = [json.loads(line) for line in (CASES / "project-keys.jsonl").read_text().splitlines()]
    assert [project_key(Path(case["root"])) for case in cases] == [case["key"] for case in cases]


def test_subfolders_and_worktrees_share_a_scope(tmp_path, system):
    main, other = tmp_path / "main", tmp_path / "other"
    (main / ".git/worktrees/other").mkdir(parents=True)
    (main / ".git/worktrees/other/commondir").write_text("../..\n")
    (other / "src").mkdir(parents=True)
    (other / ".git").write_text("gitdir: ../main/.git/worktrees/other\n")

    expected = system.folder / "projects" / project_key(main.resolve())
    assert Scope.project(main).folder == Scope.project(other / "src").folder == expected


def test_the_root_folder_stays_under_projects(system):
    assert Scope.project("/").folder == system.folder / "projects/_6666cd76"


def test_only_markdown_files_are_memories(project):
    for name in ("style", "style.qwen3-8b", "v1.2", ".#style", "index"):
        put(project, name, "text")
    (project.folder / "LOUD.MD").write_text("text")
    (project.folder / "style.md~").write_text("text")
    (project.folder / "folder.md").mkdir()
    (project.folder / "dangling.md").symlink_to("nowhere")

    contents = project.scan()

    assert list(contents.memories) == ["LOUD", "style", "v1.2"]
    assert list(contents.overlays["style"]) == ["qwen3-8b"]


def test_a_users_file_wins_over_a_shipped_one(system):
    assert system.scan().memories["identity"].shipped
    path = put(system, "identity", "Mine")
    assert system.scan().memories["identity"].path == path


@pytest.mark.parametrize(
    "name", ["", "a/b", "a\\b", "..", "a..b", "a,b", ".hidden", "a\nb", "a**b", "Index", "x" * 201]
)
def test_names_that_are_refused(name):
    with pytest.raises(UsageError):
        checked_new_name(name)
