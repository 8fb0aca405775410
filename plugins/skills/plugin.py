"""Saves, lists and versions skills: the memories named skill_NAME."""

import re
import time
from difflib import unified_diff
from pathlib import Path

from chi.plugin import AfterToolCall, BeforeToolCall, Chi, Context, UsageError
from chi.plugin.helpers import read_text, write_atomic

KEPT_VERSIONS = 20
USAGE = "save [NAME]|list|show NAME|diff NAME [N]"
SAVE = (
    "Save what we just did as a skill, so that it can be done again. Use memory_write with the "
    "name {name}, a one-line description of when it applies, and the sections Steps, Gotchas "
    "and Changelog. If that skill exists, read it first and improve it."
)
REPAIR = (
    "A command failed while you were following {name}. If the skill's step is wrong or out of "
    "date, correct the skill with memory_write once you know what works, and add to its Changelog."
)


def register(chi: Chi) -> None:
    following: list[str] = []
    chi.command("skill", usage=USAGE)(skill)
    chi.on("before_tool_call", on_error="log")(keep_old_text)

    @chi.on("before_turn")
    async def forget() -> None:
        following.clear()

    @chi.on("after_tool_call")
    async def notice_failure(event: AfterToolCall, ctx: Context) -> None:
        if event.tool == "memory_read" and event.status == "ok":
            following.extend(re.findall(r"skill_[\w-]+", str(event.params.get("name"))))
        elif event.tool == "execute" and following and command_failed(event):
            ctx.steer(REPAIR.format(name=following[-1]))
            following.clear()


async def skill(args: str, ctx: Context) -> str:
    """save this work as a skill, or look at the saved ones"""
    match args.split():
        case ["save", *words]:
            name = "skill_" + ("_".join(words).removeprefix("skill_") or "<a short name>")
            await ctx.sessions.send(str(ctx.session_id), SAVE.format(name=name))
            return "Asked the model to write the skill."
        case [] | ["list"]:
            listed = (f"{name} ({scope})" for name, (scope, _) in skills(ctx).items())
            return "\n".join(listed) or "No skills yet; /skill save NAME makes one."
        case ["show", name]:
            return read_text(find(name, ctx))
        case ["diff", name]:
            return diff(find(name, ctx), 1, ctx)
        case ["diff", name, back] if back.isdecimal() and len(back) < 9:
            return diff(find(name, ctx), int(back), ctx)
    raise UsageError(f"usage: /skill {USAGE}")


async def keep_old_text(event: BeforeToolCall, ctx: Context) -> None:
    if event.tool in ("memory_write", "write", "edit"):
        touched = {(ctx.cwd / Path(path).expanduser()).resolve() for path in event.targets.paths}
        for folder in ctx.memory_dirs.values():
            for path in folder.glob("skill_*.md"):
                if path.resolve() in touched:
                    keep_version(path, ctx)


def command_failed(event: AfterToolCall) -> bool:
    return event.status == "error" or bool(event.exit_code)


def skills(ctx: Context) -> dict[str, tuple[str, Path]]:
    """Return each skill's scope and file by name. The project's win, and overlays are skipped."""
    found: dict[str, tuple[str, Path]] = {}
    for scope, folder in ctx.memory_dirs.items():
        for path in folder.glob("skill_*.md"):
            if "." not in path.stem:
                found.setdefault(path.stem.removeprefix("skill_"), (scope, path))
        for name, skill in ctx.skill_files.items():
            if skill[0] == scope:
                found.setdefault(name, skill)
    return dict(sorted(found.items()))


def find(name: str, ctx: Context) -> Path:
    known = skills(ctx)
    if name.removeprefix("skill_") not in known:
        raise UsageError(f"there is no skill {name}; there is: {', '.join(known) or 'none'}")
    return known[name.removeprefix("skill_")][1]


def history_of(path: Path, ctx: Context) -> Path:
    return ctx.data_dir / "versions" / path.parent.name / path.stem


def keep_version(path: Path, ctx: Context) -> None:
    folder, text = history_of(path, ctx), path.read_bytes()
    versions = sorted(folder.glob("*.md"))
    if not versions or versions[-1].read_bytes() != text:
        write_atomic(folder / f"{time.time_ns()}.md", text)
        for old in versions[: 1 - KEPT_VERSIONS]:
            old.unlink()


def diff(path: Path, back: int, ctx: Context) -> str:
    """Return a diff from the version `back` changes ago to the present one."""
    now = read_text(path)
    earlier = [read_text(old) for old in sorted(history_of(path, ctx).glob("*.md"))]
    if earlier and earlier[-1] == now:  # The change that this copy was kept for never happened.
        earlier.pop()
    if not 1 <= back <= len(earlier):
        raise UsageError(f"earlier versions kept of {path.stem}: {len(earlier)}")
    lines = earlier[-back].splitlines(), now.splitlines()
    return "\n".join(unified_diff(*lines, f"{back} back", "now", lineterm=""))
