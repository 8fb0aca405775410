"""A conversation ten times as long as a real llama.cpp server's 4,096-token window.

    python -m benchmarks.small_window [TIMES]

It needs the `embedded` extra, and takes about half an hour on one core. No turn may fail. The tiny
model may repeat a call until loop-guard stops it; that is reported, and is not a failure.
"""

import inspect
import json
import os
import sys
import tempfile
import textwrap
from collections import Counter
from itertools import count
from pathlib import Path
from unittest import mock

import httpx

from tests.support.harness import Chi, end_workers, isolated_environment
from tests.support.model_server import ModelServer
from tests.support.real_model import MODEL, REAL_MODELS, real_server

WINDOW = 4096
LOOPED = "stopped for repeating itself"


def prompts():
    """Code, prose, numbers and another script: each takes a different number of tokens a byte."""
    code, prose = inspect.getsource(textwrap), inspect.getdoc(json.JSONDecoder.__init__)
    for n in count():
        yield f"Explain this code:\n{code[n % 8 * 2000 :][:2000]}"
        yield f"Sum up note {n}:\n{prose}"
        yield "Run the command ls."
        yield "Which is largest? " + " ".join(str(n * 7919 + k * k) for k in range(120))
        yield f"翻译第{n}段：" + "窗口很小，但是对话很长，所以要压缩历史。" * 12


def tokens_in(url, text):
    reply = httpx.post(url.removesuffix("v1") + "tokenize", json={"content": text}, trust_env=False)
    return len(reply.json()["tokens"])


def converse(chi, url, times):
    """The session, and how many turns ended with each status."""
    chi.configure(hosts={"real": {"url": url, "api": "openai"}}, models=REAL_MODELS)
    session, statuses, tokens = chi.new(model=f"real:{MODEL}"), Counter(), 0
    for prompt in prompts():
        outcome = chi.client.wait(chi.client.send(session, prompt))
        status = LOOPED if outcome.to_json().get("stopped_by") == "loop-guard" else outcome.status
        statuses[status] += 1
        tokens += tokens_in(url, f"{prompt}\n{outcome.text}")
        print(f"turn {statuses.total()}: {status}, {tokens:,} tokens so far", flush=True)
        if tokens >= times * WINDOW:
            break
    return session, statuses


def main(times=10.0):
    with tempfile.TemporaryDirectory() as folder, ModelServer() as unused:
        home = Path(folder)
        environment = isolated_environment(home)
        with mock.patch.dict(os.environ, environment, clear=True), real_server(WINDOW) as url:
            chi = Chi(home, home, unused)
            try:
                session, statuses = converse(chi, url, times)
                summaries = [
                    m["chi"]["summary"]
                    for m in chi.saved(session)["messages"]
                    if "summary" in m.get("chi", ())
                ]
                print(chi.say(session, "/context"), chi.say(session, "/stats"), sep="\n\n")
            finally:
                end_workers(home)
    made = sum(summary["complete"] for summary in summaries)
    failed = statuses.total() - statuses["answered"] - statuses[LOOPED]
    print(
        f"\n{statuses.total()} turns, {made} summaries, {len(summaries) - made} drops without one"
    )
    print(", ".join(f"{number} {status}" for status, number in statuses.items()))
    print(f"turns that failed: {failed} (target 0: {'MISSED' if failed else 'met'})")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:2])))
