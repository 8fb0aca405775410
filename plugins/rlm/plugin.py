"""The bundle in a session: `/rlm` and its companions, and the `repl` and `rlm` tools."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from chi.plugin import AfterTurn, BeforeToolCall, Chi, Context, ToolError, ToolResult, UsageError
from chi.plugin.helpers import one_line

from . import commands, prompts
from .native import Native
from .output import TOOL_OUTPUT_CHARS
from .sandbox.confinement import NONE
from .settings import parse

# These tools' output is cut short while RLM is on, so that bulk reading goes to `repl`.
_READERS = ("read", "execute")


class Mode:
    def __init__(self, chi: Chi) -> None:
        self._chi = chi
        self._native = chi.service(_native)
        # Whether the tools on offer are guided mode's; None if there are none.
        self._guided: bool | None = None

    def offer_tools(self, guided: bool = False) -> None:
        if guided == self._guided:
            return
        self._guided = guided
        self._chi.replace_tools([])
        if guided:
            self._chi.tool("rlm", preview=_first_line("prompt"), reads_only=True)(self.ask)
            self._chi.section("repl", prompts.text("native-guided"))
            return
        self._chi.tool(preview=_first_line("code"), reads_only=True)(self.repl)
        self._chi.tool(preview=_first_line("prompt"), reads_only=True)(self.rlm)
        self._chi.section("repl", lambda ctx: prompts.native(parse(ctx.settings)[0]))

    async def repl(self, code: str) -> ToolResult:
        """Run Python over `context`, this folder's files, with search and sub-model calls.

        Variables persist between calls. Only printed text comes back.
        """
        return await (await self._ready()).repl(code)

    async def rlm(self, prompt: str, context: str | None = None) -> ToolResult:
        """Have a separate run answer a self-contained question about this folder.

        Given `context`, it answers about that text instead.
        """
        return await (await self._ready()).rlm(prompt, context)

    async def ask(self, prompt: str) -> ToolResult:
        """Answer a question from the user's files and documents, however large."""
        return await (await self._ready()).rlm(prompt, None, _last_exchange(self._chi.ctx))

    async def toggle(self, arguments: str, ctx: Context) -> str:
        word = arguments.strip().lower()
        if word not in ("", "on", "off"):
            raise UsageError("usage: /rlm [on|off]")
        on = word == "on" if word else not ctx.switched_on
        await ctx.switch(on)
        if on:
            return f"RLM is on: {await self.show_status(ctx)}."
        self._guided = None
        self._chi.replace_tools([])
        self._chi.section("repl", None)
        await self._native.stop()
        ctx.status(None)
        return "RLM is off."

    async def stop(self) -> str:
        stopped = self._native.running and await (await self._native.get()).stop()
        return "Stopped." if stopped else "Nothing is running."

    async def configure(self, arguments: str, ctx: Context) -> str:
        return await self._applied(commands.configure(arguments, ctx), ctx)

    async def pin_leaves(self, arguments: str, ctx: Context) -> str:
        return await self._applied(await commands.pin("llm", arguments, ctx), ctx)

    async def pin_children(self, arguments: str, ctx: Context) -> str:
        return await self._applied(await commands.pin("rlm", arguments, ctx), ctx)

    async def show_status(self, ctx: Context) -> str:
        """Update the status line and the tools for the mode, which may change with the model."""
        native = await self._native.get()
        self.offer_tools(await native.engine.is_guided())
        ctx.status(status := await native.status())
        return status

    async def before_turn(self, _: object, ctx: Context) -> None:
        if ctx.switched_on:
            (await self._native.get()).begin_turn()
            await self.show_status(ctx)

    async def after_turn(self, event: AfterTurn) -> None:
        # Tasks outlive their cell and their turn, but not the user's cancel.
        if event.status == "canceled":
            await self.stop()

    async def before_tool_call(self, event: BeforeToolCall, ctx: Context) -> None:
        if ctx.switched_on and event.tool in _READERS:
            event.limit_output(TOOL_OUTPUT_CHARS)

    async def _ready(self) -> Native:
        ctx = self._chi.ctx
        # The tool can still be called, because a turn keeps the tools that it began with.
        if not ctx.switched_on:
            raise ToolError("the user has turned RLM off")
        native = await self._native.get()
        if ctx.read_only and not self._guided and await native.engine.level() == NONE:
            raise ToolError("this session is read-only, and this machine can't confine code")
        return native

    async def _applied(self, report: str, ctx: Context) -> str:
        if ctx.switched_on:
            (await self._native.get()).engine.gates.admit()
            self._chi.tools_changed()
            await self.show_status(ctx)
        return report


async def _native(ctx: Context) -> AsyncIterator[Native]:
    native = Native(ctx)
    yield native
    await native.close()


def _last_exchange(ctx: Context) -> str:
    """The question before this one and its answer, which a follow-up may refer to."""
    said = [m for m in ctx.messages if m.role in ("user", "model") and m.content.strip()]
    asked = [at for at, message in enumerate(said) if message.role == "user"]
    if len(asked) < 2 or asked[-1] == asked[-2] + 1:
        return ""
    question, answer = said[asked[-2]].content, said[asked[-1] - 1].content.partition("\n\n")[0]
    return f"Question: {one_line(question, 300)}\nAnswer: {one_line(answer, 300)}"


def _first_line(name: str) -> Callable[[Mapping[str, Any]], str]:
    return lambda arguments: str(arguments.get(name, "")).strip().partition("\n")[0]


def register(chi: Chi) -> None:
    mode = Mode(chi)
    model = "[MODEL [THINKING]]"
    for name, description, usage, handler in (
        ("rlm", "turn the repl and rlm tools on or off", "[on|off]", mode.toggle),
        ("rlm-stop", "stop the running RLM work", "", mode.stop),
        ("rlm-config", "show or change RLM's limits", "[NAME [VALUE]]", mode.configure),
        ("rlm-llm", "pin the model for RLM's leaves", model, mode.pin_leaves),
        ("rlm-rlm", "pin the model for RLM's children", model, mode.pin_children),
    ):
        chi.command(name, description, usage=usage, anytime=True)(handler)
    chi.on("before_turn", on_error="log")(mode.before_turn)
    chi.on("after_turn", on_error="log")(mode.after_turn)
    chi.on("before_tool_call", on_error="log")(mode.before_tool_call)
    if chi.ctx.switched_on:
        mode.offer_tools()
        chi.init("starting RLM", quiet=True)(mode.show_status)
