"""Loads the enabled bundles and hook files into a worker."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from chi.bundles import catalog
from chi.bundles.catalog import Bundle
from chi.core.errors import ChiError
from chi.core.files import read_json_object
from chi.engine.agent import Agent
from chi.engine.commands import Command, CommandResult
from chi.engine.hooks import SettingsOverridden
from chi.plugin._context.session import switched_on
from chi.plugin._modules import register_bundle
from chi.plugin._plugin import Plugin, Plugins

if TYPE_CHECKING:
    from chi.plugin._hook_files import HookFile


def load_plugins(agent: Agent) -> None:
    plugins, runtime = Plugins(agent), agent.runtime
    for bundle in catalog.enabled(partial(_unreadable, plugins)):
        try:
            if bundle.applies_in(runtime.cwd):
                _attach_bundle(plugins, bundle)
        except ChiError as error:
            _unreadable(plugins, bundle.name, error)
    agent.hooks.on(SettingsOverridden, partial(_load_with, plugins, {}))
    if runtime.config.raw("hooks"):
        from chi.plugin._hook_files import of_config

        if not runtime.config.section("hooks"):
            runtime.bus.warn(
                "config: `hooks` must hold events, each with a list of `path:` entries"
            )
        for hook in of_config(runtime.config):
            _load_hook(plugins, hook, from_config=True)


def _unreadable(plugins: Plugins, name: str, error: ChiError) -> None:
    problem = f"bundle {name} is not loaded: {error}"
    plugins.agent.runtime.bus.warn(problem)
    folder = catalog.bundles_dir() / name
    had_guards = read_json_object(folder / catalog.RECORD).get("guards")
    if had_guards or (folder / "guardrails").exists() or (folder / "hooks").exists():
        plugins.agent.guard.fail_closed(problem)


def _attach_bundle(plugins: Plugins, bundle: Bundle) -> None:
    manifest = bundle.manifest
    for path in bundle.rule_files():
        digest = bundle.recorded.get(f"guardrails/{path.name}") or None
        plugins.agent.guard.add_rule_file(bundle.name, path, sha256=digest)
    if manifest.hooks:
        from chi.plugin._hook_files import of_bundle

        if manifest.experimental and any(path.endswith(".py") for path in manifest.hooks):
            plugins.agent.runtime.bus.warn(
                f"bundle {bundle.name} runs hooks, and its trust_level is experimental"
            )
        for hook in of_bundle(bundle):
            _load_hook(plugins, hook, from_config=False)
    if bundle.has_plugin:
        _attach_plugin(plugins, bundle)


def _load_hook(plugins: Plugins, hook: HookFile, *, from_config: bool) -> None:
    settings = hook.options.get("settings")
    plugin = Plugin(
        hook.name,
        plugins,
        settings=settings if isinstance(settings, dict) else None,
        from_config=from_config,
        on_failure=plugins.agent.guard.fail_closed if hook.guards else None,
    )
    plugin.load(hook.register)


def _attach_plugin(plugins: Plugins, bundle: Bundle) -> None:
    demand = bundle.manifest.on_demand
    if demand is None or bundle.loads_at_start(
        plugins.agent.runtime.config, switched_on(plugins.agent.runtime.session.record)
    ):
        _plugin_for(plugins, bundle).load(partial(register_bundle, bundle))
        return
    for name, entry in demand.table("commands", "description").items():
        name = "/" + name.lstrip("/")
        handler = partial(_load_and_run, bundle, name, plugins)
        description, usage = str(entry.get("description") or ""), str(entry.get("usage") or "")
        stand_in = Command(name, description, handler, usage, bundle=bundle.name)
        plugins.agent.commands.setdefault(name, stand_in)


async def _load_with(
    plugins: Plugins, last_overrides: dict[str, dict[str, Any]], override: SettingsOverridden
) -> None:
    """Reload a bundle, with the overriding sections merged over those in config.yml."""
    bundle = next(
        (at for at in catalog.enabled(lambda *_: None) if at.name == override.bundle), None
    )
    if bundle is None:
        if not override.settings:
            return
        raise ChiError(
            f"the editor's settings for the bundle {override.bundle} are unused: it is off"
        )
    own = plugins.agent.runtime.config.section("bundles").get(bundle.name)
    settings = dict(own) if isinstance(own, dict) else {}
    last_overrides[bundle.name] = override.settings or last_overrides.get(bundle.name, {})
    for key, section in last_overrides[bundle.name].items():
        settings[key] = settings[key] | section if isinstance(settings.get(key), dict) else section
    if loaded := next((one for one in plugins.loaded if one.name == bundle.name), None):
        if override.settings and loaded.settings == settings:
            return
        await loaded.unload()
    _take_stand_ins(plugins, bundle)
    _plugin_for(plugins, bundle, settings).load(partial(register_bundle, bundle))


def _take_stand_ins(plugins: Plugins, bundle: Bundle) -> dict[str, Command]:
    commands = plugins.agent.commands
    return {key: commands.pop(key) for key in [*commands] if commands[key].bundle == bundle.name}


def _plugin_for(plugins: Plugins, bundle: Bundle, settings: dict[str, Any] | None = None) -> Plugin:
    entry = bundle.manifest.data.get("plugin")
    required = isinstance(entry, dict) and entry.get("required")
    on_failure = plugins.agent.guard.fail_closed if required else None
    return Plugin(bundle.name, plugins, settings=settings, on_failure=on_failure)


async def _load_and_run(
    bundle: Bundle, name: str, plugins: Plugins, arguments: str
) -> str | CommandResult:
    stand_ins = _take_stand_ins(plugins, bundle)
    plugin = _plugin_for(plugins, bundle)
    if registering := plugin.load(partial(register_bundle, bundle)):
        await registering
    if plugin.problem:
        # Restore the stand-ins, or the next try would go to the model as a prompt.
        plugins.agent.commands.update(stand_ins)
        raise ChiError(f"plugin {bundle.name} is not loaded: {plugin.problem}")
    if name not in plugins.agent.commands:
        raise ChiError(f"the manifest of {bundle.name} declares {name}, but its plugin doesn't")
    return await plugins.agent.commands[name].handler(arguments)
