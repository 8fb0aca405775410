"""The commands that every session has, for a front end that has no worker to ask."""

from __future__ import annotations

from chi.config.load import load_config
from chi.engine.agent import declared
from chi.engine.commands import Command
from chi.features.catalogue import catalogue
from chi.worker.project_trust import ProjectTrust
from chi.worker.session_commands import SessionCommands


def built_in_commands() -> list[dict[str, str]]:
    """List the built-in commands in the form of `Attached.commands`."""
    features = [one for one in catalogue(load_config()) if isinstance(one, type)]
    return [
        one.listed()
        for feature in (*features, SessionCommands, ProjectTrust)
        for one in declared(feature, Command)
        if one.name.startswith("/")
    ]
