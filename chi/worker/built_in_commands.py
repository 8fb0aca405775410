"""The commands that every session has, for whoever has no worker to ask."""

from __future__ import annotations

from chi.config.load import load_config
from chi.engine.agent import declared
from chi.engine.commands import Command
from chi.features.catalogue import catalogue
from chi.worker.project_trust import ProjectTrust
from chi.worker.session_commands import SessionCommands


def built_in_commands() -> list[dict[str, str]]:
    """As `Attached.commands` lists them."""
    features = [one for one in catalogue(load_config()) if isinstance(one, type)]
    return [
        {"name": one.name, "usage": one.usage, "description": one.description}
        for feature in (*features, SessionCommands, ProjectTrust)
        for one in declared(feature, Command)
        if one.name.startswith("/")
    ]
