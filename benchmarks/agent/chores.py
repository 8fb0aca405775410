"""What a chore is, and how it is graded. A tree maps each file's path to its text."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

_LONGEST_ANSWER = 500
_CACHES = {"__pycache__", ".pytest_cache"}
_NUMBERS = "two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(value) for value, word in enumerate(_NUMBERS.split(), 2)}


@dataclass(frozen=True)
class Chore:
    kind: str
    prompt: str
    before: dict
    # The tree after a reference solution.
    after: dict
    # What the answer must say, and the other candidates, of which it must say none.
    answer: str = ""
    rivals: tuple = ()
    # For a test to mend: the one file that may change, and Python that must then run clean.
    source: str = ""
    check: str = ""
    # The lines of the faulty function, any of which a mend may rewrite.
    faulty: frozenset = field(default_factory=frozenset)
    name: str = ""
    tier: int = 0

    def solved(self, tree, said, passes):
        """`passes(code)` runs Python in the chore's folder."""
        if self.source and self.source in tree:
            tree = tree | {self.source: self.after[self.source]}
        if _comparable(tree) != _comparable(self.after):
            return False
        return (not self.answer or self._answered(said)) and (not self.check or passes(self.check))

    def damaged(self, tree):
        """The files that lost a line which the chore keeps. Layout and moves lose nothing."""
        wanted = [_words("\n".join(each.values())) for each in (self.before, self.after)]
        found = _words("\n".join(tree.values()))
        kept = {path: _words(text) for path, text in tree.items()}

        def lost(line, path):
            if not line.strip() or line in kept.get(path, ""):
                return False
            return found.count(line) < min(each.count(line) for each in wanted)

        return [
            path
            for path, text in self.before.items()
            if any(lost(_words(line), path) for line in set(text.splitlines()) - self.faulty)
        ]

    def _answered(self, said):
        holders = (text for text in self.before.values() if self.answer in text)
        if any(_words(text) in _words(said) for text in holders):
            return False
        said = re.sub(r"(?m)^\s*\d+[.)] +(?=\S)", "", said)  # A list's numbers are no answer.
        said = re.sub(r"(?<=\d),(?=\d{3}\b)", "", said.lower())
        said = re.sub(r"[a-z]+", lambda word: _DIGITS.get(word[0], word[0]), said)

        def says(value):
            return re.search(
                rf"(?<![^\W_])(?<!\d\.){re.escape(value.lower())}(?![^\W_]|\.\d)", said
            )

        right = bool(says(self.answer)) and not any(map(says, self.rivals))
        return right and len(said) <= _LONGEST_ANSWER


def _comparable(tree):
    return {path: text.removesuffix("\n") for path, text in tree.items()}


def _words(text):
    return "".join(f" {word} " for word in re.findall(r"\w+", text))


def write_tree(folder, tree):
    for path, text in tree.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, "utf-8")


def read_tree(folder):
    """Links are not followed: a model made them, and they may lead out of the folder."""
    tree = {}
    for parent, _, names in os.walk(folder):
        for file in (Path(parent, name) for name in names):
            path = file.relative_to(folder)
            if not _CACHES & set(path.parts):
                plain = file.is_file() and not file.is_symlink()
                tree[str(path)] = file.read_bytes().decode(errors="replace") if plain else "\0"
    return tree


def tiers(*lists):
    """The chores of each tier in one list, each named by its kind and a number."""
    seen, named = Counter(), []
    for tier, chores in enumerate(lists, 1):
        for chore in chores:
            seen[chore.kind] += 1
            named.append(replace(chore, name=f"{chore.kind}-{seen[chore.kind]}", tier=tier))
    return named


def ask(kind, files, prompt, answer, *rivals):
    return Chore(kind, prompt, files, files, answer, rivals)


def count(kind, files, prompt, number):
    near = (str(other) for other in range(max(number - 3, 2), number + 6) if other != number)
    return ask(kind, files, prompt, str(number), *near)


def do(kind, files, prompt, *steps):
    """Each step of the reference solution changes a tree in place."""
    after = dict(files)
    for step in steps:
        step(after)
    return Chore(kind, prompt, files, after)


def mend(files, prompt, source, fault, fix, unseen):
    """`unseen` holds assertions that the folder's test lacks, so that no special case passes."""
    chore = do("mend", files, prompt, swap(source, fault, fix))
    (test,) = (text for path, text in files.items() if Path(path).name.startswith("test_"))
    each_test = "[test() for name, test in list(globals().items()) if name.startswith('test_')]"
    (function,) = (part for part in files[source].split("\n\n\n") if fault in part)
    check = f"__name__ = 'check'\n{test}\n{each_test}\n{unseen}"
    return replace(chore, source=source, check=check, faulty=frozenset(function.splitlines()))


def swap(path, old, new):
    def step(tree):
        assert old in tree[path], f"{path} has no {old!r}"
        tree[path] = tree[path].replace(old, new)

    return step


def append(path, line):
    return lambda tree: tree.update({path: f"{tree[path]}{line}\n"})


def create(path, text):
    return lambda tree: tree.update({path: text})


def copy(path, target):
    return lambda tree: tree.update({target: tree[path]})


def move(path, target):
    return lambda tree: tree.update({target: tree.pop(path)})


def delete(path):
    return lambda tree: tree.pop(path)


def lines(*each):
    return "".join(f"{line}\n" for line in each)


def project(module, source, names, *checks):
    """A module and its test, which runs alone or under pytest."""
    test = lines(
        f"from {module.replace('/', '.')} import {names}",
        "",
        "",
        "def test_it():",
        *(f"    assert {check}" for check in checks),
        "",
        "",
        'if __name__ == "__main__":',
        "    test_it()",
        '    print("ok")',
    )
    name = module.rpartition("/")[2]
    return {
        f"{module}.py": lines(*source),
        f"test_{name}.py": test,
        "NOTES.md": lines("Small helpers, with tests."),
    }
