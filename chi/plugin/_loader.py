"""Loading the bundles and hook files that are on into a worker."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from chi.core.errors import ChiError
from chi.core.files import read_json_object
from chi.engine.commands import Command, CommandResult
from chi.engine.guard import Guard
from chi.plugin import _catalog as catalog
from chi.plugin._catalog import Bundle
from chi.plugin._context import switched_on
from chi.plugin._modules import register_bundle
from chi.plugin._plugin import Plugin

if TYPE_CHECKING:
    from chi.engine.agent import Host
    from chi.plugin._hook_files import HookFile


def attach(host: Host) -> None:
    for bundle in catalog.enabled(partial(_unreadable, host)):
        try:
            if bundle.applies_in(host.cwd):
                _attach_bundle(host, bundle)
        except ChiError as error:
            _unreadable(host, bundle.name, error)
    if host.config.raw("hooks"):
        from chi.plugin._hook_files import of_config

        if not host.config.section("hooks"):
            host.warn("config: `hooks` must hold events, each with a list of `path:` entries")
        for hook in of_config(host.config):
            _load_hook(host, hook, from_config=True)


def _unreadable(host: Host, name: str, error: ChiError) -> None:
    problem = f"bundle {name} is not loaded: {error}"
    host.warn(problem)
    folder = catalog.bundles_dir() / name
    had_guards = read_json_object(folder / catalog.RECORD).get("guards")
    if had_guards or (folder / "guardrails").exists() or (folder / "hooks").exists():
        host.part(Guard).fail_closed(problem)


def _attach_bundle(host: Host, bundle: Bundle) -> None:
    manifest = bundle.manifest
    for path in bundle.rule_files():
        digest = bundle.recorded.get(f"guardrails/{path.name}") or None
        host.part(Guard).add_rule_file(bundle.name, path, sha256=digest)
    if manifest.hooks:
        from chi.plugin._hook_files import of_bundle

        if manifest.experimental and any(path.endswith(".py") for path in manifest.hooks):
            host.warn(f"bundle {bundle.name} runs hooks, and its trust_level is experimental")
        for hook in of_bundle(bundle):
            _load_hook(host, hook, from_config=False)
    if bundle.has_plugin:
        _attach_plugin(host, bundle)


def _load_hook(host: Host, hook: HookFile, *, from_config: bool) -> None:
    settings = hook.options.get("settings")
    plugin = Plugin(
        hook.name,
        host,
        settings=settings if isinstance(settings, dict) else None,
        from_config=from_config,
        on_failure=host.part(Guard).fail_closed if hook.guards else None,
    )
    plugin.load(hook.register)


def _attach_plugin(host: Host, bundle: Bundle) -> None:
    demand = bundle.manifest.on_demand
    if demand is None or bundle.in_demand(host.config, switched_on(host.session.record)):
        _plugin_for(host, bundle).load(partial(register_bundle, bundle))
        return
    for name, entry in demand.table("commands", "description").items():
        name = "/" + name.lstrip("/")
        handler = partial(_load_and_run, bundle, name)
        description, usage = str(entry.get("description") or ""), str(entry.get("usage") or "")
        stand_in = Command(name, description, handler, usage, bundle=bundle.name)
        host.commands.setdefault(name, stand_in)


def _plugin_for(host: Host, bundle: Bundle) -> Plugin:
    entry = bundle.manifest.data.get("plugin")
    required = isinstance(entry, dict) and entry.get("required")
    return Plugin(bundle.name, host, on_failure=host.part(Guard).fail_closed if required else None)


async def _load_and_run(
    bundle: Bundle, name: str, host: Host, arguments: str
) -> str | CommandResult:
    stand_ins = {key: each for key, each in host.commands.items() if each.bundle == bundle.name}
    for key in stand_ins:
        del host.commands[key]
    plugin = _plugin_for(host, bundle)
    if registering := plugin.load(partial(register_bundle, bundle)):
        await registering
    if plugin.problem:
        # Without them, the next try would go to the model as a prompt.
        host.commands.update(stand_ins)
        raise ChiError(f"plugin {bundle.name} is not loaded: {plugin.problem}")
    if name not in host.commands:
        raise ChiError(f"the manifest of {bundle.name} declares {name}, but its plugin doesn't")
    return await host.commands[name].handler(host, arguments)
