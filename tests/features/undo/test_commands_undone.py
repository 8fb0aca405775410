"""What commands do to files, taken back."""

import os
import time

import pytest

from chi.workspace.checkpoints import pruning
from chi.workspace.checkpoints.coverage import Limits, NoCheckpointError
from chi.workspace.checkpoints.kept import kept_versions
from tests.support.undo import state

START = r"""mkdir -p d/e empty data build node_modules/m; printf 'a\r\n\377' >a; echo b >d/b
echo c >d/e/c; ln -s a link; echo s >secret; chmod 600 secret; echo n >"$(printf 'odd\n\376')"
printf '.env\ndata/\nbuild/\n' >.gitignore; echo K=1 >.env; echo x >data/x; echo o >build/o
echo m >node_modules/m/m; head -c 200000 /dev/urandom >data/huge; git init -q --template= nested"""


@pytest.mark.parametrize(
    "line",
    [
        "echo B >d/b; sed -i s/c/C/ d/e/c",
        "touch -r d/b time; echo B >d/b; touch -r time d/b",
        "rm -r a d link empty odd* nested .env data/x",
        "mv d moved; mv a d",
        "chmod 755 a secret; chmod 700 d; chmod 555 d/e",
        "rm link; ln -s d link; rm a; ln -s secret a",
        "mv d other; ln -s other d",
        "rm link a; mkdir link a; echo x >link/x; mkdir -p new/empty",
        "mv .env dev.env",
        "cp a .env; rm .gitignore",
        "mv data dataset",
        "mv data/huge a",
        "mv data/huge h; echo new >data/huge",
        "mv build old; mv node_modules d/e",
        "mv nested elsewhere",
        "mv a build/a; mv d/b node_modules/b; rm build/a node_modules/b",
        "mv d x; mv data d; mv x data",
        "mv d ../out; mkdir ../in; echo n >../in/n; mv ../in d",
        "touch -c a; rm a",
    ],
)
def test_a_command_is_undone_and_redone_byte_for_byte(project, monkeypatch, line):
    # The other tests read the whole tree after a command.
    monkeypatch.setattr("chi.workspace.checkpoints.recording._WATCHED_ENTRIES", 0)
    project.sh(START)
    before = state(project.root, with_git=True)
    time.sleep(0.06)  # So that stamps are trusted.
    project.run(line)
    after = state(project.root, with_git=True)
    assert after != before

    for _ in range(2):
        lines = project.undo()
        assert state(project.root, with_git=True) == before, lines
        lines = project.redo()
        assert state(project.root, with_git=True) == after, lines


def test_a_file_of_several_pieces_comes_back(project):
    project.limits = Limits(50e6, 100e6)
    project.sh("head -c 2500000 /dev/urandom >big")
    before = state(project.root)
    assert project.run("gzip -1 big") == []
    assert project.undo() == ["restored big", "removed big.gz"]
    assert state(project.root) == before


def test_a_folder_that_only_looks_like_build_output_is_covered(project):
    project.sh("git init -q --template=; mkdir build dist; echo b >build/b; echo d >dist/d")
    project.sh("echo build >.gitignore; git add -f build")
    before = state(project.root)
    project.run("echo dist >>.gitignore")
    project.run("rm -r build dist")
    project.undo()
    assert state(project.root) == before


@pytest.mark.parametrize(
    "line", ["echo new >t/node_modules/m/a; echo b >t/node_modules/b", "rm -r t"]
)
def test_dependencies_that_git_tracks_are_undone(project, line):
    project.sh("git init -q --template=; mkdir -p t/node_modules/m; echo a >t/node_modules/m/a")
    project.sh("git add t")
    before = state(project.root)
    project.run(line)
    lines = project.undo()
    assert state(project.root) == before, lines


