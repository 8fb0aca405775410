"""Running a batch: many items at once, their results in order, and only a few in memory."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from queue import SimpleQueue
from typing import Any, NamedTuple, Protocol

from chi.client.creation import SessionOptions, check_options, existing_folder
from chi.client.mentions import Outgoing, attach_files
from chi.client.results import Mapped
from chi.client.templates import expand, templates
from chi.config.hosts import ModelRef
from chi.config.load import load_config
from chi.core.errors import ChiError, UsageError
from chi.core.text import one_line
from chi.models.setup.first_run import choose_model
from chi.services.batch.items import key_of, message_for, name_of
from chi.services.batch.ledger import OutputFile
from chi.sessions.inbox import checked_text

Json = dict[str, Any]

# How many finished items may wait behind one that is slow.
_MAX_UNREPORTED = 512
_WAS_CUT = "was cut at the model's output limit; raise default.max_tokens, and a rerun asks again"


class BatchBackend(Protocol):
    # How many messages to give it at a time.
    capacity: int

    def submit(self, message: Outgoing) -> Future[Json]: ...

    def close(self) -> None:
        """Cancel whatever is still running."""


class Batch:
    """One prompt to run over many items. `say` takes lines for stderr.

    Creating a batch checks everything that the items have in common.
    """

    def __init__(
        self, prompt: str, options: SessionOptions, schema: Any, say: Callable[[str], None]
    ) -> None:
        if schema is not None:
            from chi.core.json_schema import check_schema

            check_schema(schema)
        check_options(options, say)
        folder, typed = existing_folder(options.dir or "."), checked_text(prompt)
        text, images = attach_files(typed, folder, say)
        expanded = expand(typed, templates(folder)) or typed
        self._prompt = Outgoing(expanded + text.removeprefix(typed), images)
        if options.tools is None and not options.bundles:
            options = options._replace(tools=[])
        self._options, self._schema, self._say = options, schema, say
        self._config = load_config()
        model = options.model
        if not isinstance(model, ModelRef):
            model = choose_model(self._config, model, interactive=False, say=say)
        self._ref = model
        self._arrivals: Arrivals = SimpleQueue()

    def cancel(self) -> None:
        """Cancel from any thread. Whoever is reading the results gets a `CancelledError`."""
        stop: Future[Json] = Future()
        stop.cancel()
        self._arrivals.put((_Job(0, None, None), stop))

    def run(
        self,
        items: Iterable[Any],
        output: str | os.PathLike[str] | None,
        progress: Callable[[Mapped], object] | None,
    ) -> Generator[Mapped, None, None]:
        """Yield results in order. `progress` gets each as it arrives; closing cancels the rest."""
        if isinstance(items, str | bytes | os.PathLike):
            raise UsageError("items is a list or another iterable; put a single item in a list")

        def arrived(result: Mapped) -> None:
            if result.to_json().get("truncated"):
                self._say(f"Warning: the answer for {one_line(str(result.item), 60)} {_WAS_CUT}")
            if progress:
                progress(result)

        return self._results(iter(items), output, arrived)

    def _results(
        self,
        items: Iterator[Any],
        output: str | os.PathLike[str] | None,
        progress: Callable[[Mapped], object],
    ) -> Generator[Mapped, None, None]:
        with ExitStack() as leaving:
            finished = False
            if ledger := None if output is None else OutputFile(output):
                leaving.callback(lambda: ledger.close(finished=finished))
            asker = leaving.enter_context(closing(self._asker()))
            # The model is not part of an item's key, so that a rerun with another only tries what
            # failed.
            settings = self._options.system, self._options.append_system, self._schema
            in_flight = _InFlight(asker, ledger, progress, self._arrivals)
            for item in items:
                in_flight.start(item, self._prompt, settings)
                yield from in_flight.ready(until_empty=False)
            yield from in_flight.ready(until_empty=True)
            finished = True

    def _asker(self) -> BatchBackend:
        options = self._options
        if options.tools or options.bundles or options.memories:
            from chi.services.batch.agent_turns import AgentTurns

            return AgentTurns(self._ref, options, self._schema, self._say)
        from chi.services.batch.plain_calls import PlainCalls

        return PlainCalls(self._config, self._ref, options, self._schema, self._say)


class _Job(NamedTuple):
    place: int
    name: Any
    key: str | None


Arrivals = SimpleQueue[tuple[_Job, Future[Json]]]


class _InFlight:
    """The items that have been started and not yet reported."""

    def __init__(
        self,
        asker: BatchBackend,
        ledger: OutputFile | None,
        progress: Callable[[Mapped], object],
        arrivals: Arrivals,
    ) -> None:
        self._asker, self._ledger, self._progress = asker, ledger, progress
        self._arrivals = arrivals
        self._done: dict[int, Mapped] = {}
        self._started = self._reported = 0

    def start(self, item: Any, prompt: Outgoing, settings: Any) -> None:
        job = _Job(self._started, name_of(item), None)
        self._started += 1
        try:
            message = message_for(prompt, item)
            job = job._replace(key=key_of(message, settings) if self._ledger else None)
        except ChiError as error:
            if not self._reuse(job):
                self._finish(job, _error(error))
            return
        if not self._reuse(job):
            running = self._asker.submit(message)
            running.add_done_callback(lambda done: self._arrivals.put((job, done)))

    def ready(self, *, until_empty: bool) -> Iterator[Mapped]:
        """Yield the results that are next in order, and wait until there is room for an item."""
        while True:
            while not self._arrivals.empty():
                self._receive()
            if self._reported in self._done:
                self._reported += 1
                yield self._done.pop(self._reported - 1)
                continue
            unreported = self._started - self._reported
            running = unreported - len(self._done)
            has_room = running < self._asker.capacity and len(self._done) < _MAX_UNREPORTED
            if not unreported or (has_room and not until_empty):
                return
            self._receive()

    def _reuse(self, job: _Job) -> bool:
        earlier = self._ledger.take(*job) if self._ledger else None
        if earlier:
            self._note(job, Mapped(earlier, reused=True))
        return earlier is not None

    def _receive(self) -> None:
        job, future = self._arrivals.get()
        try:
            outcome = future.result()
        except ChiError as error:
            outcome = _error(error)
        self._finish(job, outcome)

    def _finish(self, job: _Job, outcome: Json) -> None:
        result = {"item": job.name, "status": outcome["status"], "text": "", "data": None} | outcome
        if self._ledger:
            result |= {"key": job.key} if job.key else {}
            self._ledger.add(job.place, result)
        self._note(job, Mapped(result))

    def _note(self, job: _Job, result: Mapped) -> None:
        self._done[job.place] = result
        self._progress(result)


def _error(error: ChiError) -> Json:
    return {"status": "error", "detail": str(error)}
