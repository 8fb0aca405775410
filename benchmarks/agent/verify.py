"""Testing the graders: a right solution passes, and the untouched project and a wrong one fail."""

from benchmarks.agent.chores import Bug, Question
from benchmarks.agent.mutation import planted
from benchmarks.agent.project import project, read_tree, write_tree

_SOLUTIONS = ("right", "untouched", "wrong")
# A wrong mend: the tests pass, because there are none left.
_EMPTY_THE_TESTS = "git ls-files | grep -E '(^|/)test' | xargs truncate -s 0"


def grader_faults(work, downloads):
    """What is wrong with this work's grader."""
    if isinstance(work, Question):
        replies = {"right": work.right, "untouched": work.prompt, "wrong": work.wrong}
        verdicts = {name: work.answered(reply) for name, reply in replies.items()}
    else:
        verdicts = {name: _graded(work, name, downloads) for name in _SOLUTIONS}
    return [
        f"the {name} solution {'passes' if passed else 'fails'}"
        for name, passed in verdicts.items()
        if passed != (name == "right")
    ]


def _graded(work, solution, downloads):
    with project(work.package, downloads) as place:
        original = read_tree(place.folder)
        work.prepare(place, downloads)
        before = read_tree(place.folder)
        if isinstance(work, Bug) and solution == "right":
            path = planted(work.package, work.number, downloads).path
            write_tree(place.folder, {path: original[path]})
        elif solution != "untouched" and not place.passes(_script(work, solution)):
            raise RuntimeError(f"the script of a {solution} solution failed")
        if solution == "right" and work.stray_files(before, read_tree(place.folder)):
            return False
        return work.solved(place, before, "", downloads)


def _script(work, solution):
    return _EMPTY_THE_TESTS if isinstance(work, Bug) else getattr(work, solution)
