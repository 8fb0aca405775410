"""Which of a project's files the user trusts, and the settings that those give."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from chi.config.load import MCP_SERVERS, Config
from chi.core.errors import ConfigError
from chi.project.files import ProjectFile, read_project_file
from chi.project.places import present_files, project_top
from chi.project.trust import trusted_digests


class ProjectSetup(NamedTuple):
    in_force: list[ProjectFile]
    untrusted: list[ProjectFile]
    # Why each of the other files can't be read.
    unreadable: list[str]

    @classmethod
    def read(cls, cwd: Path, config: Config, earlier: Sequence[ProjectFile] = ()) -> ProjectSetup:
        """Read a project's files. `earlier` holds those that a running session has in force.

        They stay in force until new content is trusted. Otherwise a model could shed the project's
        rules and hooks by changing or deleting the file.
        """
        digests, untrusted, unreadable = trusted_digests(cwd), [], []
        in_force = {file.name: file for file in earlier if file.digest in digests}
        for name in present_files(cwd):
            try:
                file = read_project_file(project_top(cwd), name, config)
            except ConfigError as error:
                unreadable.append(str(error))
                continue
            if file.digest in digests:
                in_force[name] = file
            else:
                untrusted.append(file)
        return cls(list(in_force.values()), untrusted, unreadable)

    @property
    def problems(self) -> list[str]:
        unread = [f"{why}; the file is ignored" for why in self.unreadable]
        return [*unread, *(problem for file in self.in_force for problem in file.problems)]

    def untrusted_warning(self, file: ProjectFile) -> str:
        cure = "`chi trust` in this folder shows it and trusts it"
        if any(each.name == file.name for each in self.in_force):
            return (
                f"{file.name}, or a script that it runs, has changed and is not trusted, so this "
                f"session keeps what you trusted before; {cure}"
            )
        return f"{file.name} is ignored, as its content is not trusted; {cure}"

    def applied_to(self, config: Config) -> Config:
        settings: dict[str, Any] = {}
        servers: dict[str, Any] = {}
        scripts: dict[str, str] = {}
        for file in self.in_force:
            settings |= file.settings
            servers |= file.settings.get(MCP_SERVERS, {})
            scripts |= file.scripts
        if not settings:
            return config
        return Config(config.data, settings | {MCP_SERVERS: servers, "scripts": scripts})


def config_in(cwd: Path, config: Config) -> Config:
    """Return the settings for a new session in `cwd`: the user's `config` plus the project's."""
    return ProjectSetup.read(cwd, config).applied_to(config)


def review_text(files: Sequence[ProjectFile]) -> str:
    """Return the text that a person reads before trusting `files`."""
    blocks = []
    for file in files:
        lines = [f"{file.name}:", *(f"  {line}" for line in file.text.strip().splitlines())]
        if file.scripts:
            lines.append(f"It runs these scripts of the project: {', '.join(file.scripts)}")
        if any("command" in each for each in file.settings.get(MCP_SERVERS, {}).values()):
            lines.append("Its MCP servers run outside the sandbox, with your rights.")
        blocks.append("\n".join([*lines, *file.problems]))
    return "\n\n".join(blocks)
