"""Python files listed under `hooks:`, in config.yml or in a bundle's manifest."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from chi.config.load import Config, as_text
from chi.config.shell_hooks import EVENTS as SHELL_EVENTS
from chi.config.shell_hooks import hook_entries, is_shell_entry
from chi.core import paths
from chi.core.errors import ChiError, ConfigError
from chi.plugin._events import EVENTS
from chi.plugin._modules import import_from, run_file

if TYPE_CHECKING:
    from chi.bundles.catalog import Bundle
    from chi.plugin._registry import Chi


class HookFile(NamedTuple):
    name: str
    event: str
    # path, on_error, required, priority, settings
    options: Mapping[str, Any]
    load: Callable[[], ModuleType]

    @property
    def guards(self) -> bool:
        """Whether tool calls are denied if this hook fails.

        An unknown event may be a typo for one.
        """
        required = as_text(self.options.get("required")).lower() in ("on", "true", "yes", "1")
        strict = required or as_text(self.options.get("on_error")).lower() == "fail_closed"
        return strict and (self.event == "before_tool_call" or self.event not in EVENTS)

    def register(self, chi: Chi) -> object:
        module = self.load()
        handler = self._handler(module, chi.settings)
        if handler is None:
            return module.register(chi)
        on_error = "fail_closed" if self.guards else as_text(self.options.get("on_error")).lower()
        return chi.on(self.event, self.options.get("priority", 100), on_error=on_error or "log")(
            handler
        )

    def _handler(self, module: ModuleType, settings: Mapping[str, Any]) -> Any:
        """Find the file's hook function. Returns None for a file that is a whole plugin."""
        if function := getattr(module, "call", None) or getattr(module, self.event, None):
            return function
        stem = Path(module.__file__ or "").stem
        class_name = stem.replace("-", "_").title().replace("_", "")
        for name, value in vars(module).items():
            if name.lower() == class_name.lower() and inspect.isclass(value):
                make: Any = value
                return (make(settings) if inspect.signature(make).parameters else make()).call
        if not hasattr(module, "register"):
            raise ChiError(
                f"it must define call(event, ctx), a class {class_name} or register(chi)"
            )
        return None


def hooks_dir(config: Config) -> Path:
    folder = as_text(config.raw("hooks.hooks_dir")) or "hooks"
    return paths.config_dir() / os.path.expanduser(folder)


def of_config(config: Config) -> Iterator[HookFile]:
    folder = hooks_dir(config)
    for event, entry in hook_entries(config.section("hooks")):
        if not is_shell_entry(entry) and event not in SHELL_EVENTS:
            options = entry if isinstance(entry, dict) else {"path": entry}
            path = as_text(options.get("path"))
            name = Path(path).stem or f"hooks.{event}"
            yield HookFile(name, event, options, _config_loader(folder, path, event))


def _config_loader(folder: Path, path: str, event: str) -> Callable[[], ModuleType]:
    def load() -> ModuleType:
        if not path:
            raise ConfigError(f"an entry of hooks.{event} in config.yml has no `path`")
        file = folder / os.path.expanduser(path)
        return run_file(file, f"chi_bundle_hook_{file.stem}")

    return load


def of_bundle(bundle: Bundle) -> Iterator[HookFile]:
    for path, options in sorted(bundle.manifest.hooks.items()):

        def load(path: str = path) -> ModuleType:
            if problem := bundle.obstacle():
                raise ChiError(problem)
            return import_from(bundle, path)

        yield HookFile(bundle.name, as_text(options.get("event")), options, load)
