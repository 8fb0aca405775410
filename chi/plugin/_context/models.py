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
        """A side answer, not saved and without tools, or a `ModelError`.

        Without a keyword, a text is the prompt and a list is the messages. Setting the event
        `cancel` ends the call with a `ChiError`. `on_wait` hears `queued`, `retrying` or
        `loading`, then None once the reply begins.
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
        asking = ask(self._surroundings, said, form, model, timeout, on_wait, thinking_tokens)
        return await (asking if cancel is None else unless_set(cancel, asking))

    @waits
    async def model_info(self, model: str | None = None, *, probe: bool = False) -> ModelInfo:
        """With `probe`, a local model of which nothing is known yet is tried out first."""
        found = self._surroundings.model(model)
        ref, info = found.ref, await found.info()
        told = ModelInfo(ref.name, ref.host.name, info.window_tokens)
        scaffold = choose_scaffold(self._surroundings.config, ref, info)
        if probe and scaffold.wants_probe:
            from chi.features.scaffold.probe import probe as run_probe

            self.notify(f"finding out what {ref.name} can do; this happens once")
            scaffold = await run_probe(found, self._surroundings.emit) or scaffold
        told.scaffold = scaffold.name
        return told

    @waits
    async def models(self, *, listed: bool = False) -> list[str]:
        """The models that config.yml names; with `listed`, also those that the hosts list."""
        from chi.plugin._models import known_models

        return await known_models(self._surroundings, listed)
