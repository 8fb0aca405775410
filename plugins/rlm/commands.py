"""`/rlm-config`, `/rlm-llm` and `/rlm-rlm`: changing `bundles.rlm` from a session."""

from __future__ import annotations

from typing import Any

from chi.plugin import Context, UsageError
from chi.plugin.helpers import one_line

from .settings import FIELDS, THINKING_LEVELS, Settings, assigned, canonical, checked, parse

_UNPINNED = "the session's model"
_RESET = ("default", "unset", "clear", "none")
_ROLES = {"llm": "Leaves", "rlm": "Children"}


def configure(arguments: str, ctx: Context) -> str:
    """No arguments list the settings; `NAME` shows one; `NAME VALUE` sets it."""
    settings = parse(ctx.settings)[0]
    words = arguments.replace("=", " ", 1).split(maxsplit=1)
    if not words:
        rows = [_row(settings, name) for name in FIELDS]
        return "\n".join([*rows, "Change one with /rlm-config NAME VALUE, or NAME default."])
    if len(words) == 1:
        return _row(settings, canonical(words[0].partition(".")[0]))
    typed = words[1].strip()
    name, value = assigned(settings, words[0], None if typed.lower() in _RESET else typed)
    _save(ctx, {name: value})
    return _row(parse({name: value})[0], name)


async def pin(role: str, arguments: str, ctx: Context) -> str:
    """`MODEL [THINKING]` pins, `default` clears, and no arguments open a picker."""
    words = arguments.split()
    current = getattr(parse(ctx.settings)[0], role)
    if len(words) > 2:
        raise UsageError(f"usage: /rlm-{role} [MODEL [{'|'.join(THINKING_LEVELS)}] | default]")
    if not words:
        # The pin comes first, so that the picker opens on it.
        listed = await ctx.models(listed=True)
        options = list(dict.fromkeys([current or _UNPINNED, _UNPINNED, *listed]))
        question = f"Which model should {_ROLES[role].lower()} use?"
        if not (choice := await ctx.ask_user(question, options, allow_freeform=True)):
            how = f"Pin another with /rlm-{role} MODEL: {one_line(', '.join(listed), 400)}"
            return f"{_ROLES[role]} still use {current or _UNPINNED}. {how}"
        words = ["default" if choice == _UNPINNED else choice]
    level = f"{role}_thinking"
    if words[0].lower() in _RESET:
        _save(ctx, {role: None, level: None})
        return f"{_ROLES[role]} now use {_UNPINNED}."
    values = {level: checked(level, words[1])} if words[1:] else {}
    name = (await ctx.model_info(words[0])).name
    _save(ctx, {role: name, **values})
    return f"{_ROLES[role]} now use {name}" + (f", thinking {values[level]}." if values else ".")


def _save(ctx: Context, values: dict[str, Any]) -> None:
    """Save settings, and remove other spellings of them, which would return once one is cleared."""
    others = [key for key in ctx.settings if key not in values and _name_or_none(key) in values]
    ctx.save_settings({**dict.fromkeys(others), **values})


def _name_or_none(key: str) -> str | None:
    try:
        return canonical(key)
    except UsageError:
        return None


def _row(settings: Settings, name: str) -> str:
    value = getattr(settings, name)
    shown = str(value).lower() if isinstance(value, bool) else value if value or value == 0 else "-"
    return f"{name:<25} {shown!s:<11} {FIELDS[name].metadata['about']}"
