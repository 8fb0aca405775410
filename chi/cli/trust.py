"""`chi trust`."""

from __future__ import annotations

import os

import click

from chi.cli.output import say
from chi.config.load import load_config
from chi.core import paths
from chi.core.errors import ChiError, ConfigError
from chi.guardrails.asking import visible
from chi.project import trust
from chi.project.places import CONFIG_FILE, MCP_FILE, project_top
from chi.project.setup import ProjectSetup, review_text


@click.command("trust", epilog="Example: chi trust")
@click.option("--revoke", is_flag=True, help="Take back all trust in this project.")
def command(revoke: bool) -> int:
    """Show this project's .chi/config.yml and .mcp.json, and trust them as they are now.

    At a terminal it asks first.
    """
    if paths.variable("PARENT_SESSION"):
        raise ChiError("only the user can change trust: with /trust, or outside a session")
    cwd = paths.current_folder()
    where = paths.abbreviate(project_top(cwd))
    if revoke:
        trust.revoke(cwd)
        say(f"Nothing in {where} is trusted now.")
        return 0
    setup = ProjectSetup.read(cwd, load_config())
    if setup.unreadable:
        raise ConfigError(f"{setup.unreadable[0]}; nothing was trusted")
    if not (setup.untrusted or setup.in_force):
        raise ChiError(f"{where} has no {CONFIG_FILE} and no {MCP_FILE} to trust")
    for file in setup.in_force:
        say("\n".join([f"{file.name} is trusted already.", *file.problems]))
    if setup.untrusted:
        say(visible(review_text(setup.untrusted)) + "\n")
        if os.isatty(0) and not click.confirm("Trust this?"):
            return 1
        trust.grant(cwd, [file.digest for file in setup.untrusted])
        names = " and ".join(file.name for file in setup.untrusted)
        say(f"Trusted {names} in {where}. A change will ask again.")
    return 0
