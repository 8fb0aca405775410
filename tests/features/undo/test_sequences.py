"""The property test. `benchmarks.undo_sequences` runs many more of the same."""

import pytest

from chi.workspace.checkpoints.versions import OnDisk
from tests.support.model_server import call, run
from tests.support.undo_sequences import play, play_many


class Workers:
    """Two real sessions, with a turn for each call."""

    can_overlap, can_watch = False, True

    def __init__(self, chi):
        self._chi, self._ids = chi, {"A": chi.new(), "B": chi.new()}

    def _turn(self, session, *steps):
        self._chi.server.script = [*steps, "done"]
        self._chi.say(self._ids[session], "go")

    def command(self, session, turn, line, seconds, meanwhile, watch):
        meanwhile(lambda: self._turn(session, run(line)))

    def write(self, session, turn, name, text):
        self._turn(session, call("read", path=name), call("write", path=name, content=text))

    def rewind(self, session, turns, number):
        self._chi.say(self._ids[session], f"/rewind {number} both --skip-changed --all")

    def redo(self, session, turn):
        self._chi.say(self._ids[session], "/redo --skip-changed")


def test_nothing_is_lost_and_nobody_elses_work_is_reverted(project, tmp_path):
    (folder := tmp_path / "sequences").mkdir()
    with project.checkpoints() as checkpoints:
        assert play_many(range(12), folder, checkpoints, steps=20) > 25


def test_the_same_holds_through_real_workers(chi, project):
    with project.checkpoints() as checkpoints:
        assert play(1, project.root, checkpoints, Workers(chi), steps=25) > 3


def test_the_sequences_notice_an_undo_that_overwrites_blindly(project, tmp_path, monkeypatch):
    monkeypatch.setattr(OnDisk, "holds", lambda disk, version: True)
    (folder := tmp_path / "sequences").mkdir()
    with project.checkpoints() as checkpoints, pytest.raises(AssertionError, match="undo"):
        play_many(range(12), folder, checkpoints, steps=20)
