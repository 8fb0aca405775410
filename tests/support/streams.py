"""Response bodies for the decoders, and what comes of feeding them."""

import json
from itertools import pairwise
from typing import NamedTuple

from chi.core.events import TextDelta, TextDiscarded, ThinkingDelta
from chi.models.faults import Fault
from chi.models.types import Reply
from chi.models.wire.chat_reply import ChatDecoder
from tests.support.harness import CASES
from tests.support.model_calls import READ

QUIRKS = {
    path.stem: json.loads(path.read_bytes()) for path in sorted(CASES.glob("wire/quirks/*.json"))
}


def captured(name):
    return (CASES / "wire/llama-cpp" / name).read_bytes()


def sse(*events):
    return "".join(f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def piece(index=None, id=None, name=None, arguments=None):
    call = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
    return delta(tool_calls=[call])


def chat(*events, finish="stop"):
    """A whole chat stream. A string is a piece of text."""
    events = (delta(content=event) if isinstance(event, str) else event for event in events)
    return sse(*events, delta(finish), "[DONE]")


def messages(*blocks, stop="end_turn", usage=None):
    """A whole Messages stream. Each block is its opening form and then its deltas."""
    events = [{"type": "message_start", "message": {"model": "m", "usage": usage or {}}}]
    for index, (opening, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": opening})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"delta": {"stop_reason": stop}, "usage": {"output_tokens": 7}}
    return sse(*events, {"type": "message_delta", **ending}, {"type": "message_stop"})


class Decoded(NamedTuple):
    reply: Reply | None
    fault: Fault | None
    # What a front end is left showing, and the reasoning that it was sent.
    shown: str
    thought: str
    events: list

    @property
    def calls(self):
        return [(call.name, call.arguments) for call in self.reply.calls]


def decode(body, cuts=(), decoder=ChatDecoder, tools=(READ,)):
    """Feed `body`, split at the offsets in `cuts`."""
    data = body.encode() if isinstance(body, str) else body
    events, reply, fault = [], None, None
    reader = decoder(tools, events.append)
    edges = [0, *sorted(cuts), len(data)]
    try:
        for start, end in pairwise(edges):
            reader.feed(data[start:end])
        reply = reader.close()
    except Fault as error:
        fault = error
    shown = ""
    for event in events:
        if isinstance(event, TextDiscarded | TextDelta):
            shown = shown + event.text if isinstance(event, TextDelta) else ""
    thought = "".join(event.text for event in events if isinstance(event, ThinkingDelta))
    return Decoded(reply, fault, shown, thought, events)


def bytewise(body, **options):
    return decode(body, range(len(body.encode() if isinstance(body, str) else body)), **options)