def test_hard_links_are_restored_together_only_if_they_were_changed_together(project):
    project.sh("echo a >a; ln a ../twin; echo b >b; echo other >other")
    project.run("echo more >>a; ln -f other b")
    project.undo()
    assert project.sh("cat ../twin b other") == "a\nb\nother\n"


@pytest.mark.parametrize(
    ("line", "is_asked"),
    [
        *[
            (line, True)
            for line in ("rm data/huge", "rm -r data", "cd data && rm h*", ": >data/huge")
        ],
        *[(line, True) for line in ("cp a data/huge", "gzip data/huge", "mv data/huge ../out")],
        *[
            (line, True)
            for line in ("find data -delete", "rm data/{x,huge}", "dd if=a of=data/huge")
        ],
        *[(line, False) for line in ("mv data dataset", "cp a data", "cp data/huge copy")],
        *[(line, False) for line in ("rm -r build node_modules", "echo >>data/huge")],
    ],
)
def test_destroying_what_has_no_copy_is_asked_about(project, line, is_asked):
    project.sh(START)
    assert project.run(line) == (["data/huge"] if is_asked else [])


def test_what_is_lost_is_named_and_what_may_hold_it_stays(project):
    project.sh(START)
    project.run("x=$(echo data/huge); head -c 9 $x >part; rm $x; rm -r build; echo B >d/b")
    assert project.undo() == [
        "restored d/b",
        "lost, with no copy to restore: data/huge (over 0.1 MB)",
        "not taken back: build (build output), part (it may hold what was lost)",
    ]


def test_a_tree_of_too_many_files_gets_no_checkpoint(project, monkeypatch):
    monkeypatch.setattr("chi.workspace.checkpoints.coverage.MAX_ENTRIES", 6)
    project.sh("git init -q; mkdir d; touch d/{1,2,3,4}")
    project.run("mv d e")
    assert len(project.undo()) == 8
    project.sh("touch d/5")
    with pytest.raises(NoCheckpointError, match="over 6 files"):
        project.run("true")


def test_sources_get_room_before_ignored_data_does(project):
    project.limits = Limits(100_000, 100_000)
    project.sh("git init -q --template=; git config core.excludesFile $PWD/rules; echo bulk >rules")
    project.sh("mkdir bulk z; for n in 1 2 3; do head -c 20000 /dev/urandom >bulk/$n; done")
    project.sh("head -c 25000 /dev/urandom >z/source")
    assert [name[:4] for name in project.run("rm -r bulk z")] == ["bulk", "bulk"]


@pytest.mark.parametrize(
    ("line", "lines"),
    [
        ("sleep 0; echo a >a", ["removed a"]),
        ("gzip -k test; find . -name 't*t' -delete", ["restored test", "removed test.gz", "?mine"]),
        ("sh -c 'x=1'; ./test; echo a >a", ["removed a", "?mine"]),
        ("echo a | xargs touch; ./test mine", ["?a, mine"]),
    ],
)
def test_an_unwatched_commands_change_is_its_own_only_if_it_names_it(project, line, lines):
    project.sh("echo 'exit 0' >test; chmod +x test")
    project.run(line, seconds=5, meanwhile="echo mine >mine", watch=False)
    unsure = "left, as someone else may have changed it: "
    assert project.undo() == [each.replace("?", unsure) for each in lines]
    assert (project.root / "mine").exists()


@pytest.mark.parametrize("watch", [True, False])
def test_a_file_that_changes_long_after_the_line_wrote_it_is_in_doubt(project, watch):
    project.run("echo a >a; sleep 0; echo b >b", seconds=5, meanwhile="echo mine >>a", watch=watch)
    assert project.undo() == ["removed b", "left, as someone else may have changed it: a"]


