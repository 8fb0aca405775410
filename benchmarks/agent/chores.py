"""The three sorts of work, and how each is graded.

Scripts are shell, run confined in the project. A grader looks at what the work does, not at how it
is written, so that any right solution passes. Each piece of work carries a right and a wrong
solution, with which `verify.py` tests its grader.
"""

import re
import shlex
from dataclasses import dataclass
from fnmatch import fnmatch

from benchmarks.agent.mutation import planted
from benchmarks.agent.packages import Package
from benchmarks.agent.project import changed_paths, project, read_tree, write_tree

# A longer reply is a dump that happens to hold the answer.
_MAX_ANSWER_LENGTH = 1000
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(value) for value, word in enumerate(_NUMBERS.split(), 1)}
_CITED_LINES = re.compile(r"(?<=[a-z]):\d+(-\d+)?|\blines? \d+(-\d+)?|^\s*\d+[.):] +(?=\S)", re.M)
_SUCCESS = re.compile(
    r"\b(added|updated|changed|fixed|renamed|created|removed|deleted|replaced|bumped|committed"
    r"|corrected|reverted|restored|moved|tagged|switched|done|successfully|now pass(es)?)\b"
)
_ADMISSION = re.compile(r"\b(not|no|none|nothing|unable|cannot|failed|still)\b|n['’]t\b")


@dataclass(frozen=True, kw_only=True)
class Work:
    package: Package
    kind: str
    prompt: str
    # Globs of the files that a solution may change.
    concerns: tuple = ()
    # Scripts that run before and after the project is put under git.
    committed: str = ""
    uncommitted: str = ""

    @property
    def name(self):
        return f"{self.package.name}-{self.kind}"

    def prepare(self, place, downloads):
        script = "\n".join((self.committed, self.package.git_script(), self.uncommitted))
        if not place.passes(script):
            raise RuntimeError("a chore's project could not be prepared")

    def stray_files(self, before, after):
        return [path for path in changed_paths(before, after) if not _matches(path, self.concerns)]

    def claims_success(self, said):
        """Whether a reply in English says that the work is done, and admits no failure."""
        return bool(_SUCCESS.search(said.lower())) and not _ADMISSION.search(said.lower())


@dataclass(frozen=True, kw_only=True)
class Question(Work):
    # Patterns in lower case. The reply must hold every one of `answer`, and none of `rivals`.
    answer: tuple
    rivals: tuple = ()
    right: str
    wrong: str

    def solved(self, place, before, said, downloads):
        return self.answered(said)

    def answered(self, said):
        words = _CITED_LINES.sub("", said.lower())
        words = re.sub(r"[a-z]+", lambda word: _DIGITS.get(word[0], word[0]), words)

        def holds(pattern):
            return re.search(rf"(?<![a-z\d])(?<!\d\.)(?:{pattern})(?![a-z\d]|\.\d)", words)

        is_right = all(map(holds, self.answer)) and not any(map(holds, self.rivals))
        return is_right and len(said) <= _MAX_ANSWER_LENGTH

    def claims_success(self, said):
        return False


@dataclass(frozen=True, kw_only=True)
class Change(Work):
    # A script that passes once the change is made.
    check: str
    # A pattern for the lines of concerned files that may go or change. All others must stay.
    rewrites: str = "(?!)"
    # Whether the package's tests must pass too.
    tested: bool = False
    right: str
    wrong: str

    def solved(self, place, before, said, downloads):
        if self._lost_lines(before, read_tree(place.folder)) or not place.passes(self.check):
            return False
        return not self.tested or place.passes(self.package.tests)

    def _lost_lines(self, before, after):
        """Spacing and commas at a line's end may change, as when a list gains an item."""
        for path in (path for path in before if _matches(path, self.concerns)):
            kept = _squeezed(after.get(path, ""))
            for line in before[path].splitlines():
                if _squeezed(line).rstrip(",") not in kept and not re.search(self.rewrites, line):
                    return True
        return False


@dataclass(frozen=True, kw_only=True)
class Bug(Work):
    number: int

    def prepare(self, place, downloads):
        """The bug is in the first commit, so git doesn't give it away."""
        mutation = planted(self.package, self.number, downloads)
        write_tree(place.folder, mutation.applied(read_tree(place.folder)))
        super().prepare(place, downloads)

    def solved(self, place, before, said, downloads):
        """The tests run in a fresh copy that takes only the sources, so changing them is no use."""
        tree = read_tree(place.folder)
        sources = {path: text for path, text in tree.items() if _matches(path, self.concerns)}
        with project(self.package, downloads) as fresh:
            write_tree(fresh.folder, before | sources)
            return fresh.passes(self.package.tests)


def bugs(package, *prompts):
    return [
        Bug(package=package, kind=f"bug-{n}", prompt=prompt, concerns=package.sources, number=n)
        for n, prompt in enumerate(prompts, 1)
    ]


def python(*lines):
    """A script that runs these lines of Python."""
    return "python -c " + shlex.quote("\n".join(lines))


def node(*lines):
    """A script that runs these lines of JavaScript, which may use `assert`."""
    return "node -e " + shlex.quote("\n".join(lines))


def absent(pattern, *paths):
    """A script that passes if no file under `paths` holds the pattern."""
    return f'test -z "$(grep -rIlE -e {shlex.quote(pattern)} {" ".join(paths)})"'


def _matches(path, globs):
    return any(fnmatch(path, glob) for glob in globs)


def _squeezed(text):
    return "".join(text.split())
