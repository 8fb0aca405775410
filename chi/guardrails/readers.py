"""Proves that a command line only reads. A program not listed here never counts as a reader."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from chi.guardrails.plain import split_plain
from chi.guardrails.programs import SHELLS, flags_and_operands, leading_options, split_git

_ALWAYS_READERS = """basename cat cd cmp column comm cut df diff dirname du echo egrep expand
false fgrep fold grep head hexdump id jq ls md5sum nl od paste printenv ps pwd readlink realpath rev
seq sha1sum sha256sum shasum stat strings tac tail tr true type uname wc which whoami"""
# This maps each reader to the options that would make it write or run something.
_READERS = dict.fromkeys(_ALWAYS_READERS.split(), "") | {
    # bash evaluates an array's subscript in the name that -v is given.
    "[": "-v",
    "test": "-v",
    "fd": "-x -X --exec --exec-batch",
    "file": "-C --compile",
    "printf": "-v",
    "rg": "--pre --hostname-bin",
    "sort": "-o --output --compress-program",
    "tree": "-o -R",
}
_FIND_ACTIONS = ("-exec", "-ok", "-delete", "-fprint", "-fls")
_SED_ADDRESS = r"(?:\d+|\$|/[^/\\\[\n]*/)"
_SED_LINES = rf"{_SED_ADDRESS}(?:,(?:\+\d+|{_SED_ADDRESS}))?"
# A bracket may hold the delimiter, and sed would then split the script differently.
_SED_REPLACES = r"s([/|#,:@])(?:\\.|\[\^?+(?:(?!\1)[^\]\[\n])+\]|(?!\1)[^\\\[\n])*"
_SED_REPLACES += r"\1(?:\\.|(?!\1)[^\\\n])*\1"
_SED_SCRIPT = rf"(?:\s*+(?:{_SED_LINES})?(?:[pq=d]|{_SED_REPLACES}[gpiI\d]*)\s*(?:;|$))+"
_AWK_ACTS = r"(?s)system|getline|@|(?<!\|)\|(?!\|)|print.*>|\\\n"
_TELL_A_VERSION = r"python[\d.]*|pip3?|uv|node|npm|ruby|perl|cargo|rustc|gcc|cc|make|java|git"
_GIT_READERS = """blame cat-file check-ignore count-objects describe diff diff-tree for-each-ref
grep log ls-files ls-tree merge-base name-rev rev-list rev-parse shortlog show show-ref status"""
# These subcommands only list things, when they get no other arguments than these.
_GIT_LISTINGS = {
    "branch": "-a -r -v -vv -av -avv --all --remotes --list --show-current --merged --no-merged",
    "tag": "-l -n --list",
    "remote": "-v",
    "reflog": "show",
}
_GIT_FILTERS = ("--merged", "--no-merged", "--contains", "--no-contains", "--points-at", "--list")
_GIT_QUERIES = (
    "remote get-url",
    "config get",
    "config list",
    "config -l",
    "config --get-all",
    "stash list",
    "stash show",
    "worktree list",
    "config --get",
    "config --list",
)
_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin")


def is_reader(line: str) -> bool:
    commands = split_plain(line, subshells=True)
    return bool(commands) and all(reads(command.words) for command in commands or ())


def reads(words: Sequence[str]) -> bool:
    folder, name = os.path.split(words[0])
    arguments = words[1:]
    if folder not in _SYSTEM_FOLDERS:
        return False
    if list(arguments) == ["--version"] and re.fullmatch(_TELL_A_VERSION, name):
        return True
    if name in SHELLS - {"fish", "zsh"}:
        is_inline = len(arguments) == 2 and re.fullmatch(r"-[leu]*c[leu]*", arguments[0])
        return bool(is_inline) and is_reader(arguments[1])
    match name:
        case "xargs":  # Its input may add any option, so the program must have no harmful one.
            options, rest = leading_options(arguments, ("-n", "-P", "-d", "-L"))
            known = all(option in ("-0", "-r", "-n", "-P", "-d", "-L") for option, _ in options)
            return known and bool(rest) and rest[0] in _ALWAYS_READERS.split()
        case "awk":
            options, rest = leading_options(arguments, ("-F", "-v"))
            known = all(option in ("-F", "-v") for option, _ in options)
            return known and bool(rest) and not re.search(_AWK_ACTS, rest[0])
        case "git":
            return _git_reads(words)
        case "find":
            return not any(word.startswith(_FIND_ACTIONS) for word in arguments)
        case "sed":
            options, rest = leading_options(arguments, ())
            return (
                all(option in ("-n", "-E", "-r") for option, _ in options)
                and not flags_and_operands(rest)[0]
                and bool(rest and re.fullmatch(_SED_SCRIPT, rest[0]))
            )
        case "uniq":  # Its second operand is written to, and a glob may supply one.
            files = [word for word in arguments if not re.fullmatch(r"-[cdui]+", word)]
            return len(files) <= 1 and not any(re.search(r"^-|[*?\[]|\$", word) for word in files)
        case "date":
            return all(word.startswith("+") or word == "-u" for word in arguments)
    return name in _READERS and not _uses(arguments, _READERS[name])


def _git_reads(words: Sequence[str]) -> bool:
    options, rest = split_git(words)
    if not rest or any(name not in ("-C", "--no-pager", "-P") for name, _ in options):
        return False
    name, *arguments = rest
    if _uses(arguments, "--output --ext-diff -O --open-files-in-pager"):
        return False
    if name == "config" and re.fullmatch(r"(--(global|local) )?\w+\.[\w./-]+", " ".join(arguments)):
        return True
    if " ".join(rest[:2]) in _GIT_QUERIES:
        return True
    if name in _GIT_LISTINGS:
        # After a filter, a word is a commit or a pattern, and not a new branch or tag.
        if name in ("branch", "tag") and set(arguments) & set(_GIT_FILTERS):
            arguments = [word for word in arguments if word[:1] == "-" and word not in _GIT_FILTERS]
        return set(arguments) <= set(_GIT_LISTINGS[name].split())
    return name in _GIT_READERS.split()


def _uses(arguments: Sequence[str], options: str) -> bool:
    """Whether any of `options` is used, even abbreviated or after a `--` that may be a value."""
    flags, _ = flags_and_operands([word for word in arguments if word != "--"])
    return any(option.startswith(flag) for flag in flags for option in options.split())
