"""Converts a stored session into transcript items, a page at a time from the end."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from chi.client.view import items
from chi.client.view.ids import TurnIds, prompt_sender, question_id
from chi.client.view.items import Item, Json
from chi.core.errors import UsageError
from chi.core.messages import MODEL, TOOL_RESPONSE, USER, ImageRef, Message
from chi.core.plan import Plan
from chi.core.tool_results import facts_of, split_result
from chi.core.work import Work
from chi.sessions import store
from chi.sessions.notes import noted_failure
from chi.sessions.skim import skim
from chi.window.pairing import build_step

if TYPE_CHECKING:
    from chi.sessions.record import Record

PAGE_MESSAGES = 100


class Page(NamedTuple):
    # The items are in order, oldest first.
    items: list[Item]
    # Pass this as `before` to get the previous page. It is None on the first page.
    before: int | None


def page_of(record: Record, before: int | None = None, limit: int = PAGE_MESSAGES) -> Page:
    """Return the items of the last `limit` messages, extended back to the start of a step.

    `before` comes from a later page, or from `Attached.history_end`.
    """
    messages = record.messages
    end = len(messages) if before is None else min(before, len(messages))
    start = max(end - limit, 0)
    while start and not _is_boundary(messages[start]):
        start -= 1
    found = list(_items(record, start, end))
    if end == len(messages):
        found += _present_state(record)
    # There is no earlier page if only the system prompt is left.
    return Page(found, start if start > 1 or (start and messages[0].role == USER) else None)


def all_items(record: Record, before: int | None = None) -> list[Item]:
    return page_of(record, before, limit=len(record.messages)).items


def read_page(session_id: str, before: int | None = None, limit: int = PAGE_MESSAGES) -> Page:
    """Read one page from disk. The journal holds a running turn, so no worker is needed."""
    return page_of(skim(store.resolve(session_id)), before, limit)


def last_answer(session_id: str) -> str:
    """Return the text that `/copy` copies."""
    for message in reversed(skim(store.resolve(session_id)).messages):
        if message.role == MODEL and message.content.strip():
            return message.content.strip()
    raise UsageError("there is no answer to copy yet")


def image_data(session_id: str, image: Json) -> str | None:
    """Return one of an item's `images` in base64, or None if its file is gone."""
    from chi.sessions.images import load_image

    data = load_image(store.resolve(session_id).path, ImageRef.from_json(image))
    return None if data is None else b64encode(data).decode()


def ids_at(messages: Sequence[Message], end: int) -> TurnIds:
    """Return the state of the id counters after `messages[:end]`."""
    ids = TurnIds()
    for index in reversed(range(end)):
        message = messages[index]
        if message.role == MODEL:
            ids.step += 1
        if _is_prompt(message):
            ids.prompts += 1
        if message.starts_turn:
            ids.turn = _turn_name(message, index)
            break
    return ids


def _turn_name(first: Message, index: int) -> str:
    return first.turn_id or f"message{index}"


def _is_boundary(message: Message) -> bool:
    return message.role == MODEL or message.starts_turn


def _is_prompt(message: Message) -> bool:
    return message.starts_turn or (message.role == USER and message.kind is not None)


def _items(record: Record, start: int, end: int) -> Iterator[Item]:
    messages, ids = record.messages, ids_at(record.messages, start)
    paired: set[int] = set()
    for index in range(start, end):
        message, own_id = messages[index], f"message{index}"
        if message.starts_turn:
            ids = TurnIds(_turn_name(message, index))
        if message.kind == "note":
            yield items.Notice(own_id, message.content, source=message.source)
        elif _is_prompt(message):
            sender = prompt_sender(message.source) if message.role == USER else "reminder"
            joined, images = not message.starts_turn, _images(message.images)
            yield items.Prompt(ids.next_prompt(), message.content, sender, joined, images)
        elif message.role == USER:
            command, _, output = f"{message.content[2:]}\n".partition(")\n")
            yield items.Command(own_id, f"!{command}", output.removesuffix("\n"))
        elif message.role == MODEL:
            yield from _reply(record, index, ids, paired)
            ids.step += 1
        elif message.role == TOOL_RESPONSE and index not in paired:
            call = items.Call.begun(own_id, ids.step, split_result(message.content)[0], None)
            yield _finished(call, message, message.content, 0, message.images)


def _reply(record: Record, index: int, ids: TurnIds, paired: set[int]) -> Iterator[Item]:
    """Yield the items of a model reply and its results, and add their indexes to `paired`."""
    messages, message, end = record.messages, record.messages[index], index + 1
    while end < len(messages) and not _is_boundary(messages[end]):
        end += 1
    results = [(at, messages[at]) for at in range(index, end) if messages[at].role == TOOL_RESPONSE]
    step = build_step(index, message, results, ())
    if thinking := (message.thinking or "").strip():
        yield items.Thinking(ids.in_step("thinking"), thinking)
    if text := (step.text if step.calls else message.content).strip():
        yield items.Answer(ids.in_step("answer"), text, display=message.display)
    may_run = record.status == "running" and end == len(messages)
    for n, (made, output) in enumerate(
        zip(message.tool_calls or step.calls, step.results, strict=True)
    ):
        name, arguments = made.name, made.arguments
        if output and (ran := split_result(output.text)[0]) not in ("", name):
            stored = output.message.chi.get("arguments")
            name, arguments = ran, stored if isinstance(stored, dict) else _dispatched(arguments)
        call = items.Call.begun(ids.in_step(f"call{n + 1}"), ids.step, name, arguments)
        if output is None:
            yield call if may_run else replace(call, status="stopped")
        else:
            paired.add(output.index)
            yield _finished(call, output.message, output.text, n, output.images)


def _dispatched(arguments: Json | str) -> Json | str:
    """Return the real arguments of a rarely used tool, which is called through a dispatcher."""
    if isinstance(arguments, str) or "name" not in arguments:
        return arguments
    beside = {key: value for key, value in arguments.items() if key not in ("name", "arguments")}
    inner = arguments.get("arguments")
    return {**beside, **inner} if isinstance(inner, Mapping) else beside


def _finished(
    call: items.Call, result: Message, text: str, position: int, images: Sequence[ImageRef]
) -> items.Call:
    facts = facts_of(result, text, position)._asdict()
    return replace(call, output=split_result(text)[1], images=_images(images), **facts)


def _images(images: Sequence[ImageRef]) -> tuple[Json, ...]:
    return tuple(image.to_json() for image in images)


def _present_state(record: Record) -> Iterator[Item]:
    """Yield the plan, how the last turn ended, and the open question."""
    if (plan := Plan.from_json(record.kept("plan"))) != Plan():
        yield items.Plan("plan", *plan)
    last, receipt = record.ended, record.last_receipt
    if (status := last.outcome) and record.status != "running":
        if status == "completed":
            status = "limit" if last.exhausted else receipt.get("status", "answered")
        noted = noted_failure(record.messages) if status in ("failed", "canceled") else None
        work = Work.from_json(receipt.get("work"))
        yield items.Ending(
            ids_at(record.messages, len(record.messages)).in_step("ending"),
            status,
            last.seconds or 0,
            receipt.get("reason") or noted or "",
            last.error_kind,
            last.cancel_reason,
            last.stopped_by,
            last.kept_steps or 0,
            work=work.line(),
            changed=work.changed,
            check=work.check,
        )
    if asked := record.pending_question:
        yield items.Question(question_id(asked.get("id", "")), asked)
