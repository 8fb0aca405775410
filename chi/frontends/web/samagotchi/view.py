"""A session in the shape that samagotchi's scripts read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from chi.client.view import items
from chi.client.view.stored import all_items
from chi.core.files import read_json_object
from chi.core.threads import in_thread
from chi.frontends.web import markup
from chi.frontends.web.feed import Feed
from chi.frontends.web.listeners import Json
from chi.frontends.web.samagotchi.events import ScriptEvents
from chi.frontends.web.stores import reading, summaries
from chi.sessions import store


async def script_view(feed: Feed, markdown: bool, *, parts: bool = False) -> Json:
    """Build the view from the disk, then add what the live worker has reported."""
    sidecar = summaries.existing(feed.id)

    def from_disk() -> Json:
        stored, session = all_items(store.load(sidecar)), summaries.details(sidecar)
        messages = list(_messages(stored, markdown, parts))
        endings = (one for one in stored if isinstance(one, items.Ending))
        return {
            "session": session,
            "messages": messages,
            "history": [one["content"] for one in messages if one["role"] == "assistant"],
            "queued": reading.queued(sidecar),
            "failed_turn": next((one.to_json() for one in endings if one.status == "failed"), None),
            "recap": session["recap"],
            "saved_recap": read_json_object(sidecar.path / "recap.json") or None,
            "timing": reading.timing(sidecar),
        }

    view = await in_thread(from_disk)
    script, shown = ScriptEvents.of(feed) if feed.is_live else None, feed.transcript.items
    question = feed.state.question and feed.state.question.to_json()
    turn = script and script.turn
    if turn:
        own = [one for one in shown if one.id.startswith(turn["turn_id"])]
        turn = turn | {"parts": [_part(one) for one in own if not isinstance(one, items.Prompt)]}
    warnings = [one for one in shown if isinstance(one, items.Notice) and one.level != "info"]
    return view | {
        "current_turn": turn,
        "pending_question": question,
        "continue_offer": question if question and question.get("kind") == "continue" else None,
        "cards": [one.to_json() for one in shown if isinstance(one, items.Card)],
        "commands": feed.state.commands,
        "init_tasks": list(script.init_tasks.values()) if script else [],
        "guardrail_warning": next(
            (one.text for one in warnings if one.kind == "guardrails_broken"), None
        ),
        "plugin_warning": next((one.text for one in warnings if one.source), None),
        "last_event_seq": script and script.seq,
        "last_event_id": script and f"{script.seq}-{script.epoch}",
    }


def _part(item: items.Item) -> Json:
    part = item.to_json()
    if isinstance(item, items.Call):
        return part | {"kind": "tool", "tool": item.name, "params": item.label}
    return part | {"kind": "text" if isinstance(item, items.Answer) else part["type"]}


def _messages(stored: Sequence[items.Item], markdown: bool, parts: bool) -> Iterator[Json]:
    """Convert items to messages. With `parts`, a step without any text is included too."""
    steps: dict[str, Json] = {}
    for item in stored:
        turn_id, step_id = item.id.partition(":")[0], item.id.rpartition(":")[0]
        common: Json = {"content": getattr(item, "text", ""), "turn_id": turn_id}
        if isinstance(item, items.Prompt):
            role = "steer" if item.joined and item.sender else "user"
            marks = {"images": item.images, "merged": item.joined, "source": item.sender}
            yield {"role": role, **common, **{key: at for key, at in marks.items() if at}}
        elif isinstance(item, items.Notice):
            yield {"role": "note", "content": item.text, "source": item.source}
        elif isinstance(item, items.Ending) and item.status == "no_answer":
            yield {"role": "empty_answer", **common}
        elif isinstance(item, items.Answer | items.Thinking | items.Call):
            if not (parts or isinstance(item, items.Answer)):
                continue
            if step_id not in steps:
                steps[step_id] = {"role": "assistant", **common, "content": ""}
                yield steps[step_id]
            _add_to_step(steps[step_id], item, markdown)


def _add_to_step(step: Json, item: items.Item, markdown: bool) -> None:
    if isinstance(item, items.Answer):
        step |= {"content": item.text} | ({"display": item.display} if item.display else {})
        if markdown:
            step["html"] = markup.render(item.display or item.text)
    else:
        step["step"] = step.get("step", False) or isinstance(item, items.Call)
        step.setdefault("parts", []).append(_part(item))
