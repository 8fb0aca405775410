"""git's state, taken back."""

import re

import pytest

from tests.support.undo import Project, state

START = """git init -q -b main --template= .; git init -q --bare --template= ../remote
git remote add origin ../remote; echo 1 >a; echo 1 >b; git add .; git commit -qm one
git switch -qc other; echo other >b; git commit -qam other; git switch -q main; git tag v1
echo 2 >a; git commit -qam two; git push -qu origin main; echo stashed >a; git stash -q
git commit -q --allow-empty -m dropped; git reset -q HEAD~; echo staged >c; git add c"""
FACTS = """git status -sb | sed 's/ .behind.*//'; git for-each-ref refs/heads refs/tags refs/stash
git stash list; git reflog; git ls-files -s; git fsck --no-dangling"""


@pytest.fixture
def repo(project):
    project.sh(START)
    return project


def facts(project):
    return project.sh(FACTS), state(project.root)


@pytest.mark.parametrize(
    "line",
    [
        "echo 3 >a; git commit -qam three",
        "git switch -qc new; git commit -qm new; git gc -q",
        "git switch -q other",
        "git rm -q --cached a; git add -N .",
        "git commit -q --amend -m changed",
        "git stash drop",
        "git worktree add -q inner other",
        "git stash -q",
        "git branch -f other main; git tag -d v1",
        "git checkout -qB other",
        "git commit -qm c; git rebase -q other",
        "git commit -qm c; git merge -q --no-edit other",
        "git branch -D other; git reflog expire --expire=now --all; git gc -q --prune=now",
    ],
)
def test_gits_commands_are_undone_and_redone(repo, line):
    before = facts(repo)
    repo.run(line)
    after = facts(repo)
    lines = repo.undo()
    assert facts(repo) == before, lines
    lines = repo.redo()
    assert facts(repo) == after, lines


@pytest.mark.parametrize(
    "line",
    [
        "echo >.git/HEAD",
        ": >.git/index",
        "find . -type f -size -2 -delete",
        "rm -rf .git",
        "for f in .git/objects/??/*; do chmod u+w $f; echo >$f; done",
    ],
)
def test_damage_to_the_git_folder_is_undone(repo, line):
    before = facts(repo)
    repo.run(line)
    repo.undo()
    assert facts(repo) == before


def test_a_pack_too_large_to_copy_is_kept_by_a_link(repo):
    repo.sh("head -c 1500000 /dev/urandom >big; git add big; git commit -qm big; rm big; git gc -q")
    before = facts(repo)
    assert repo.run("rm -rf .git") == []
    repo.undo()
    assert facts(repo) == before


def test_a_slow_pull_is_undone_with_its_files(repo):
    repo.sh(
        "git clone -qb main ../remote ../peer; cd ../peer; echo new >b; git commit -qam b; "
        "git push -q"
    )
    before = facts(repo)
    repo.run("git pull -q", seconds=5, meanwhile="echo mine >../work/mine")
    old, new = repo.sh("git log --reverse -2 --format=%h").split()

    assert repo.undo() == [
        "restored b",
        "git: the index",
        f"git: branch main: {new} → {old}",
        "left, as someone else may have changed it: mine",
    ]
    repo.sh("rm mine")
    assert facts(repo) == before


def test_a_stash_in_a_slow_command_is_undone_with_its_files(repo):
    repo.sh("echo mine >a; echo new >untracked")
    before = facts(repo)
    repo.run("git stash -qu; python3 -c ''", seconds=5)
    repo.undo()
    assert facts(repo) == before


@pytest.mark.parametrize(
    ("since", "why"),
    [
        ("git push -q", "has been pushed to origin/main"),
        ("git commit -q --allow-empty -m mine", "has been built on, in branch main"),
        ("git branch mine", "has been built on, in branch mine"),
    ],
)
def test_a_commit_that_was_pushed_or_built_on_stays(repo, since, why):
    repo.run("git commit -qm c")
    repo.sh(since)
    before = facts(repo)
    (line,) = repo.undo()
    assert why in line and facts(repo) == before


def test_a_commit_is_undone_after_git_has_packed_its_refs(repo):
    before = facts(repo)
    repo.run("git commit -qm c")
    repo.sh("git pack-refs --all")
    repo.undo()
    assert facts(repo) == before


def test_what_the_user_has_staged_since_stays_staged(repo):
    repo.run("echo 3 >a; git commit -qm three a")
    repo.sh("echo mine >d; git add d")
    repo.undo()
    assert repo.sh("git status -s; git log -1 --format=%s") == "A  c\nA  d\ntwo\n"


def test_a_users_commit_during_a_slow_command_stays(repo):
    repo.run("python3 -c ''", seconds=5, meanwhile="git commit -qm mine")
    assert repo.undo() == ["left, as someone else may have changed it: .git"]
    assert repo.sh("git log -1 --format=%s") == "mine\n"


def test_a_new_repository_goes_whole(project):
    project.run("git init -q; echo a >a; git add a; git commit -qm one")
    project.sh("touch a; git status")
    assert project.undo() == ["removed a", "git: the repository is removed"]
    assert state(project.root, with_git=True) == {}


def test_a_linked_worktree_is_covered_with_its_repository(repo):
    repo.sh("git worktree add -q ../linked other")
    linked = Project(repo.root.parent / "linked")
    before = facts(linked)
    linked.run("echo 3 >a; git commit -qam three; git tag -d v1")
    linked.undo()
    assert facts(linked) == before


@pytest.mark.parametrize(
    ("line", "moves"),
    [
        ("git pack-refs --all", []),
        ("git commit -qm c; git gc -q", [r"branch main: \w{7} → \w{7}"]),
        ("git branch -qD packed", [r"branch packed: none → \w{7}"]),
        ("git branch -f packed other", [r"branch packed: \w{7} → \w{7}"]),
    ],
)
def test_only_refs_that_moved_are_reported_whether_packed_or_not(repo, line, moves):
    repo.sh("git branch packed; git pack-refs --all; git branch loose")
    repo.run(line)
    reported = [each.removeprefix("git: ") for each in repo.undo() if "→" in each]
    assert len(reported) == len(moves) and all(map(re.fullmatch, moves, reported)), reported
