"""A plugin's function as one of the session's tools."""

from __future__ import annotations

import inspect
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chi.core.errors import ChiError, ToolError
from chi.core.files import to_json
from chi.core.messages import ImageRef
from chi.core.threads import in_thread
from chi.engine import tool as base
from chi.engine.schema import CONTEXT_PARAMETER, describe_function
from chi.guardrails.verdicts import Targets
from chi.plugin._calling import call
from chi.plugin._modules import explain
from chi.plugin._values import ToolResult

if TYPE_CHECKING:
    from chi.plugin._context import Context
    from chi.plugin._registry import ToolEntry

_MAX_IMAGES = 4


def make_tool(entry: ToolEntry, context: Context) -> base.Tool:
    if entry.schema is None:
        description, parameters = describe_function(entry.function)
    else:
        description, parameters = inspect.getdoc(entry.function) or "", entry.schema
        to_json(parameters)  # Fail now, because a schema that isn't JSON would fail every request.

    async def run(ctx: base.ToolContext, **arguments: Any) -> base.ToolResult:
        return await _stored(await run_tool(entry, context, arguments), ctx)

    options: base.ToolOptions = {
        "name": entry.name,
        "description": entry.description or description,
        "parameters": parameters,
        "reads_only": bool(entry.reads_only),
        "targets": lambda arguments, _: _targets(entry, context, arguments),
    }
    if entry.label or entry.preview:
        options["label"] = partial(_label, entry)
    return base.Tool(run, **options)


async def run_tool(entry: ToolEntry, context: Context, arguments: dict[str, Any]) -> ToolResult:
    """Run a plugin's tool. Its result becomes a `ToolResult`, and any exception a `ToolError`."""
    if CONTEXT_PARAMETER in inspect.signature(entry.function).parameters:
        arguments[CONTEXT_PARAMETER] = context
    try:
        result = await call(partial(entry.function, **arguments))
    except ChiError as error:
        raise ToolError(str(error)) from error
    except Exception as error:
        context._log_failure(error)
        raise ToolError(f"plugin {context.name} failed: {explain(error)}") from error
    if not isinstance(result, ToolResult):
        result = ToolResult(result)
    return result._replace(text=_as_text(result.text))


def _as_text(value: object) -> str:
    if isinstance(value, dict | list | tuple | bool):
        try:
            return to_json(value)
        except (TypeError, ValueError):
            return str(value)
    return "(no output)" if value is None else str(value)


async def _stored(result: ToolResult, ctx: base.ToolContext) -> base.ToolResult:
    text, images = result.text, []
    for image in result.images[:_MAX_IMAGES]:
        try:
            images.append(await _store(image, ctx))
        except ChiError as error:
            text += f"\n[an image was left out: {error}]"
    if len(result.images) > _MAX_IMAGES:
        text += f"\n[only the first {_MAX_IMAGES} of {len(result.images)} images are attached]"
    if result.failed and not text.startswith("Error:"):
        text = f"Error: {text}"
    status = "error" if result.failed else "ok"
    answer = None if result.final_answer is None else str(result.final_answer)
    return base.ToolResult(text, status, tuple(images), final_answer=answer)


async def _store(image: str | Path | bytes, ctx: base.ToolContext) -> ImageRef:
    from chi.sessions.images import store_image

    runtime = ctx.runtime
    source = image if isinstance(image, bytes) else runtime.cwd / Path(image).expanduser()
    folder, config = runtime.session.sidecar.path, runtime.config
    return await in_thread(lambda: store_image(folder, source, config, source="tool"))


def _label(entry: ToolEntry, arguments: base.Arguments) -> str:
    try:
        preview = str(entry.preview(arguments)) if entry.preview else ""
    except Exception as error:
        preview = f"(no preview: {explain(error)})"
    return ": ".join(filter(None, (entry.label, preview)))


def _targets(entry: ToolEntry, context: Context, arguments: base.Arguments) -> Targets:
    if entry.targets is None:
        return Targets()
    try:
        given: Any = entry.targets(arguments)
        targets = given if isinstance(given, Targets) else Targets(**given or {})
        paths = [targets.paths] if isinstance(targets.paths, str | Path) else targets.paths
        cwd = None if targets.cwd is None else str(targets.cwd)
        return targets._replace(paths=[str(path) for path in paths], cwd=cwd)
    except Exception as error:
        # Guardrails can't judge this call, so it must not run.
        problem = f"plugin {context.name} could not say what the call touches: {explain(error)}"
        raise ToolError(problem) from error
