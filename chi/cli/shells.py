"""Tab completion for shells: click's, extended to offer paths and to handle colons in bash."""

from __future__ import annotations

import glob
import os

from click import shell_completion as shells
from click.shell_completion import CompletionItem

# bash splits words at `:`, `=` and `@`, so pass chi the whole line and the part that Tab will
# replace.
_BASH = """\
%(complete_func)s() {
    local kind value
    COMPREPLY=()
    while IFS=, read -r kind value; do
        case $kind in
            dir) compopt -o dirnames ;;
            file) compopt -o default ;;
            plain) COMPREPLY+=("$value"); [[ $value == */ ]] && compopt -o nospace ;;
        esac
    done < <(_CHI_LINE="${COMP_LINE:0:COMP_POINT}" _CHI_WORD="$2" \\
        %(complete_var)s=bash_complete %(prog_name)s)
    return 0
}

complete -o nosort -F %(complete_func)s %(prog_name)s
"""


class _WithPaths(shells.ShellComplete):
    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        """Complete a word. If chi has nothing to offer, let the shell offer files."""
        if incomplete.startswith("@"):
            names = sorted(glob.glob(glob.escape(incomplete[1:]) + "*"))
            return [
                CompletionItem(f"@{name}" + ("/" if os.path.isdir(name) else "")) for name in names
            ]
        found = super().get_completions(args, incomplete)
        return (
            found if found or incomplete.startswith("-") else [CompletionItem(incomplete, "file")]
        )


class Bash(_WithPaths, shells.BashComplete):
    source_template = _BASH
    # How many characters of the word bash will leave in place.
    _kept = 0

    def get_completion_args(self) -> tuple[list[str], str]:
        line = os.environ.get("_CHI_LINE", "")
        *words, last = shells.split_arg_string(line + "_")
        incomplete = last.removesuffix("_")
        value = incomplete.split("=", 1)[-1] if incomplete.startswith("-") else incomplete
        self._kept = max(len(value) - len(os.environ.get("_CHI_WORD", "")), 0)
        return words[1:], incomplete

    def format_completion(self, item: CompletionItem) -> str:
        return f"{item.type},{item.value[self._kept :]}"


class Zsh(_WithPaths, shells.ZshComplete):
    pass


class Fish(_WithPaths, shells.FishComplete):
    pass


def register() -> None:
    for shell in (Bash, Zsh, Fish):
        shells.add_completion_class(shell)
