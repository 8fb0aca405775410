"""The part of `ctx` that asks models. The work is in `chi/plugin/_models.py`, loaded on use."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from chi.features.scaffold.choice import choose_scaffold
from chi.plugin._calling import waits
from chi.plugin._context.person import PersonPart
from chi.plugin._values import ModelInfo, ModelReply

if TYPE_CHECKING:
    from chi.plugin._models import CancelFlag, Messages


class ModelsPart(PersonPart):
    @waits
    async def ask_model(
        self,
        *given: str | Messages,
        prompt: str | None = None,
        messages: Messages = (),
        system: str = "",
        model: str | None = None,
        thinking: str | None = "off",
        max_tokens: int | None = 1024,
        thinking_tokens: int | None = None,
        schema: Mapping[str, Any] | None = None,
        grammar: str | None = None,
        sampling: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        cancel: CancelFlag | None = None,
        on_wait: Callable[[str | None], None] | None = None,
    ) -> ModelReply:
        """Ask a model without tools, outside the conversation. Raises `ModelError` on failure.

        A positional text is the prompt, and a positional list is the messages. Setting the event
        `cancel` ends the call with a `ChiError`. `on_wait` is called with `queued`, `retrying` or
        `loading`, and then with None once the reply begins.
        """
        from chi.models.types import Request
        from chi.plugin._models import ask, gather, unless_set

        said = gather([messages, *given, prompt or ""])
        form = Request(
            system,
            (),
            thinking=thinking,
            max_tokens=max_tokens,
            sampling=sampling or {},
            schema=schema,
            grammar=grammar,
        )
        asking = ask(self._backend, said, form, model, timeout, on_wait, thinking_tokens)
        return await (asking if cancel is None else unless_set(cancel, asking))

    @waits
    async def log_likelihood(
        self, prompt: str, text: str, *, model: str | None = None
    ) -> float | None:
        """The log of the chance that the model continues `prompt` with `text`, as plain text.

        None unless the model is on llama.cpp. Raises `ModelError` if its server can't be reached.
        """
        prompt, text = self._backend.mask((prompt, text))
        return await self._backend.model(model).log_likelihood(prompt, text, self._backend.emit)

    @waits
    async def model_info(self, model: str | None = None, *, probe: bool = False) -> ModelInfo:
        """Describe a model. With `probe`, an untested local model is tested first."""
        found = self._backend.model(model)
        ref, info = found.ref, await found.info()
        scaffold = choose_scaffold(self._backend.config, ref, info)
        if probe and scaffold.wants_probe:
            from chi.features.scaffold.probe import probe as run_probe

            self.notify(f"finding out what {ref.name} can do; this happens once")
            scaffold = await run_probe(found, self._backend.emit) or scaffold
        return ModelInfo(
            ref.name, ref.host.name, info.window_tokens, scaffold.name, info.takes_grammar
        )

    @waits
    async def models(self, *, listed: bool = False) -> list[str]:
        """List the models that config.yml names. `listed` adds those that the hosts list."""
        from chi.plugin._models import known_models

        return await known_models(self._backend, listed)
