"""The REPL's three speeds: `python -m benchmarks.terminal [--llm PATH] [--runs N]`.

The real `chi` runs on a pseudo-terminal against an instant scripted server. Without `--llm` (the
executable of the peer of that name) the start-up time is printed without its target.
"""

import argparse
import os
import statistics
import sys
import tempfile
import threading
import time
from contextlib import closing, redirect_stdout
from pathlib import Path

from chi.client.view.transcript import Transcript
from chi.core.events import TextDelta, TurnEnded
from chi.frontends.terminal.screen import Screen
from chi.frontends.terminal.scrollback import Scrollback
from tests.support.harness import CHI, Chi, end_workers, isolated_environment
from tests.support.model_server import ModelServer, Reply, run
from tests.support.terminal import Terminal, ctrl

CHARS_PER_TOKEN = 4
SECTION = """## A heading

A paragraph with **bold** words, `code` and a [link](https://example.com), long enough to wrap \
over more than one row of an ordinary window.

- an item
- another, with *emphasis*

| name | value |
|---|---|
| a | 1 |

```python
def area(radius: float) -> float:
    return 3.14 * radius**2  # roughly
```

"""
SHAPES = {
    "mixed Markdown": ("", SECTION),
    "one paragraph": ("", "words with **no** line break at all, "),
    "one code block": ("```python\n", 'total = sum(len(name) for name in ["a", "b"])\n'),
}


def wait_for(terminal, text):
    """Reads without emulating the screen, which would take longer than what is measured."""
    start, deadline = len(terminal.raw), time.monotonic() + 60
    while terminal.raw.find(text.encode(), start) < 0:
        assert time.monotonic() < deadline, f"never saw {text!r}"
        start = max(start, len(terminal.raw) - len(text.encode()))
        terminal.read()
    return time.perf_counter()


def time_to_typing(command, prompt, cwd):
    """From the start of the process until a key typed at its prompt has been drawn."""
    start = time.perf_counter()
    with closing(Terminal(command, cwd=cwd)) as terminal:
        wait_for(terminal, prompt)
        terminal.type("§")
        seconds = wait_for(terminal, "§") - start
        if command[0] == CHI:
            terminal.type(ctrl("u") + ctrl("d"))
            terminal.exit_code()
    return seconds


def start_up(chi, llm, runs):
    commands = {"chi": ([CHI], "›")}
    if llm:
        folder = chi.home / ".config/io.datasette.llm"
        folder.mkdir()
        model = f"- {{model_id: mock, model_name: mock, api_base: '{chi.server.url}'}}"
        (folder / "extra-openai-models.yaml").write_text(model)
        os.environ["LLM_USER_PATH"] = str(folder)
        commands["llm"] = ([llm, "chat", "-m", "mock"], "\n> ")
    times = {name: [] for name in commands}
    for _ in range(runs + 1):
        for name, (command, prompt) in commands.items():
            times[name].append(time_to_typing(command, prompt, chi.workspace))
            end_workers(chi.home)
    medians = {name: statistics.median(values[1:]) * 1000 for name, values in times.items()}
    if not llm:
        print(f"prompt accepts typing: {medians['chi']:.0f} ms (pass --llm to compare)")
        return True
    ratio = medians["chi"] / medians["llm"]
    figures = f"{medians['chi']:.0f} ms, llm {medians['llm']:.0f} ms, {ratio:.2f}x"
    return report("prompt accepts typing", figures, "0.4x", ratio <= 0.4)


def cancelling(chi, runs):
    cases = {
        "a silent server": (Reply(hold=threading.Event()), "thinking"),
        "a fast stream": (Reply(SECTION * 500, chunk=CHARS_PER_TOKEN, pace=0.001), "radius"),
        "a command": (run("sleep 600"), "running execute"),
    }
    met = True
    for name, (reply, sign) in cases.items():
        chi.server.script = [reply]
        times = []
        with closing(Terminal([CHI], cwd=chi.workspace)) as terminal:
            wait_for(terminal, "session")
            for _ in range(runs):
                asked = len(chi.server.requests)
                terminal.send(ctrl("u") + "go")
                terminal.until(
                    lambda sign=sign: sign in terminal.text[-2000:].split("canceled")[-1]
                )
                chi.server.wait_for(asked + 1)
                start = time.perf_counter()
                terminal.type(ctrl("c"))
                times.append((wait_for(terminal, "turn canceled") - start) * 1000)
                terminal.screen.reset()
                terminal.type(ctrl("l"))
        figures = f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms"
        met &= report(f"Ctrl-C during {name}", figures, "200 ms", max(times) <= 200)
    return met


def drawing_seconds(text):
    """CPU time to turn deltas of one token into terminal output, with a frame every ten."""
    with open(os.devnull, "w") as sink, redirect_stdout(sink):
        screen = Screen()
        transcript, scrollback = Transcript(), Scrollback(lambda: 79, screen.show)
        start = time.process_time()
        for count, at in enumerate(range(0, len(text), CHARS_PER_TOKEN)):
            scrollback.draw(transcript.apply(TextDelta(text[at : at + CHARS_PER_TOKEN])))
            if count % 10 == 0:
                screen.print_waiting()
                scrollback.preview()
        scrollback.draw(transcript.apply(TurnEnded("", "answered", 0)))
        screen.print_waiting()
        return time.process_time() - start


def streaming_seconds(chi, text):
    """From Enter until the last word is drawn, through the real worker, once both are warm."""
    chi.server.script = [SECTION, Reply(f"{text}FINIS\n", chunk=CHARS_PER_TOKEN)]
    with closing(Terminal([CHI, "-p", "hi"], cwd=chi.workspace)) as terminal:
        terminal.sees("roughly").idle()
        start = time.perf_counter()
        terminal.send("go")
        return wait_for(terminal, "FINIS") - start


def answer_of(tokens, opening, unit):
    return opening + unit * (tokens * CHARS_PER_TOKEN // len(unit))


def drawing(chi):
    met = True
    for name, shape in SHAPES.items():
        short, long = (
            min(drawing_seconds(answer_of(tokens, *shape)) for _ in range(3))
            for tokens in (5_000, 50_000)
        )
        met &= report_growth(f"drawing {name}", short, long)
    short, long = (
        min(streaming_seconds(chi, answer_of(tokens, *SHAPES["mixed Markdown"])) for _ in range(2))
        for tokens in (5_000, 50_000)
    )
    return met & report_growth("server to screen", short, long)


def report_growth(name, short, long):
    figures = (
        f"5,000 tokens {short * 1000:.0f} ms, 50,000 {long * 1000:.0f} ms, {long / short:.1f}x"
    )
    return report(name, figures, "about 10x", long / short <= 12.5)


def report(name, figures, target, met):
    print(f"{name}: {figures} (target {target}: {'met' if met else 'MISSED'})", flush=True)
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llm")
    parser.add_argument("--runs", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server:
        home = Path(folder)
        environment = isolated_environment(home)
        os.environ.clear()
        os.environ.update(environment, PYTHONPYCACHEPREFIX=str(home / "bytecode"))
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed program is compiled.
        chi = Chi(home, home, server)
        try:
            results = [
                start_up(chi, options.llm, options.runs),
                cancelling(chi, options.runs),
                drawing(chi),
            ]
        finally:
            end_workers(home)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
