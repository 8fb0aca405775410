"""Catches a model's misspellings of the names that paths are made of."""

import os
from functools import cache
from pathlib import Path

from chi.plugin import BeforeToolCall, Chi, Context
from chi.plugin.helpers import git_output, one_line

from .slips import Speller, corrected

KINDS = ("home", "user", "git", "repo")
CORRECT, AS_IS, DENY = "Correct it", "Run it as is", "Deny"


def register(chi: Chi) -> None:
    derived = cache(lambda kind: derive(kind, chi.ctx))

    @chi.on("before_tool_call", priority=50, on_error="log")
    def check(event: BeforeToolCall, ctx: Context) -> None:
        if not (texts := places(event)):
            return
        names = listed(ctx, "names")
        names += [name for kind in listed(ctx, "derive", KINDS) for name in derived(kind)]
        lengths = ctx.setting("min_length", 6, least=1), ctx.setting("max_distance", 0)
        speller = Speller(names, listed(ctx, "ignore"), *lengths, ctx.cwd)
        slips = {key: found for key, text in texts.items() if (found := [*speller.slips(text)])}
        if not slips:
            return
        pairs = (f'"{s.wrong}" looks like "{s.right}"' for found in slips.values() for s in found)
        problem = ", ".join(dict.fromkeys(pairs))
        fixed = {key: corrected(texts[key], found) for key, found in slips.items()}
        choice = decide(ctx, f"{problem}, in: {one_line(' '.join(texts.values()), 300)}")
        if choice == CORRECT:
            event.rewrite(**fixed)
            event.preface(f"ran as: {one_line(' '.join(fixed.values()), 500)}")
        elif choice != AS_IS:
            event.deny(f"{problem} misspelt", "Send the call again with that spelling.")


def decide(ctx: Context, question: str) -> object:
    mode = ctx.setting("mode", "reject", choices=("reject", "correct", "ask"))
    if mode == "ask":
        return ctx.ask_user(question, (CORRECT, AS_IS, DENY), header="Misspelt name?")
    return CORRECT if mode == "correct" else DENY


def places(event: BeforeToolCall) -> dict[str, str]:
    """Return the arguments that hold the call's command, folder and paths."""
    targets = event.targets
    named = (targets.command, targets.cwd, *targets.paths)
    # Match these two by name, as a tool may report a resolved path or an expanded command.
    usual = {"command": targets.command, "path": targets.paths}
    texts = {key: text for key, text in event.params.items() if text and isinstance(text, str)}
    return {key: text for key, text in texts.items() if text in named or usual.get(key)}


def listed(ctx: Context, key: str, default: tuple[str, ...] = ()) -> list[str]:
    given = ctx.settings.get(key)
    if given is None:
        return list(default)
    values = given if isinstance(given, list) else str(given or "").split(",")
    return [str(value).strip() for value in values if value]


def derive(kind: str, ctx: Context) -> list[str]:
    match kind:
        case "home":
            return [Path.home().name]
        case "user":
            return [os.environ.get("USER") or os.environ.get("LOGNAME", "")]
        case "git":
            name, email = (git_output(ctx.cwd, "config", f"user.{k}") for k in ("name", "email"))
            return [*name.split(), email.partition("@")[0]]
        case "repo":
            return [root.name for root in (ctx.repo_root, ctx.project_root) if root]
    ctx.notify(f"bundles.{ctx.name}.derive takes {', '.join(KINDS)}, not {kind}", "warning")
    return []
