"""Starts and resumes coordinated work, and shows how its children stand."""

from collections.abc import Awaitable, Callable

from chi.plugin import Chi, ChiError, Context, SessionState, UsageError
from chi.plugin.helpers import one_line

SKILL = "skill_coordinator"
START = f"Read the memory {SKILL} and follow it to coordinate this goal:\n\n{{}}"
RESUME = (
    f"Read the memories {SKILL} and {{}}, and resume that work. Check it against git first: "
    "where they differ, git is right."
)
MAX_BUTTONS = 5


def register(chi: Chi) -> None:
    chi.command("coordinate", usage="GOAL|resume [NAME]", sends=True)(coordinate)
    chi.command("children", usage="[all|stop ID]", anytime=True, wraps=True)(children)


async def coordinate(args: str, ctx: Context) -> str:
    """split a goal among child sessions in git worktrees"""
    words = args.split()
    if not words:
        raise UsageError("usage: /coordinate GOAL, or /coordinate resume [NAME]")
    if not ctx.repo_root:
        raise ChiError(f"{ctx.cwd} is in no git repository, so it can't have worktrees")
    if ctx.delegate:
        raise ChiError("a child session can't delegate; run /coordinate in its parent")
    if not any(memory.name == SKILL for memory in ctx.memories):
        raise ChiError(f"the memory {SKILL} is gone; run chi bundle install coordinator --force")
    if words[0] == "resume" and len(words) <= 2:
        return resume("".join(words[1:]), ctx)
    return START.format(args)


def resume(name: str, ctx: Context) -> str:
    handoffs = {
        memory.name.removeprefix("handoff_"): memory.description
        for memory in ctx.memories
        if memory.scope == "project" and memory.name.startswith("handoff_")
    }
    unfinished = [slug for slug, about in handoffs.items() if not about.upper().startswith("DONE")]
    chosen = [name.removeprefix("handoff_")] if name else unfinished
    if not chosen or chosen[0] not in handoffs:
        problem = f"there is no handoff {name}" if name else "no handoff is open"
        others = f"open: {', '.join(unfinished)}" if unfinished else "/coordinate GOAL starts one"
        raise ChiError(f"{problem}; {others}")
    if len(chosen) == 1:
        return RESUME.format(f"handoff_{chosen[0]}")
    body = "\n".join(f"- `{slug}`: {handoffs[slug]}" for slug in chosen)
    actions = [{"label": slug, "command": f"/coordinate resume {slug}"} for slug in chosen]
    ctx.card("Open handoffs", body, actions=actions[:MAX_BUTTONS], id="handoffs")
    raise UsageError(f"several are open: {', '.join(chosen)}; use /coordinate resume NAME")


async def children(args: str, ctx: Context, listing: Callable[[str], Awaitable[str]]) -> str:
    """list this session's delegates, or stop one"""
    match args.split():
        case []:
            await show(ctx, forks_too=False)
            return await listing("")
        case ["all"]:
            return "\n".join(await show(ctx, forks_too=True)) or "no children"
        case ["stop", given]:
            child = await ctx.sessions.read(given)
            await ctx.sessions.stop(child.id)
            await show(ctx, forks_too=not child.delegate)
            return f"Stopped {child.id[:8]}."
    raise UsageError("usage: /children [all|stop ID]")


async def show(ctx: Context, *, forks_too: bool) -> list[str]:
    """Show the card of children, and return its rows."""
    shown = [child for child in await ctx.sessions.children() if child.delegate or forks_too]
    rows = [row(child) for child in shown]
    busy = [child.id[:8] for child in shown if child.status in ("running", "waiting")]
    actions = [{"label": "Refresh", "command": "/children" + (" all" if forks_too else "")}]
    actions += [{"label": f"Stop {one}", "command": f"/children stop {one}"} for one in busy]
    if rows:
        body = "\n".join(f"- {one}" for one in rows)
        ctx.card("Children", body, actions=actions[: 1 + MAX_BUTTONS], id="children")
    return rows


def row(child: SessionState) -> str:
    reported = ("reported" if child.reported else "not reported") if child.delegate else "fork"
    parts = (child.id[:8], child.status, child.branch, reported, one_line(child.reply, 80))
    return " · ".join(filter(None, parts))
