"""Planting one-line bugs that a package's own tests catch. The seed decides which."""

import json
import random
import re
import zlib
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from pygments.lexers import get_lexer_for_filename
from pygments.token import Comment, String

from benchmarks.agent.project import project, read_tree, write_tree
from chi.core.errors import ChiError
from chi.core.files import locked

SEED = 1
# Each kind of slip: patterns, with what replaces them.
_SLIPS = {
    "boundary": {" <= ": " < ", " >= ": " > ", " < ": " <= ", " > ": " >= "},
    "equality": {" == ": " != ", " != ": " == ", " === ": " !== ", " !== ": " === "},
    "identity": {" is not ": " is ", " is (?!not )": " is not ", " not in ": " in "},
    "logic": {" and ": " or ", " or ": " and ", " && ": " || ", r" \|\| ": " && "},
    "negation": {"(?<=if )not ": "", r"(?<=[( ])!(?=[\w(])": ""},
    "arithmetic": {r" \+ ": " - ", " - ": " + ", r" \+= ": " -= ", " -= ": " += "},
    "number": {r"(?<![\w.])0(?![\w.])": "1", r"(?<![\w.])1(?![\w.])": "2"},
    "truth": {r"\bTrue\b": "False", r"\bFalse\b": "True", r"\btrue\b": "false"},
    "result": {r"(?<=    )return (?=\w.*\)\n)": "", r"(?<=\t)return (?=\w.*\);\n)": ""},
}
_LINES_APART = 10
# pytest exits with 2 if the package can't even be imported, which is no bug to look for.
_TESTS_FAILED = 1


class Mutation(NamedTuple):
    path: str
    line: int
    start: int
    end: int
    replacement: str

    def applied(self, tree):
        text = tree[self.path]
        return {self.path: text[: self.start] + self.replacement + text[self.end :]}


def planted(package, number, downloads):
    """The package's bug of that number, from 1. Bugs are kept, since finding one runs the tests."""
    recipe = zlib.crc32(Path(__file__).read_bytes() + repr(package).encode())
    kept = downloads.folder / f"bugs-{recipe:08x}-{number}.json"
    with locked(kept.with_suffix(".lock")):
        if not kept.exists():
            earlier = [planted(package, each, downloads) for each in range(1, number)]
            kept.write_text(json.dumps(_find(package, earlier, downloads)))
        return Mutation(*json.loads(kept.read_text()))


def _find(package, earlier, downloads):
    chance = random.Random(f"{SEED} {package.name} {len(earlier)}")
    with project(package, downloads) as place:
        tree = read_tree(place.folder)
        if not place.passes(package.tests):
            raise ChiError("a package's tests fail here before any bug is planted")
        kinds = [candidates(tree, package.sources, slips) for slips in _SLIPS.values()]
        while kinds := [kind for kind in kinds if kind]:
            kind = chance.choice(kinds)
            mutation = kind.pop(chance.randrange(len(kind)))
            if any(_are_close(mutation, other) for other in earlier):
                continue
            write_tree(place.folder, mutation.applied(tree))
            if place.exit_code(package.tests) == _TESTS_FAILED:
                return mutation
            write_tree(place.folder, {mutation.path: tree[mutation.path]})
    raise ChiError("a package's tests catch too few of the bugs that can be planted")


def candidates(tree, sources, slips):
    """Every place in the sources' code, outside strings and comments, where a slip fits."""
    found = []
    for path in sorted(path for path in tree if any(fnmatch(path, glob) for glob in sources)):
        code = _code_only(path, tree[path])
        for pattern, replacement in slips.items():
            for match in re.finditer(pattern, code):
                line = code.count("\n", 0, match.start()) + 1
                found.append(Mutation(path, line, *match.span(), replacement))
    return found


def _code_only(path, text):
    """The text, with each character of its strings and comments replaced by a quote."""
    tokens = get_lexer_for_filename(path).get_tokens_unprocessed(text)
    return "".join(
        re.sub(r".", '"', value) if kind in String or kind in Comment else value
        for _, kind, value in tokens
    )


def _are_close(one, other):
    return one.path == other.path and abs(one.line - other.line) < _LINES_APART
