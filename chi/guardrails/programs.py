"""What well-known programs do with their arguments."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from itertools import dropwhile, pairwise, takewhile
from typing import NamedTuple

SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "ash", "fish"})
# This stands for a path that only running the command would show.
UNKNOWN = "$(unknown)"
_FIND_TESTS = r"-(i?(path|regex|wholename|l?name)|[acm](time|min)|newer\w*|size|empty|perm|user)"


class _Wrapper(NamedTuple):
    # Options followed by a value.
    valued: str = ""
    # Options whose value is the folder that the command runs in.
    chdir: str = ""
    # Operands that come before the command.
    operands: int = 0


_WRAPPERS = {
    "builtin": _Wrapper(),
    "busybox": _Wrapper(),
    "caffeinate": _Wrapper("-t -w"),
    "command": _Wrapper(),
    "doas": _Wrapper("-u -C"),
    "env": _Wrapper("-u --unset -C --chdir -P -S --split-string", "-C --chdir"),
    "exec": _Wrapper("-a"),
    "flock": _Wrapper("-w --timeout -E", operands=1),
    "ionice": _Wrapper("-c -n"),
    "nice": _Wrapper("-n --adjustment"),
    "nohup": _Wrapper(),
    "setsid": _Wrapper(),
    "stdbuf": _Wrapper("-i -o -e"),
    "sudo": _Wrapper("-u --user -g --group -p -C -h -r -t -T -U -D --chdir", "-D --chdir"),
    "time": _Wrapper("-f -o"),
    "timeout": _Wrapper("-s --signal -k --kill-after", operands=1),
    "xargs": _Wrapper("-a -d -E -I -J -L -n -P -s --max-args --max-procs --delimiter"),
}
_GIT_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")

Options = list[tuple[str, str]]


def leading_options(arguments: Sequence[str], valued: Collection[str]) -> tuple[Options, list[str]]:
    """Return the options before the first operand, each with its value, and the other words."""
    options, rest = [], list(arguments)
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "--":
            break
        if word.startswith("--"):
            name, _, value = word.partition("=")
        else:
            at = next((at for at in range(1, len(word)) if "-" + word[at] in valued), 0)
            name, value = ("-" + word[at], word[at + 1 :]) if at else (word, "")
        options.append((name, rest.pop(0) if name in valued and not value and rest else value))
    return options, rest


def flags_and_operands(arguments: Sequence[str]) -> tuple[set[str], list[str]]:
    """Split `-rf x --force` into `{"-r", "-f", "--force"}` and `["x"]`."""
    flags: set[str] = set()
    operands: list[str] = []
    for at, word in enumerate(arguments):
        if word == "--":
            return flags, [*operands, *arguments[at + 1 :]]
        if word.startswith("--"):
            flags.add(word.partition("=")[0])
        elif word.startswith("-"):
            flags.update("-" + letter for letter in word[1:])
        else:
            operands.append(word)
    return flags, operands


def is_assignment(word: str) -> bool:
    return re.match(r"[A-Za-z_]\w*=", word) is not None


def program_name(word: str) -> str:
    return os.path.basename(word)


def is_wrapper(name: str) -> bool:
    return name in _WRAPPERS


def unwrap(words: Sequence[str]) -> tuple[list[str], str | None] | None:
    """Return the command that a wrapper such as `sudo` runs, and any folder that it moves to."""
    wrapper = _WRAPPERS.get(program_name(words[0]))
    if wrapper is None:
        return None
    options, rest = leading_options(words[1:], wrapper.valued.split())
    given = dict(options)
    if words[0] == "command" and given.keys() & {"-v", "-V"}:
        return None
    if program_name(words[0]) == "env":
        rest[:0] = given.get("-S", given.get("--split-string", "")).split()
    folder = next((given[name] for name in wrapper.chdir.split() if name in given), None)
    return rest[wrapper.operands :], folder


def inline_script(words: Sequence[str], stdin: str | None) -> str | None:
    """Return the shell code that `sh -c`, `eval` or the like gets, as an argument or as input."""
    name, arguments = program_name(words[0]), list(words[1:])
    if name in ("eval", "watch"):
        return " ".join(leading_options(arguments, ("-n", "--interval"))[1])
    if name == "git" and (rest := split_git(words)[1])[:2] == ["submodule", "foreach"]:
        return " ".join(leading_options(rest[2:], ())[1])
    if name == "trap":
        return next(iter(arguments), None)
    if name == "su":
        return arguments[arguments.index("-c") + 1] if "-c" in arguments[:-1] else None
    if name not in SHELLS:
        return None
    for at, word in enumerate(arguments):
        if re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word):
            return next(iter(leading_options(arguments[at + 1 :], ("-o",))[1]), None)
    return stdin


def found_paths(words: Sequence[str]) -> list[str]:
    """Describe `find`'s results: `ROOT/*` for all, `ROOT/.git` for that name, else `ROOT/{}`."""
    arguments = list(dropwhile(lambda word: word in ("-H", "-L", "-P", "-E"), words[1:]))
    roots = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), arguments))
    tests = [pair for pair in pairwise([*arguments, ""]) if re.fullmatch(_FIND_TESTS, pair[0])]
    leaf = "{}" if any(value != "*" for _, value in tests) else "*"
    if ("-name", ".git") in tests and not {"-prune", "-not", "!"} & set(arguments):
        leaf = ".git"
    return [os.path.join(root, leaf) for root in roots or ["."]]


def printed_paths(words: Sequence[str], fed: Sequence[str]) -> Sequence[str]:
    """Return patterns for the paths that a command prints, given those on its input."""
    operands = flags_and_operands(words[1:])[1]
    match words[0]:
        case "find":
            return found_paths(words)
        case "echo" | "realpath":
            return operands
        case "ls":
            return operands or ["*"]
        case "git" if "ls-files" in operands or "--name-only" in words:
            return ["{}/{}"]
        case "grep" | "rg" if {"-l", "-L"} & flags_and_operands(words[1:])[0]:
            return [os.path.join(root, "{}") for root in operands[1:] or ["."]]
        case "grep" | "head" | "tail" | "sort" | "uniq" | "tee":
            return [re.sub(r"(^|/)\*$", r"\1{}", path) for path in fed]
    return [UNKNOWN]


def found_commands(words: Sequence[str]) -> list[list[str]]:
    """Return the commands that `find` runs, with its results in place of `{}`."""
    if program_name(words[0]) != "find":
        return []
    roots = found_paths(words)
    commands: list[list[str]] = []
    running = False
    for word in words:
        if not running and word in ("-exec", "-execdir", "-ok", "-okdir"):
            commands.append([])
            running = True
        elif word in (";", "+"):
            running = False
        elif running:
            commands[-1] += roots if word == "{}" else [word]
    return commands


def split_git(words: Sequence[str]) -> tuple[Options, list[str]]:
    """Split a git command into its global options, and its subcommand with arguments."""
    return leading_options(words[1:], _GIT_VALUED)


def files_changed(words: Sequence[str]) -> list[str]:
    """The files that the common file commands would create, change or remove."""
    flags, operands = flags_and_operands(words[1:])
    match program_name(words[0]):
        case "rm" | "rmdir" | "mv" | "touch" | "mkdir" | "tee" | "truncate" | "unlink":
            return operands
        case "cp" | "ln" | "install" | "rsync":
            return operands[:1] if "-t" in flags else operands[-1:]
        case "chmod" | "chown":
            return operands[1:]
        case "sed" if flags & {"-i", "--in-place"}:
            return [word for word in operands if word][1:]
    return []
