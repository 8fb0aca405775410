"""Random sequences of commands, file tools, a user's edits, two sessions, undo, redo and rewind.

`play` checks three things against what it saw on the disk, and not against chi's records:

1. Whatever a call, an undo or a redo replaced can be brought back.
2. An undo or a redo changes a file only from what those turns made it to what they found.
3. A file that only those turns touched is back as they found it.
"""

import os
import random
import shlex
import shutil
import subprocess
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

from chi.features.undo.reach import CommandReach
from chi.workspace.checkpoints.calls import REDO, UNDO, LoggedCall, Reach, delete
from chi.workspace.checkpoints.kept import bring_back, kept_versions
from chi.workspace.checkpoints.recording import Recording
from chi.workspace.checkpoints.reverting import revert, since_last_undo
from chi.workspace.kernel import file_calls
from chi.workspace.process import Launch
from tests.support.undo import follow_writes, unconfining_supervisor

# The last two are ignored.
NAMES = ("a", "b", "c", "d/e", "d/f", "g/e", ".env", "data/x")
FOLDERS = ("d", "g", "data")
# The time of a file is up to this many seconds behind the clock.
KERNEL_TICK = 0.011


class InProcess:
    """The checkpoints' own classes, called in the order in which a worker calls them."""

    # A call can be held open while something else happens.
    can_overlap = True

    def __init__(self, checkpoints, root, shell, supervisor):
        """One shell runs all the commands, as starting one takes longer than most of them."""
        self._checkpoints, self._root, self._shell = checkpoints, root, shell
        self._supervisor, self.can_watch = supervisor, supervisor is not None

    def _run(self, line):
        self._shell.stdin.write(
            f"cd {shlex.quote(str(self._root))} || exit; {line}; echo\n".encode()
        )
        assert self._shell.stdout.readline() == b"\n"

    def command(self, session, turn, line, seconds, meanwhile, watch):
        reach = CommandReach(line, self._root, self._root).reach
        recording = Recording(LoggedCall("execute", session, turns=[turn], reach=reach))
        recording.begin_tree(self._checkpoints, self._root)
        if watch:
            follow_writes(self._supervisor, recording, self._checkpoints.limits)
        meanwhile(lambda: self._run(line))
        recording.finish(self._checkpoints, seconds)

    def write(self, session, turn, name, text):
        reach = Reach([str(self._root / name)], is_complete=True)
        recording = Recording(LoggedCall("write", session, turns=[turn], reach=reach))
        recording.begin_files(self._checkpoints)
        save(self._root / name, text)
        recording.finish(self._checkpoints, 0)

    def rewind(self, session, turns, number):
        calls = {turn: self._checkpoints.log.of_turn(turn) for turn in turns}
        revert(self._checkpoints, calls, UNDO, session)

    def redo(self, session, turn):
        calls = since_last_undo(self._checkpoints.log.of_turn(turn))
        revert(self._checkpoints, {turn: calls}, REDO, session)


