"""Which model serves each kind of call, how much fits in it, and what a call spent."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from chi.plugin import ChiError, Context, ModelError, ModelReply
from chi.plugin.helpers import estimate_tokens

from .nodes import Node
from .settings import Settings

# A call is for the root of a run, a leaf (`llm`) or a child (`rlm`).
Role = Literal["root", "llm", "rlm"]
# This is below the usual four, since code, logs and numbers are denser than prose.
_CHARS_PER_TOKEN = 3
# `bad_request` is included because servers answer so for a model that they don't have.
_UNAVAILABLE = ("connection", "auth", "bad_request")


class ChosenModel(NamedTuple):
    name: str
    host: str
    window: int
    thinking: str | None
    output_tokens: int
    prompt_chars: int
    leaf: bool
    # True for a weak model, which chi has to lead.
    lean: bool
    sampling: Mapping[str, float]
    # The pinned name that chose this model, if any.
    pin: str = ""


class Form(NamedTuple):
    """The system prompt, examples and constraints of a call."""

    system: str = ""
    # Questions and their replies, which go before the real one.
    examples: Sequence[tuple[str, str]] = ()
    schema: Mapping[str, Any] | None = None
    most_tokens: int | None = None
    # The label in the progress tree. The default is the start of the prompt.
    about: str = ""
    # True if there is one right reply, so that the call uses temperature 0.
    exact: bool = False


FREE = Form()


class ModelChooser:
    def __init__(self, ctx: Context, settings: Callable[[], Settings]) -> None:
        self._ctx = ctx
        self._settings = settings
        self._unavailable: set[str] = set()
        self._proven: set[str] = set()

    def retry_pins(self) -> None:
        self._unavailable.clear()

    def insist_on(self, name: str) -> None:
        """Never fall back from this model: the user has just asked for it by name."""
        self._proven.add(name)

    async def choose(self, role: Role, requested: str | None = None) -> ChosenModel:
        """Choose a role's model.

        `requested`, the REPL's `model=`, counts only if it is configured.
        """
        settings = self._settings()
        in_use = (self._ctx.model, settings.llm, settings.rlm)
        if requested and requested in (*in_use, *await self._ctx.models()):
            return await self._describe(role, requested)
        pin = {"llm": settings.llm, "rlm": settings.rlm}.get(role)
        if pin and pin not in self._unavailable:
            return (await self._describe(role, pin))._replace(pin=pin)
        return await self._describe(role, None)

    async def ask(
        self,
        model: ChosenModel,
        node: Node,
        messages: Sequence[Mapping[str, str]],
        form: Form = FREE,
    ) -> ModelReply:
        working = "waiting" if model.leaf else "thinking"
        # Thinking uses up the same token cap as the reply, so keep the full cap if it is on.
        wanted = form.most_tokens if model.thinking == "off" else None
        cap = min(model.output_tokens, wanted or model.output_tokens)
        shown = [
            {"role": role, "content": text}
            for example in form.examples
            for role, text in zip(("user", "assistant"), example, strict=True)
        ]
        node.model = model.name
        node.show(working)
        try:
            reply = await self._ctx.ask_model(
                messages=[*shown, *messages],
                system=form.system,
                schema=form.schema,
                sampling={"temperature": 0, **model.sampling} if form.exact else model.sampling,
                model=model.name,
                thinking=model.thinking,
                max_tokens=cap,
                thinking_tokens=model.output_tokens - cap,
                on_wait=lambda reason: node.show("queued" if reason else working),
            )
        except ModelError as error:
            unavailable = error.kind in _UNAVAILABLE and not error.overflow
            if not (unavailable and model.pin) or model.pin in self._proven:
                raise
            if (await self._ctx.model_info()).host != model.host:
                raise  # The input may be meant for that host alone.
            self._give_up(model.pin, error)
            fallback = await self.choose("llm" if model.leaf else "rlm")
            return await self.ask(fallback, node, messages, form)
        self._proven.add(model.pin)
        sent = reply.prompt_tokens or estimate_tokens(
            len(form.system) + sum(len(m["content"]) for m in (*shown, *messages))
        )
        tokens = sent + (reply.completion_tokens or estimate_tokens(len(reply)))
        node.charge(tokens, sent - (reply.cached_tokens or 0), reply.cost, leaf=model.leaf)
        return reply

    async def _describe(self, role: Role, name: str | None) -> ChosenModel:
        settings = self._settings()
        info = await self._ctx.model_info(name, probe=settings.mode != "code")
        window, leaf = info.window_tokens, role == "llm"
        output = settings.leaf_output_tokens if leaf else settings.root_output_tokens
        output = min(output, window // 4)
        chars = min(settings.max_prompt_chars, (window - output) * _CHARS_PER_TOKEN)
        thinking = {"llm": settings.llm_thinking, "rlm": settings.rlm_thinking}.get(
            role, settings.root_thinking
        )
        temperature = settings.leaf_temperature if leaf else settings.root_temperature
        sampling = {"temperature": temperature} if temperature >= 0 else {}
        return ChosenModel(
            name=info.name,
            host=info.host,
            window=window,
            thinking=thinking or None,
            output_tokens=output,
            prompt_chars=chars,
            leaf=leaf,
            lean=info.scaffold == "lean",
            sampling=sampling,
        )

    def _give_up(self, pin: str, error: ChiError) -> None:
        if pin not in self._unavailable:
            self._unavailable.add(pin)
            warning = f"the pinned model {pin} is unavailable, so {self._ctx.model} stands in"
            self._ctx.notify(f"{warning}: {error}", "warning")
