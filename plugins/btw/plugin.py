"""Side questions that stay out of the conversation."""

import re

from chi.plugin import Chi, Context, Message, UsageError
from chi.plugin.helpers import one_line, read_json_object, write_json

SYSTEM = (
    "The user has a side question about the conversation so far. Answer it briefly from what "
    "you know. You have no tools now, and the main work goes on without you."
)


def register(chi: Chi) -> None:
    @chi.command("btw", usage="QUESTION|keep ID", anytime=True)
    async def btw(args: str, ctx: Context) -> str:
        """ask a side question that the session won't remember"""
        if not args:
            raise UsageError("usage: /btw QUESTION, or /btw keep ID")
        if kept := re.fullmatch(r"keep\s+(\d{1,9})", args):
            return await keep(kept[1], ctx)
        return await ask(args, ctx)


async def ask(question: str, ctx: Context) -> str:
    history = ctx.messages
    with ctx.progress("btw", one_line(question, 60)):
        answer = await ctx.ask_model(question, messages=history, system=SYSTEM)
    number = str(len(list(ctx.session_dir.glob("*.json"))) + 1)
    aside = {"question": question, "answer": answer, "after": len(history)}
    write_json(ctx.session_dir / f"{number}.json", aside)
    action = {"label": "Keep as a session", "command": f"/btw keep {number}"}
    ctx.card(f"btw: {one_line(question, 70)}", answer, actions=[action], id=number)
    return "" if ctx.attended else f"{answer}\n\n(/btw keep {number} makes a session of this)"


async def keep(number: str, ctx: Context) -> str:
    aside = read_json_object(ctx.session_dir / f"{number}.json")
    if not aside:
        raise UsageError(f"this session has no side question {number}")
    exchange = [Message("user", aside["question"]), Message("model", aside["answer"])]
    fork = await ctx.sessions.fork([*ctx.messages[: aside["after"]], *exchange])
    return f"Kept as session {fork}; open it with: chi --resume {fork[:8]}"
