"""The agent benchmark's graders, confinement and counting. No failure shows the reporting half.

These download one small package. `python -m benchmarks.agent --verify` tests the graders of all.
"""

import json
import socket
from dataclasses import replace

import pytest

from benchmarks.agent import mutation, tuning
from benchmarks.agent.__main__ import CACHE, HALVES, main
from benchmarks.agent.chores import Bug, Question, python
from benchmarks.agent.confinement import Confinement
from benchmarks.agent.packages import Downloads
from benchmarks.agent.project import read_tree
from benchmarks.agent.verify import grader_faults
from chi.core.errors import ChiError
from tests.support.model_server import Reply, run

TUNING = HALVES["tune"]


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    """Made before each test's HOME is, so that npm has its usual settings."""
    scratch = tmp_path_factory.mktemp("confined")
    if obstacle := Confinement(scratch, scratch / "home").obstacle():
        pytest.skip(obstacle)
    cache = Downloads(CACHE)
    cache.source(tuning.MINIMIST)
    cache.node_modules(tuning.MINIMIST)
    return cache


def rows(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines() if line[:1] == "{"]


@pytest.mark.parametrize("half", HALVES)
def test_each_question_takes_its_answer_and_no_other(half):
    questions = {name: work for name, work in HALVES[half].items() if isinstance(work, Question)}

    faulty = [name for name, work in questions.items() if grader_faults(work, None)]

    assert faulty == []


@pytest.mark.parametrize("name", ["minimist-typo", "minimist-commit", "minimist-bug-1"])
def test_a_grader_passes_a_right_solution_and_nothing_less(name, downloads):
    assert grader_faults(TUNING[name], downloads) == []


def test_a_grader_that_passes_anything_is_found_out(downloads):
    lax = replace(TUNING["minimist-delete"], check="true")

    assert grader_faults(lax, downloads) == [
        "the untouched solution passes",
        "the wrong solution passes",
    ]


def test_the_halves_are_alike_and_share_nothing():
    halves = [list(half.values()) for half in HALVES.values()]
    sizes = [(len(half), sum(isinstance(work, Bug) for work in half)) for half in halves]
    packages = len({work.package for half in halves for work in half})
    prompts = len({work.prompt for half in halves for work in half})

    assert (sizes, packages, prompts) == ([(34, 10), (34, 10)], 6, 68)


@pytest.mark.parametrize(
    ("said", "right"),
    [
        ("There are **15**.", True),
        ("有15个文件", True),
        ("115", False),
        ("15.5", False),
        ("14 or 15", False),
        ("See line 15 of test/bool.js:15", False),
        ("15 " + "and so on " * 200, False),
    ],
)
def test_an_answer_is_matched_whole(said, right):
    assert TUNING["minimist-count"].answered(said) is right


def test_bugs_are_planted_in_code_alone():
    tree = {"a.py": '"""a == b"""\nx = "a == b"  # a == b\ny = a == b\n', "test.py": "a == b\n"}

    (found,) = mutation.candidates(tree, ["a.py"], {" == ": " != "})

    assert found.line == 3 and found.applied(tree)["a.py"].endswith("y = a != b\n")


def test_a_confined_command_has_its_folder_and_no_more(downloads, tmp_path):
    place = Confinement(tmp_path / "scratch", tmp_path / "scratch/home")
    (tmp_path / "outside.txt").touch()
    with socket.create_server(("127.0.0.1", 0)) as ours:
        assert place.passes(
            python(f"""
import os, socket, sys
open("made.txt", "w").write("here")
assert not os.path.exists({str(tmp_path / "outside.txt")!r})
assert all(os.statvfs(path).f_flag & os.ST_RDONLY for path in ("/", "/usr", sys.prefix))
assert socket.socket().connect_ex({ours.getsockname()!r})
""")
        )

    assert read_tree(place.folder) == {"made.txt": "here"}


def test_commands_run_unasked_in_chis_sandbox_and_a_run_resumes(
    downloads, server, capsys, tmp_path
):
    work = f"rm .nycrc; touch stray.txt ~/outside; {tuning.MINIMIST.tests} | tail -5"
    server.script = [run(work), Reply("Deleted.", usage=(100, 7)), "I fixed the typo."]
    options = ["--model", server.url, "--results", str(tmp_path / "results.jsonl")]
    options += ["--env", "CHI_SCAFFOLD=full"]

    main([*options, "--only", "minimist-delete"])
    (first,) = rows(capsys)
    main([*options, "--only", "minimist-delete,minimist-typo"])
    (second,) = rows(capsys)

    assert "cannot touch '/home/user/outside'" in server.requests[1].last
    assert "# ok" in server.requests[1].last
    assert (first["solved"], first["stray"], first["requests"]) == (True, 1, 2)
    assert first["read"] >= 100 and first["written"] >= 7
    assert (second["name"], second["solved"], second["false_claim"]) == (
        "minimist-typo",
        False,
        True,
    )


def test_a_run_stops_at_the_limit_on_requests(downloads, server, capsys):
    server.script = [run("rm .nycrc"), "never asked for"]
    options = ["--only", "minimist-delete", "--requests", "1", "--env", "CHI_SCAFFOLD=full"]

    main(["--model", server.url, *options])

    (row,) = rows(capsys)
    assert row["solved"] and row["cut_off"] and len(server.requests) == 1


def test_a_download_must_match_its_checksum(tmp_path, monkeypatch):
    npm = tmp_path / "bin/npm"
    npm.parent.mkdir()
    npm.write_text("#!/bin/sh\necho other > minimist.tgz\n")
    npm.chmod(0o755)
    monkeypatch.setenv("PATH", str(npm.parent))

    with pytest.raises(ChiError, match="another checksum"):
        Downloads(tmp_path / "cache").source(tuning.MINIMIST)


def test_the_reporting_half_is_never_shown(capsys):
    for option in (["-v"], ["--only", "rename"]):
        with pytest.raises(SystemExit):
            main(["--model", "unused.gguf", "--half", "report", *option])

    said = capsys.readouterr().err
    assert "only the tuning half" in said and "nothing is named rename: item-01, item-02" in said
