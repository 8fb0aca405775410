"""All the rules in force, kept up with edits to their files."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from chi.config.load import as_text
from chi.config.match import ModelTraits
from chi.config.yaml_file import read_mapping
from chi.core.errors import ConfigError, describe
from chi.guardrails.rules import Rule, parse_rules

if TYPE_CHECKING:
    from collections.abc import Sequence

    from chi.config.load import Config
    from chi.guardrails.verdicts import RuleFile


def rules_enabled(config: Config) -> bool:
    """Only config.yml can switch the rules off, so that a bad value can't do so."""
    return config.flag("guardrails.enabled") or config.source("guardrails.enabled") != "file"


class RuleBook:
    """A snapshot of the rule files. If any has a problem, every call is denied."""

    def __init__(self, config: Config, files: Sequence[RuleFile], model_id: str) -> None:
        self._basis = _basis(config, files, model_id)
        self.rules: list[Rule] = []
        self.problems: list[str] = []
        for file in (None, *sorted(files)):
            try:
                self.rules += _read(file) if file else _configured(config)
            except (ConfigError, OSError) as error:
                self.problems.append(describe(error))
        self._disabled = as_text(config.raw("guardrails.disable")).split("|")
        mode, model = config.text("guardrails.mode"), ModelTraits.of(model_id, config)
        self.in_force = [
            rule for rule in self.rules if rule.in_force(mode, model) and not self.disabled(rule)
        ]

    def is_current(self, config: Config, files: Sequence[RuleFile], model_id: str) -> bool:
        return self._basis == _basis(config, files, model_id)

    def disabled(self, rule: Rule) -> bool:
        qualified = f"{rule.vote.source.removeprefix('bundle ')}:{rule.vote.rule}"
        return rule.vote.rule in self._disabled or qualified in self._disabled


def _basis(config: Config, files: Sequence[RuleFile], model_id: str) -> object:
    return config, model_id, [(file, _version(file.path)) for file in files]


def _version(path: Path) -> object:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


def _configured(config: Config) -> list[Rule]:
    if not isinstance(config.raw("guardrails"), dict | None):
        raise ConfigError("config.yml: `guardrails` must hold keys such as `rules`")
    if "rules" in config.data:
        raise ConfigError("config.yml: `rules` belongs under `guardrails`; indent it")
    rules = parse_rules(config.data.get("guardrails.rules"), "config", "config.yml")
    rules += parse_rules(config.section("guardrails").get("rules"), "config", "config.yml")
    return rules + parse_rules(config.project.get("guardrails.rules"), "project", ".chi/config.yml")


def _read(file: RuleFile) -> list[Rule]:
    if file.broken:
        raise ConfigError(file.broken)
    if file.sha256:
        from hashlib import sha256

        if sha256(file.path.read_bytes()).hexdigest() != file.sha256.removeprefix("sha256:"):
            raise ConfigError(
                f"{file.path} fails its checksum; install the bundle {file.bundle} again"
            )
    content = read_mapping(file.path)
    if unknown := content.keys() - {"rules"}:
        raise ConfigError(f"{file.path}: unknown key `{min(unknown)}`; expected `rules`")
    return parse_rules(content.get("rules"), f"bundle {file.bundle}", str(file.path))