@pytest.mark.parametrize("when", ["first", "meanwhile"])
@pytest.mark.parametrize(
    ("save", "name"),
    [
        ("echo mine >>other", "other"),
        ("echo mine >new", "new"),
        ("rm other", "other"),
        ("echo mine >>a", "a"),
        ("echo mine >swap; mv swap a", "a"),
    ],
)
def test_a_users_save_during_a_quick_program_stays(project, when, save, name):
    project.sh("echo 0 | tee a b other; echo 'echo 1 >>a; sed -i s/0/1/ b; mkdir d; :>d/c' >run")
    project.run("sh run", **{when: save})
    left = state(project.root).get(name)

    lines = project.undo()

    assert lines[-1] == f"left, as someone else may have changed it: {name}"
    assert state(project.root).get(name) == left
    assert project.sh("cat b; ls -d d* || true") == "0\n"


def test_a_save_stays_though_the_command_removed_its_folder_or_renamed_it(project):
    project.sh("mkdir d; echo 0 >d/f; echo 0 >a")
    project.run("rm -r d; mv a b", first="echo mine >a", meanwhile="mkdir d; echo mine >d/f")
    assert project.undo() == ["left, as someone else may have changed it: a, b, d/f"]


def test_an_unwatched_program_is_never_taken_for_the_author(project):
    project.run("x=a; echo 1 >$(echo $x)", meanwhile="echo mine >b", watch=False)
    assert project.undo() == ["left, as someone else may have changed it: a, b"]


def test_a_save_that_a_running_command_replaces_is_kept(project):
    project.sh("echo old >a")
    project.run("echo new >a", first="echo mine >a")
    with project.checkpoints() as checkpoints:
        versions = kept_versions(checkpoints, project.root / "a")
        kept = [checkpoints.content(*one.files.values()) for one in versions]
    assert kept == [b"mine\n", b"old\n"]


def test_a_users_change_between_two_calls_stays(project):
    project.run("echo 1 >a")
    project.sh("echo mine >a")
    project.run("echo 2 >a")
    assert project.undo() == ["restored a", "left as it is: a (changed since)"]
    assert project.sh("cat a") == "mine\n"


def test_order_does_not_rest_on_the_clock(project, monkeypatch):
    project.sh("echo 0 >a")
    project.run("echo 1 >a")
    earlier = time.time_ns() - 3600 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: earlier)
    project.run("echo 2 >a")
    project.undo()
    assert project.sh("cat a") == "0\n"


def test_several_processes_find_a_change_in_any_share(project, monkeypatch):
    monkeypatch.setattr("chi.workspace.checkpoints.stamps._ENTRIES_PER_PROCESS", 1)
    project.sh("for n in 1 2 3 4; do mkdir $n; echo a >$n/f; done")
    time.sleep(0.06)
    project.run("echo b >2/f; echo b >3/f")
    assert project.undo() == ["restored 2/f", "restored 3/f"]


def test_the_store_is_pruned_oldest_first(project):
    for number in range(12):
        project.run("head -c 90000 /dev/urandom >a", turn=str(number))
    assert pruning.used_bytes() > 1_000_000

    project.limits = Limits(100_000, 700_000)
    with project.checkpoints() as checkpoints:
        pruning.prune(checkpoints, project.root, ["11"])
        assert 1 < len(kept_versions(checkpoints, project.root / "a")) < 7
        assert not checkpoints.log.of_turn("0")

    assert pruning.used_bytes() <= 700_000
    assert project.undo("11") == project.undo("10") == ["restored a"]


@pytest.mark.parametrize("page", [0, 2, 4, 9])
def test_a_damaged_store_is_set_aside_before_a_command_relies_on_it(project, page):
    project.sh("head -c 90000 /dev/urandom >a")
    before = state(project.root)
    time.sleep(0.06)
    project.run("true", turn="earlier")
    with project.checkpoints() as checkpoints:
        (store,) = checkpoints.folder.glob("tree-*.sqlite")
    with store.open("r+b") as file:
        os.pwrite(file.fileno(), bytes(8192), page * 8192)

    project.run("rm a")

    assert "is set aside" in project.warnings[0]
    project.undo()
    assert state(project.root) == before
