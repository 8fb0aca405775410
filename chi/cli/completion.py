"""`chi completion`: printing the script that gives a shell Tab completion for chi."""

from __future__ import annotations

import click
from click.shell_completion import get_completion_class

from chi.cli import shells
from chi.cli.output import say

_EXAMPLES = """\b
Example: eval "$(chi completion bash)"    # in ~/.bashrc
         eval "$(chi completion zsh)"     # in ~/.zshrc, after compinit
         chi completion fish | source     # in ~/.config/fish/config.fish"""


@click.command("completion", epilog=_EXAMPLES)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print a shell's completion script."""
    shells.register()
    completion = get_completion_class(shell)
    assert completion is not None
    say(completion(context.find_root().command, {}, "chi", "_CHI_COMPLETE").source())
