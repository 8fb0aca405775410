"""Importing a bundle's code, as a package of its own so that relative imports work."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from chi.bundles.catalog import Bundle
from chi.core.errors import ChiError, describe
from chi.core.files import read_text

if TYPE_CHECKING:
    from chi.plugin._registry import Chi

_PREFIX = "chi_bundle_"


def register_bundle(bundle: Bundle, chi: Chi) -> object:
    """Import the bundle's plugin, and return what its `register` does."""
    if problem := bundle.obstacle():
        raise ChiError(problem)
    if bundle.kind == "package":
        from pkgutil import resolve_name

        source = bundle.manifest.text("entry_point").partition("[")[0].strip()
        found = resolve_name(source)
    else:
        source = bundle.manifest.plugin or "plugin.py"
        found = import_from(bundle, source)
    register = getattr(found, "register", found)
    if not callable(register):
        raise ChiError(f"{source} has no register(chi)")
    return register(chi)


def import_from(bundle: Bundle, file: str) -> ModuleType:
    """Import `file`, a path within the bundle."""
    package = _PREFIX + bundle.name
    if getattr(sys.modules.get(package), "__path__", None) != [str(bundle.folder)]:
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(bundle.folder)]
        sys.modules[package] = module_from_spec(spec)
    name = ".".join((package, *Path(file).with_suffix("").parts))
    if bundle.kind == "shipped":
        return import_module(name)
    return run_file(bundle.folder / file, name)


def run_file(path: Path, name: str) -> ModuleType:
    """Import a file in any text encoding, leaving no bytecode beside it."""
    if path.suffix == ".rb":
        raise ChiError(f"{path.name} is Ruby, which chi doesn't run; port it to Python")
    module = ModuleType(name)
    module.__file__, module.__package__ = str(path), name.rpartition(".")[0]
    code = compile(read_text(path), path, "exec", dont_inherit=True)
    sys.modules[name] = module
    exec(code, vars(module))
    return module


def explain(error: BaseException) -> str:
    """Describe an exception, with the last line of the plugin that it passed through."""
    where, trace = "", error.__traceback__
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    while trace is not None:
        frame = trace.tb_frame
        if str(frame.f_globals.get("__name__")).startswith(_PREFIX):
            file = Path(frame.f_code.co_filename)
            where = f" ({file.name}, line {trace.tb_lineno})"
            if missing and any((file.parent / f"{missing}{end}").exists() for end in ("", ".py")):
                where += f"; a bundle's own modules are imported as `from . import {missing}`"
        trace = trace.tb_next
    return describe(error) + ("" if isinstance(error, ChiError) else where)