def save(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


def play(seed, root, checkpoints, driver, steps):
    """Raises AssertionError with the sequence. Returns how many files undo and redo changed."""
    sequence = _Sequence(seed, root, driver)
    try:
        for _ in range(steps):
            sequence.step()
        sequence.check_kept(checkpoints)
    except AssertionError as error:
        raise AssertionError("\n".join([f"seed {seed}: {error}", *sequence.log])) from error
    return sequence.moved


class _Sequence:
    def __init__(self, seed, root, driver):
        self._random, self._seed, self._root, self._driver = random.Random(seed), seed, root, driver
        self.log, self.moved, self._count = [], 0, 0
        self._turns, self._undone = {"A": [], "B": []}, {"A": [], "B": []}
        # For each file: who changed it, from what and to what.
        self._writes = defaultdict(list)
        self._replaced = set()
        # Pairs of a turn and a file that changed in a call of it where chi can't know the author.
        self._doubtful = set()
        self._busy = set()
        (root / ".gitignore").write_text(".env\ndata/\n")
        for name in self._random.sample(NAMES, 5):
            save(root / name, self._text("start"))
        self._state = self._read()

    def step(self):
        session = self._random.choice("AAAB")
        actions = {self._command: 8, self._write: 3, self._user: 3, self._undo: 5, self._redo: 3}
        self._random.choices(list(actions), list(actions.values()))[0](session)

    def _text(self, author):
        self._count += 1
        return f"{author}-{self._seed}-{self._count}"

    def _read(self):
        found = {}
        for folder, _, names in os.walk(self._root):
            for name in names:
                with open(path := f"{folder}/{name}") as file:
                    found[path[len(str(self._root)) + 1 :]] = file.read()
        return found

    def _observe(self, author):
        """Returns the files that `author` has just changed, with their old and new text."""
        old, self._state = self._state, self._read()
        pairs = {name: (old.get(name), self._state.get(name)) for name in old | self._state}
        changes = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
        for name, (before, after) in changes.items():
            self._writes[name].append((author, before, after))
            if author != "user" and before is not None:
                self._replaced.add((name, before))
        return changes

    def _turn(self, session):
        turns = self._turns[session]
        if not (turns and self._driver.can_overlap and self._random.random() < 0.4):
            turns.append(self._text(f"turn-{session}"))
        self._undone[session].clear()
        return turns[-1]

    def _line(self, session):
        one, other = self._random.sample(NAMES, 2)
        folder, other_folder = self._random.sample(FOLDERS, 2)
        text = self._text(session)
        return self._random.choice(
            [
                f"echo {text} >{one}",
                f"echo {text} >>{one}",
                f"rm {one}",
                f"rm -r {folder}",
                f"mv {one} {other}",
                f"cp {one} {other}",
                f"test -e {other_folder} || mv {folder} {other_folder}",
                f"mkdir -p {folder}; echo {text} >{folder}/e",
                f"sed -i s/^/{text}/ {one}",
                # In these, the line doesn't show what is changed.
                f"echo {one} | tr -d q | xargs rm",
                f"x=$(echo {one}); echo {text} >$x",
            ]
        )

    def _command(self, session):
        turn, line, chance = self._turn(session), self._line(session), self._random.random
        is_slow = self._driver.can_overlap and chance() < 0.4
        is_watched = self._driver.can_watch and (chance() < 0.7 or not self._driver.can_overlap)
        self.log.append(f"{turn}: {line} (slow: {is_slow}, watched: {is_watched})")
        reach = CommandReach(line, self._root, self._root).reach
        named = [*reach.paths, *reach.trees, *reach.removed_from]

        def someone_else():
            other = self._random.choice([self._user, self._write])
            return other("A" if session == "B" else "B")

        def meanwhile(run):
            overlaps, theirs = self._driver.can_overlap and chance() < 0.5, {}
            if overlaps and is_watched and chance() < 0.4:
                time.sleep(KERNEL_TICK)
                theirs, overlaps = someone_else(), False
                self.log.append("  and only then does the command write")
            run()
            own = self._observe(turn)
            if overlaps:
                if not is_watched:
                    # Nothing can tell a change to a path that the command names from its own.
                    self._busy = {
                        name
                        for name in NAMES
                        if name in own or any(map((self._root / name).is_relative_to, named))
                    }
                theirs, self._busy = someone_else(), set()
            if is_watched:
                # A file that someone else saved may have been moved, and has two names then.
                both = {*own, *theirs} if own.keys() & theirs.keys() else theirs
                self._doubtful |= {(turn, name) for name in both}
            elif reach.early or not reach.is_complete or theirs:
                self._doubtful |= {(turn, name) for name in (*own, *theirs)}

        self._driver.command(session, turn, line, 5 if is_slow else 0, meanwhile, is_watched)

    def _free_name(self):
        return self._random.choice([name for name in NAMES if name not in self._busy])

    def _write(self, session):
        turn, name = self._turn(session), self._free_name()
        self.log.append(f"{turn}: write {name}")
        self._driver.write(session, turn, name, self._text(session))
        return self._observe(turn)

    def _user(self, session):
        name, removes = self._free_name(), self._random.random() < 0.25
        self.log.append(f"the user {'removes' if removes else 'saves'} {name}")
        if removes:
            (self._root / name).unlink(missing_ok=True)
        else:
            save(self._root / name, self._text("user"))
        return self._observe("user")

    def _undo(self, session):
        if not (turns := self._turns[session]):
            return self._command(session)
        start = self._random.choice([len(turns) - 1, self._random.randrange(len(turns))])
        taken, turns[start:] = turns[start:], []
        self._undone[session] += reversed(taken)
        self.log.append(f"{session}: rewind {taken}")
        self._driver.rewind(session, taken, start + 1)
        return self._check_move(set(taken), by=f"undo of {taken}")

    def _redo(self, session):
        if not self._undone[session]:
            return self._undo(session)
        self._turns[session].append(turn := self._undone[session].pop())
        self.log.append(f"{session}: redo {turn}")
        self._driver.redo(session, turn)
        for name, (before, after) in self._observe(turn).items():
            self.moved += 1
            own = [write for write in self._writes[name][:-1] if write[0] == turn]
            assert before in [write[1] for write in own], f"redo replaced {before} in {name}"
            assert after in [write[2] for write in own], f"redo wrote {after} to {name}"
        return None

    def _check_move(self, turns, by):
        earlier = {name: list(writes) for name, writes in self._writes.items()}
        for name, (before, after) in self._observe(by).items():
            self.moved += 1
            own = [write for write in earlier.get(name, ()) if write[0] in turns]
            assert before in [write[2] for write in own], f"undo replaced {before} in {name}"
            assert after in [write[1] for write in own], f"undo wrote {after} to {name}"
        for name, writes in earlier.items():
            first = next((at for at, write in enumerate(writes) if write[0] in turns), None)
            is_sure = not any((turn, name) in self._doubtful for turn in turns)
            if first is not None and is_sure and all(one[0] in turns for one in writes[first:]):
                assert self._state.get(name) == writes[first][1], f"{name} is not back"

    def check_kept(self, checkpoints):
        kept = defaultdict(dict)
        for name in {name for name, _ in self._replaced}:
            for _, files in kept_versions(checkpoints, self._root / name):
                version = files[self._root / name]
                kept[name][checkpoints.content(version).decode()] = version
        for name, text in self._replaced:
            assert text in kept[name], f"{text} of {name} is gone"
        if self._replaced:
            name, text = self._random.choice(sorted(self._replaced))
            bring_back(checkpoints, {self._root / name: kept[name][text]})
            assert (self._root / name).read_text() == text, f"{text} of {name} did not come back"


def play_many(seeds, folder, checkpoints, steps):
    """Returns as `play` does."""
    root, moved = Path(folder, "work"), 0
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    supervisor = unconfining_supervisor() if file_calls.available() else None
    with Launch(["sh"], os.environ, watcher=supervisor).start(**pipes) as shell:
        driver = InProcess(checkpoints, root, shell, supervisor)
        for seed in seeds:
            root.mkdir()
            moved += play(seed, root, checkpoints, driver, steps)
            shutil.rmtree(root)
            # The next one has the same paths, and is checked against its own calls alone.
            checkpoints.log.database.write(partial(delete, calls=checkpoints.log.all()))
    return moved
