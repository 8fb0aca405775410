"""How the time to decode a reply grows with its size, when every delta is one character."""

import argparse
import json
import time

from chi.models.types import ToolSpec
from chi.models.wire.chat_reply import ChatDecoder
from chi.models.wire.messages_reply import MessagesDecoder

TOOLS = [ToolSpec("write", "", {})]
# Each character of the sample makes the markup reader look closer.
SAMPLE = "a `b` <c> ~ <think \n"
# Ten times the reply may cost this many times as much.
TARGET = 12


def event(data):
    return f"data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


def chat(**delta):
    return event({"choices": [{"delta": delta}]})


def arguments(text, **named):
    return chat(tool_calls=[{"function": {"arguments": text, **named}}])


# The decoder, its first event, the events that repeat, and its last.
SHAPES = {
    "chat text": (ChatDecoder, b"", [chat(content=c) for c in SAMPLE], b"data: [DONE]\n\n"),
    "chat arguments": (
        ChatDecoder,
        arguments('{"text": "', name="write"),
        [arguments(c, name="write") for c in SAMPLE],
        arguments('"}') + b"data: [DONE]\n\n",
    ),
    "messages text": (
        MessagesDecoder,
        b"",
        [event({"type": "content_block_delta", "delta": {"text": c}}) for c in SAMPLE],
        event({"type": "message_stop"}),
    ),
}


def cpu_seconds(shape, size, per_read):
    kind, first, repeated, last = SHAPES[shape]
    events = repeated * per_read
    reads = [b"".join(events[at : at + per_read]) for at in range(0, len(events), per_read)]
    started = time.process_time()
    decoder = kind(TOOLS, lambda event: None)
    decoder.feed(first)
    for _ in range(size // len(events)):
        for read in reads:
            decoder.feed(read)
    decoder.feed(last)
    reply = decoder.close()
    text = reply.calls[0].arguments["text"] if reply.calls else reply.text
    assert len(text) >= size - 2, (shape, len(text))
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=0.5, help="the larger reply; try 10")
    parser.add_argument("--per-read", type=int, default=1, help="events in each read")
    parser.add_argument("--shape", choices=SHAPES, action="append")
    options = parser.parse_args()
    size = int(options.megabytes * 1e6)
    for shape in options.shape or SHAPES:
        small, large = (cpu_seconds(shape, each, options.per_read) for each in (size // 10, size))
        verdict = "met" if large <= TARGET * small else "MISSED"
        print(
            f"{shape:<15} {size // 10:,} deltas in {small:.2f} s, {size:,} in {large:.2f} s: "
            f"{large / small:.1f}x (at most {TARGET}x: {verdict})"
        )


if __name__ == "__main__":
    main()
