"""A bundle's manifest: manifest.yml as its author wrote it, or manifest.json once installed."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from chi.config.yaml_file import parse_mapping
from chi.core.errors import ConfigError
from chi.core.files import read_text
from chi.core.version import VERSION

MANIFEST = "manifest.yml"
NAME = r"[a-z0-9][a-z0-9_-]{0,63}"
_SAMAGOTCHI_VERSION = "0.41.0"
# The events that a hook may listen to. They match the classes in `chi/plugin/_events.py`.
HOOK_EVENTS = (
    *("session_start", "before_turn", "before_generation", "generation_progress"),
    *("after_generation", "before_tool_call", "after_tool_call", "after_turn", "session_end"),
)
KEYS = (
    "name",
    "version",
    "description",
    "scope",
    "files",
    "hooks",
    "plugin",
    "scripts",
    "requires_chi",
    "needs",
    "trust_level",
    "context_providers",
    "subcommands",
    "on_demand",
    "includes",
    "standby",
)


class Manifest(NamedTuple):
    """A manifest's data. Each property validates its own key when read; `check` reads them all."""

    data: Mapping[str, Any]
    # The manifest's path, for error messages.
    where: str

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        return cls.parse(read_text(folder / MANIFEST), str(folder / MANIFEST))

    @classmethod
    def parse(cls, text: str, where: str) -> Manifest:
        data = parse_mapping(text, where)
        # YAML reads the version 1.10 as the number 1.1.
        written = re.search(r"(?m)(?:^|[{,] *)version: +([\d.]+)", text)
        if isinstance(data.get("version"), float) and written:
            data["version"] = written[1]
        return cls(data, where)

    def fault(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.where}: {problem}")

    def text(self, key: str) -> str:
        value = self.data.get(key)
        if isinstance(value, (dict, list)):
            raise self.fault(f"`{key}` must be text")
        return "" if value is None else str(value).strip()

    def choice(self, key: str, *choices: str) -> str:
        """Read a key that must be one of `choices`. The first is the default."""
        value = self.text(key).lower() or choices[0]
        if value not in choices:
            raise self.fault(f"`{key}` must be {' or '.join(choices)}, not {value!r}")
        return value

    def listed(self, key: str) -> list[Any]:
        value = self.data.get(key) or []
        return value if isinstance(value, list) else [value]

    def table(self, key: str, short: str) -> dict[str, dict[str, Any]]:
        """Read a mapping of mappings. An entry that is plain text is taken as its key `short`."""
        value = self.data.get(key) or {}
        if isinstance(value, list) and all(isinstance(name, str) for name in value):
            value = dict.fromkeys(value)
        if not isinstance(value, dict):
            raise self.fault(f"`{key}` must hold `name: value` lines")
        return {
            str(name): entry if isinstance(entry, dict) else {short: entry}
            for name, entry in value.items()
        }

    @property
    def name(self) -> str:
        if not re.fullmatch(NAME, name := self.text("name")):
            raise self.fault(f"`name` must be up to 64 of a-z, 0-9, - and _, not {name!r}")
        return name

    @property
    def version(self) -> str:
        return self.text("version")

    @property
    def scope(self) -> str:
        return self.choice("scope", "system", "project")

    @property
    def experimental(self) -> bool:
        return self.choice("trust_level", "experimental", "reviewed") == "experimental"

    @property
    def plugin(self) -> str | None:
        """The path of the plugin's file within the bundle."""
        value = self.data.get("plugin")
        if value is None:
            return None
        file = value.get("file") if isinstance(value, dict) else value
        if not isinstance(file, str):
            raise self.fault("`plugin` must name a file: `plugin: {file: plugin.py}`")
        return self.inside(file)

    @property
    def memories(self) -> dict[str, dict[str, Any]]:
        return self.table("files", "sha256")

    @property
    def hooks(self) -> dict[str, dict[str, Any]]:
        """Each hook's options, by the path of its file within the bundle."""
        return self._under("hooks")

    @property
    def checksums(self) -> dict[str, str]:
        """The hex digests that the author gave, by path within the bundle."""
        entries = {self.inside(name): entry for name, entry in self.memories.items()}
        entries |= self.hooks | self._under("scripts")
        if self.plugin and isinstance(self.data["plugin"], dict):
            entries[self.plugin] = self.data["plugin"]
        return {name: given for name, entry in entries.items() if (given := digest_in(entry))}

    @property
    def needs(self) -> list[dict[str, Any]]:
        needs = [
            need if isinstance(need, dict) else {"command": need} for need in self.listed("needs")
        ]
        if not all(isinstance(need.get("command"), str) for need in needs):
            raise self.fault("each of `needs` must be a command, or have a `command`")
        return needs

    @property
    def providers(self) -> list[dict[str, Any]]:
        providers = self.listed("context_providers")
        for entry in providers:
            keys = ("match", "name", "cmd")
            if not (isinstance(entry, dict) and all(isinstance(entry.get(k), str) for k in keys)):
                raise self.fault("each of `context_providers` needs `match`, `name` and `cmd`")
            try:
                re.compile(entry["match"])
            except re.error as error:
                raise self.fault(f"`match: {entry['match']}` is no regex: {error}") from error
        return providers

    @property
    def subcommands(self) -> dict[str, dict[str, Any]]:
        subcommands = self.table("subcommands", "run")
        for name, entry in subcommands.items():
            if not re.fullmatch(NAME, name) or not re.fullmatch(
                r"[\w.]+:\w+", str(entry.get("run"))
            ):
                raise self.fault("a subcommand looks like `name: {run: module:function, help: …}`")
        return subcommands

    @property
    def on_demand(self) -> Manifest | None:
        """The `on_demand` section, for a plugin that loads only when it is first needed."""
        value = self.data.get("on_demand")
        if value is not None and not isinstance(value, dict):
            raise self.fault("`on_demand` must hold `commands`, and may hold `setting`")
        return None if value is None else Manifest(value, self.where)

    def unmet_requirement(self) -> str | None:
        if not (wanted := self.text("requires_chi")):
            return None
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        try:
            # `~>` is how samagotchi's manifests write `~=`.
            allowed = SpecifierSet(wanted.replace("~>", "~="), prereleases=True)
        except InvalidSpecifier as error:
            raise self.fault(
                f'`requires_chi` must read like ">= 0.1, < 2", not {wanted!r}'
            ) from error
        code = (self.plugin or "", *self.hooks)
        has_python = bool(self.subcommands) or any(name.endswith(".py") for name in code)
        # Memories and rules that were written for samagotchi name its versions.
        met = VERSION in allowed or (not has_python and _SAMAGOTCHI_VERSION in allowed)
        return None if met else f"it requires chi {wanted}, and this is {VERSION}"

    def check(self) -> None:
        for key in ("name", "version"):
            if not self.text(key):
                raise self.fault(f"`{key}` is missing")
        _ = (self.name, self.scope, self.experimental, self.checksums, self.needs)
        _ = (self.providers, self.subcommands, self.text("description"))
        if self.on_demand:
            self.on_demand.table("commands", "description")

    def inside(self, name: str) -> str:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
            raise self.fault(f"{name!r} is not a path inside the bundle")
        return str(path)

    def _under(self, folder: str) -> dict[str, dict[str, Any]]:
        return {
            f"{folder}/{self.inside(name).removeprefix(folder + '/')}": entry
            for name, entry in self.table(folder, "sha256").items()
        }


def name_for(plugin_file: Path) -> str:
    """Derive the name of a plugin that has no manifest from its file's name."""
    return re.sub(r"[^a-z0-9_]+", "-", plugin_file.stem.lower()).strip("-_")


def digest_in(entry: object) -> str:
    """Extract the hex digest from `sha256:HEX`, or from a mapping's `sha256` or `checksum`."""
    if isinstance(entry, dict):
        entry = entry.get("sha256", entry.get("checksum"))
    return "" if entry is None else str(entry).strip().lower().removeprefix("sha256:")


def digest_of(path: Path) -> str:
    """Return a file's SHA-256, or "" if it can't be read."""
    import hashlib

    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
    except OSError:
        return ""
