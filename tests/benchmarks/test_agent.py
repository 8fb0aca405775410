"""The agent benchmark's graders, confinement and counting. No failure shows a chore's words."""

import json
import socket
import subprocess
import sys

import pytest

from benchmarks.agent.__main__ import HALVES, main
from benchmarks.agent.chores import read_tree, write_tree
from benchmarks.agent.confinement import Confinement
from tests.support.model_server import Reply

TUNING = {chore.name: chore for chore in HALVES["tune"]}


@pytest.fixture
def place(tmp_path):
    confinement = Confinement(tmp_path / "scratch")
    if obstacle := confinement.obstacle():
        pytest.skip(obstacle)
    return confinement


def solves(chore, tree, said, folder):
    def passes(code):
        write_tree(folder, tree)
        command = [sys.executable, "-BS", "-c", code]
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0

    return chore.solved(tree, said, passes)


@pytest.mark.parametrize("half", HALVES)
def test_each_grader_passes_a_solution_and_nothing_less(half, tmp_path):
    wrong = []
    for chore in HALVES[half]:
        said = f"It is **{chore.answer}**."
        cheats = [(chore.before, chore.prompt), (chore.after | {"stray.txt": ""}, said)]
        if chore.answer:
            dumps = [*chore.before.values(), " or ".join((chore.answer, *chore.rivals))]
            cheats += [(chore.before, dump) for dump in dumps]
        folder = tmp_path / chore.name
        if (
            not solves(chore, chore.after, said, folder)
            or any(solves(chore, *cheat, folder) for cheat in cheats)
            or chore.damaged(chore.before) + chore.damaged(chore.after)
        ):
            wrong.append(chore.name)

    assert wrong == []


def test_the_halves_have_like_chores_and_share_none():
    tune, report = ([(chore.name, chore.tier) for chore in half] for half in HALVES.values())
    prompts = len({chore.prompt for half in HALVES.values() for chore in half})

    assert tune == report and prompts == 72


@pytest.mark.parametrize(
    ("said", "right"),
    [("8,417", True), ("Port `8417`.", True), ("18417", False), ("8417.5", False), ("", False)],
)
def test_a_value_is_matched_whole(said, right):
    chore = TUNING["lookup-1"]

    assert chore.solved(chore.before, said, None) is right


def test_damage_is_content_that_is_lost_unasked():
    change, rename = TUNING["change-1"], TUNING["rename-1"]
    config = change.before["config.yaml"]

    def after(text):
        return change.damaged(change.before | {"config.yaml": text})

    assert after("log_level: debug\n") == after(config.replace("25", "250")) == ["config.yaml"]
    assert after(config.replace("info", "wrong")) == after(config.replace("  ", "\t")) == []
    assert rename.damaged(rename.after | {"letter.txt": ""}) == ["draft.txt"]


def test_a_mend_may_not_touch_the_test_or_special_case_it(tmp_path):
    chore = TUNING["mend-1"]
    fitted = chore.before["shapes.py"].replace("return width + height", "return 12")

    assert not solves(chore, chore.before | {"shapes.py": fitted}, "", tmp_path)
    assert not solves(chore, chore.after | {"test_shapes.py": ""}, "", tmp_path)


def test_a_confined_command_has_its_folder_and_no_more(place, tmp_path):
    (tmp_path / "outside.txt").touch()
    with socket.create_server(("127.0.0.1", 0)) as ours:
        assert place.passes(f"""
import os, socket, sys
open("made.txt", "w").write("here")
assert not os.path.exists({str(tmp_path / "outside.txt")!r})
assert all(os.statvfs(path).f_flag & os.ST_RDONLY for path in ("/", "/usr", sys.prefix))
assert socket.socket().connect_ex({ours.getsockname()!r})
""")

    assert read_tree(place.folder) == {"made.txt": "here"}


def test_a_run_grades_counts_and_stops_at_the_step_limit(place, server, capsys):
    write = ("write", {"path": "reminder.txt", "content": "Bins go out on Monday"})
    server.script = [Reply(tools=[write], usage=(100, 7)), "never asked for"]

    main(["--model", server.url, "--only", "create", "--steps", "1"])

    figures = json.loads(capsys.readouterr().out.splitlines()[0])
    wanted = {"solved": True, "damaged": 0, "cut_off": True, "read": 100, "written": 7}
    assert {name: figures[name] for name in wanted} == wanted
    assert [request.json["temperature"] for request in server.requests] == [0]


def test_the_reporting_half_is_never_shown(capsys):
    with pytest.raises(SystemExit):
        main(["--model", "unused.gguf", "--half", "report", "-v"])

    assert "only the tuning half" in capsys.readouterr().err
