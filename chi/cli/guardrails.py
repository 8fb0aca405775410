"""`chi guardrails`."""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from chi.bundles import catalog
from chi.cli.options import format_option
from chi.cli.output import say, say_json, warn
from chi.config.hosts import resolve_model
from chi.config.load import load_config
from chi.core.errors import ChiError
from chi.core.paths import current_folder
from chi.guardrails.action import Action
from chi.guardrails.places import Places
from chi.guardrails.rulebook import RuleBook, rules_enabled
from chi.guardrails.verdicts import ASK, DENY, RuleFile, Targets, Vote
from chi.project.setup import config_in


@click.group("guardrails", epilog="Example: chi guardrails test 'rm -rf build'")
def command() -> None:
    """Try out the guardrail rules."""


@command.command(
    "test",
    context_settings={"allow_interspersed_args": False},
    epilog="Example: chi guardrails test 'uv run git push'",
)
@click.argument("words", metavar="COMMAND", nargs=-1, required=True)
@click.option("--model", metavar="MODEL", help="Judge for this model, not the default one.")
@format_option("text", "json")
def judge(words: tuple[str, ...], model: str | None, output_format: str) -> None:
    """Show the rules' verdict on a shell command in this folder. Nothing is run."""
    line, config, cwd = (
        words[0] if len(words) == 1 else shlex.join(words),
        config_in(current_folder(), load_config()),
        current_folder(),
    )
    for warning in config.warnings:
        warn(warning)
    name = model or config.text("default.model")
    book = RuleBook(config, _rule_files(cwd), resolve_model(config, name).id if name else "")
    action = Action("execute", {"command": line}, Targets(command=line), Places(cwd, config))
    votes = [Vote(DENY, problem, source="failing closed") for problem in book.problems]
    votes = votes or [rule.vote for rule in book.in_force if rule.matches(action)]
    if not (enabled := rules_enabled(config)):
        votes = []
    verdict = next((one for one in (DENY, ASK) if any(v.verdict == one for v in votes)), "allow")
    if output_format == "json":
        keys = ("rule", "source", "verdict", "reason")
        say_json({"verdict": verdict, "rules": [{k: getattr(v, k) for k in keys} for v in votes]})
    else:
        why = "no rule matches" if enabled else "rules are off (guardrails.enabled: false)"
        reasons = [f"  {vote.verdict}: {vote.reason} ({vote.voter})" for vote in votes]
        say("\n".join([verdict, *(reasons or [f"  {why}"])]))
    if enabled and book.problems:
        raise ChiError("every tool call is denied until the rules are fixed")


def _rule_files(cwd: Path) -> list[RuleFile]:
    bundles = catalog.enabled(lambda name, error: warn(f"bundle {name} is not loaded: {error}"))
    return [
        RuleFile(bundle.name, path, sha256=bundle.recorded.get(f"guardrails/{path.name}") or "")
        for bundle in bundles
        if bundle.applies_in(cwd)
        for path in bundle.rule_files()
    ]
