"""`chi prompt`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import click

from chi.cli.options import session_argument
from chi.cli.output import say, warn
from chi.config.hosts import resolve_model, resolve_stored
from chi.config.load import Config, load_config
from chi.config.match import model_key, why_small
from chi.config.settings import SCAFFOLDS
from chi.core.errors import ConfigError
from chi.core.paths import current_folder
from chi.core.text import estimate_tokens
from chi.engine.prompt_text import Prompt, PromptInputs, Section, build_prompt
from chi.features.scaffold.choice import Scaffold, choose_scaffold
from chi.memory.catalog import aligned
from chi.memory.launch import launch_warnings
from chi.memory.library import listed
from chi.models.setup.probe import offline_info
from chi.plugin._preview import prompt_sections
from chi.sessions import store
from chi.sessions.sidecar import Sidecar

if TYPE_CHECKING:
    from chi.sessions.record import Record


@click.command("prompt", epilog="Example: chi prompt --model qwen3:8b --explain")
@session_argument(metavar="[ID]", required=False)
@click.option("--model", help="As this model would get it.")
@click.option("--scaffold", type=click.Choice(SCAFFOLDS), help="With this scaffold.")
@click.option("--memory", "memories", multiple=True, metavar="NAME", help="Preload a memory.")
@click.option("--mute", "mutes", multiple=True, metavar="NAME", help="Hide a memory.")
@click.option("--explain", is_flag=True, help="Show sizes, and why each model note loaded or not.")
def command(
    session_id: str | None,
    model: str | None,
    scaffold: str | None,
    memories: tuple[str, ...],
    mutes: tuple[str, ...],
    explain: bool,
) -> None:
    """Print the system prompt of a session, or of a new one here. No model is asked."""
    config = load_config()
    record = store.load(store.resolve(session_id)) if session_id else None
    inputs = _inputs(config, record, model)
    info = offline_info(config, inputs.model)
    inputs = replace(inputs, window_tokens=info.window_tokens)
    chosen = choose_scaffold(
        config, inputs.model, info, scaffold or (record.scaffold if record else None)
    )
    memory_names, mute_names = listed([*inputs.memories, *memories]), [*inputs.mutes, *mutes]
    inputs = replace(inputs, memories=memory_names, mutes=mute_names, brief=chosen.lean)
    prompt = build_prompt(inputs)
    warnings = [f"Warning: {warning}" for warning in prompt.warnings]
    for line in dict.fromkeys([*launch_warnings(inputs.cwd, memories, mutes), *warnings]):
        warn(line)
    running = (
        _running_prompt(record, prompt)
        if record and not (model or scaffold or memories or mutes)
        else None
    )
    if running:
        shown = "These sizes are of the next one" if explain else "This is the one it has"
        warn(f"Note: the session's prompt is older than its inputs. {shown}; /reload renews it.")
    say(_explanation(prompt, inputs, chosen) if explain else running or prompt.text)


def _inputs(config: Config, record: Record | None, model: str | None) -> PromptInputs:
    """Gather what a worker would build its prompt from, without starting one."""
    if record and not model:
        ref = resolve_stored(config, *record.stored_model)
    elif name := model or config.text("default.model"):
        ref = resolve_model(config, name)
    else:
        raise ConfigError("no model is configured; pass --model, or run chi bootstrap")
    if record:
        inputs = PromptInputs.of_session(record, config, ref)
    else:
        inputs = PromptInputs(config, ref, current_folder())
    sections = [Section(name, text.strip()) for name, text in prompt_sections(inputs.cwd, record)]
    return replace(inputs, plugin_sections=sections)


def _running_prompt(record: Record, fresh: Prompt) -> str | None:
    """Return a live worker's prompt if it differs from a fresh one.

    After `/model` the worker will rebuild its prompt anyway, so that gives None.
    """
    stored = record.messages[0].content if record.messages else ""
    of_the_model = (section.text for section in fresh.sections if section.name in ("base", "model"))
    same_model = all(text in stored for text in of_the_model)
    return stored if same_model and stored != fresh.text and Sidecar(record.id).owner() else None


def _explanation(prompt: Prompt, inputs: PromptInputs, scaffold: Scaffold) -> str:
    config, model = inputs.config, inputs.model
    small = why_small(model.id, config.text("guardrails.small_models"))
    size = f"small ({small})" if small else "not small"

    def measured(name: str, chars: int) -> list[str]:
        tokens = estimate_tokens(chars, config.number("context.chars_per_token"))
        return [name, f"{chars:>10}", f"{tokens:>7}"]

    sizes = [
        ["section", "characters", "~tokens"],
        *(measured(section.name, len(section.text)) for section in prompt.sections),
        measured("total", len(prompt.text)),
    ]
    notes = [
        [
            f"  {note.memory.scope}/{note.memory.name}",
            f"loaded, {len(note.text)} characters" if note.text else "not loaded",
            note.why,
        ]
        for note in prompt.notes
    ]
    indexes = [[f"  {scope}", str(size)] for scope, size in prompt.index_sizes.items()]
    left_out = [[f"  {name}", why] for name, why in prompt.left_out.items()]
    lists = {"Model notes": notes, "Memory indexes": indexes, "Left out": left_out}
    return "\n\n".join(
        [
            f"{model.name}: id {model.id}, key {model_key(model.id) or 'none'}, {size}\n"
            f"scaffold: {scaffold}",
            aligned(sizes),
            *(f"{title}:\n{aligned(rows)}" for title, rows in lists.items() if rows),
        ]
    )
