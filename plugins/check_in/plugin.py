"""Offers to nudge or stop a turn that has made many tool calls."""

from chi.plugin import AfterToolCall, Chi, Context, UsageError
from chi.plugin.helpers import plural

NUDGE = (
    "You have made {calls} tool calls in this turn. Say briefly what you have found and what is "
    "left. If you are stuck or have drifted from the task, stop and ask."
)
ACTIONS = [
    {"label": "Nudge", "command": "/checkin nudge"},
    {"label": "Keep going", "command": "/checkin later"},
    {"label": "Stop", "command": "/checkin stop"},
]


def register(chi: Chi) -> None:
    after = chi.ctx.setting("after", 50, least=1)
    every = chi.ctx.setting("every", 50, least=1)
    mode = chi.ctx.setting("mode", "ask", choices=("ask", "nudge", "notify"))
    calls = 0

    @chi.on("before_turn")
    async def reset() -> None:
        nonlocal calls
        calls = 0

    @chi.on("after_tool_call")
    async def count(event: AfterToolCall, ctx: Context) -> None:
        nonlocal calls
        calls += 1
        if calls < after or (calls - after) % every:
            return
        title = f"{plural(calls, 'tool call')} so far in this turn"
        if mode == "ask":
            ctx.card(title, f"The last was {event.tool}.", actions=ACTIONS, id="check-in")
        else:
            ctx.notify(title)
        if mode == "nudge":
            ctx.steer(NUDGE.format(calls=calls))

    @chi.command("checkin", usage="[nudge|later|stop]", anytime=True)
    async def checkin(args: str, ctx: Context) -> str:
        """see how long the turn has run, and nudge or stop it"""
        choice = args.lower()
        if choice not in ("", "nudge", "later", "stop"):
            raise UsageError("usage: /checkin [nudge|later|stop]")
        if not ctx.messages_partial:
            return f"No turn is running. Check-ins come at {after} calls, then every {every}."
        if choice == "nudge":
            ctx.steer(NUDGE.format(calls=calls))
            return "The model gets a nudge at its next step."
        if choice == "stop":
            ctx.stop_turn()
            return "Stopping the turn."
        due = after if calls < after else calls + every - (calls - after) % every
        return f"Tool calls so far: {calls}. The next check-in comes at {due}."
