"""`chi self`."""

from __future__ import annotations

from typing import Any

import click

from chi.cli.diagnose_checks import NOT_CHECKED, Diagnosis, run_checks
from chi.cli.diagnose_rows import rows
from chi.cli.diagnose_setup import Setup
from chi.cli.options import format_option
from chi.cli.output import say, say_json, warn
from chi.core.errors import ConfigError, UsageError
from chi.core.text import one_line, plural
from chi.memory.catalog import aligned
from chi.secrets.masking import mask


@click.command("self", epilog="Example: chi self --check")
@click.option("--model", "model_only", is_flag=True, help="Print only the model.")
@click.option("--check", is_flag=True, help="Look for problems; exit 1 if there are any.")
@format_option("text", "json")
def command(model_only: bool, check: bool, output_format: str) -> int:
    """Show chi's paths, model and host, or check them."""
    if model_only and check:
        raise UsageError("use --model or --check, not both")
    setup = Setup(ask_remote=check, model_only=model_only)
    if check:
        findings = run_checks(setup)
        _print(setup, output_format, _findings_text(findings), _findings_json(findings))
        return int(any(finding.fix for finding in findings))
    if problem := setup.config_error or setup.model_error:
        raise ConfigError(mask(str(problem), setup.config))
    if model_only:
        if setup.model is None:
            raise ConfigError("no model is configured; run chi bootstrap, or set default.model")
        _print(setup, output_format, setup.model.name, {"model": setup.model.name})
        return 0
    facts = list(rows(setup))
    for warning in setup.config.warnings:
        warn(mask(f"Warning: {warning}", setup.config))
    _print(
        setup,
        output_format,
        aligned((row.label, row.text) for row in facts),
        {row.label.replace(" ", "_"): row.value for row in facts},
    )
    return 0


def _findings_text(findings: list[Diagnosis]) -> str:
    table = []
    for finding in findings:
        mark = "FAIL" if finding.fix else "-" if finding.detail.startswith(NOT_CHECKED) else "ok"
        table.append([mark, finding.check, one_line(finding.detail)])
        if finding.fix:
            table.append(["", "", f"fix: {finding.fix}"])
    count = sum(bool(finding.fix) for finding in findings)
    return f"{aligned(table)}\n{plural(count, 'problem') if count else 'No problems'} found."


def _findings_json(findings: list[Diagnosis]) -> dict[str, Any]:
    checks = [{"ok": not finding.fix} | finding._asdict() for finding in findings]
    return {"ok": all(check["ok"] for check in checks), "checks": checks}


def _print(setup: Setup, output_format: str, text: str, data: dict[str, Any]) -> None:
    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [masked(item) for item in value]
        return mask(value, setup.config) if isinstance(value, str) else value

    if output_format == "json":
        say_json(masked(data))
    else:
        say(masked(text))
