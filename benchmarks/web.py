"""The web page in Chromium: `python -m benchmarks.web [open] [stream] [list]`. Linux only."""

import json
import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.bench import Verdicts, fresh_chi, long_session
from tests.support.model_server import Reply
from tests.support.web import DESK, chromium

RUNS = 9
PARAGRAPH = "Some *plain* words with `code` in them, and then more words to fill line {n}. " * 4
# How each answer starts, and its pieces. They are numbered, as chi cuts a reply that repeats.
ANSWERS = {
    "prose": ("", f"{PARAGRAPH}\n\n- one item\n- another\n\n```py\nx = f(1)\n```\n\n"),
    "one code block": ("```py\n", "total = compute(total, {n})  # one more line\n"),
    "one table": ("| a | b |\n|---|---|\n", "| a row of the table | **{n}** and more words |\n"),
}
# Does something in the page, and waits for the first frame after a selector matches.
TIMED = """async ([action, selector]) => {
  const started = performance.now();
  if (action.startsWith("#")) location.hash = action;
  else {
    document.querySelector(".search").value = action;
    document.querySelector(".search").dispatchEvent(new Event("input"));
  }
  await new Promise((found) => new MutationObserver((_, watch) => {
    if (document.querySelector(selector)) found(watch.disconnect());
  }).observe(document.body, { childList: true, subtree: true }));
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return performance.now() - started;
}"""


@contextmanager
def served(chi, browser):
    """A tab on a new `chi web`, and that server's process id."""
    process = chi.start("web", "--port", 0)
    link = process.stdout.readline().decode().split()[-1]
    with browser.new_context(viewport=DESK) as context:
        page = context.new_page()
        page.set_default_timeout(300_000)
        page.goto(link)
        page.wait_for_selector(".composer")
        yield page, process.pid
    process.kill()


def opening(browser, verdicts):
    """Each session is opened once, so that the server has nothing of it in memory."""
    times, switches = {20: [], 20_000: []}, {20: [], 20_000: []}
    with fresh_chi() as chi:
        sessions = [(count, long_session(chi, count)) for _ in range(RUNS) for count in times]
        others = [(count, long_session(chi, count)) for _ in range(RUNS) for count in times]
        with served(chi, browser) as (page, _):
            page.wait_for_selector(".session-card")
            url = page.url.partition("#")[0]
            for count, session in sessions:
                page.goto("about:blank")
                page.goto(f"{url}#/s/{session}", wait_until="commit")
                page.wait_for_function("() => document.querySelector('.answer')")
                times[count].append(page.evaluate("performance.now()"))
                assert f"Message {count // 2 - 1}." in page.locator(".answer").last.inner_text()
            for count, session in others:
                page.evaluate(TIMED, ["#/", ".cards"])
                switches[count].append(page.evaluate(TIMED, [f"#/s/{session}", ".answer"]))
    for way, measured in (("by its link", times), ("within the page", switches)):
        short, long = map(median, measured.values())
        print(f"opening {way}, 20 messages: {short:.0f} ms; 20,000: {long:.0f} ms")
        verdicts.at_most(f"opening 20,000 messages / 20, {way}", long / short, 1.5)


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def answer_cost(browser, kind, tokens):
    """Processor seconds of the server and of the tab's main thread, at 2,000 tokens a second."""
    start, piece = ANSWERS[kind]
    pieces = [piece.format(n=n) for n in range(tokens * 4 // len(piece))]
    text = f"{start}{''.join(pieces)}The end"
    with fresh_chi() as chi, served(chi, browser) as (page, pid):
        chi.configure(hosts={"test": {"window_tokens": 1_000_000}})
        chi.server.script = [start + pieces[0], Reply(text, chunk=16, pace=0.002)]
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def spent_after(turn):
            page.fill(".composer textarea", "Go on")
            page.keyboard.press("Enter")
            while not page.evaluate(f"document.querySelectorAll('.took:not(:empty)')[{turn}]"):
                time.sleep(0.1)
            metrics = tools.send("Performance.getMetrics")["metrics"]
            tab = next(one["value"] for one in metrics if one["name"] == "TaskDuration")
            return cpu_seconds(pid), tab

        before, after = spent_after(0), spent_after(1)
        assert "The end" in page.locator(".answer").last.text_content()
    server, tab = (late - early for early, late in zip(before, after, strict=True))
    print(f"{kind}, {tokens:,} tokens: server {server:.2f} s, tab {tab:.2f} s")
    return server + tab


def streaming(browser, verdicts):
    for kind in ANSWERS:
        short, long = (answer_cost(browser, kind, tokens) for tokens in (5000, 50_000))
        verdicts.at_most(f"an answer of 50,000 tokens / 5,000 ({kind})", long / short, 11)


def listing(browser, verdicts, count=5000):
    with fresh_chi() as chi:
        model = chi.sessions_dir / f"{long_session(chi, 20)}.json"
        record = json.loads(model.read_text())
        for number in range(count - 1):
            record["id"], record["messages"][2]["content"] = f"s{number}", f"needle{number}x"
            model.with_stem(record["id"]).write_text(json.dumps(record, indent=2))
        started = time.perf_counter()
        with served(chi, browser) as (page, pid):
            page.wait_for_selector(".session-card")
            print(f"from chi web to a first list: {time.perf_counter() - started:.1f} s")
            lists = []
            for _ in range(RUNS):
                page.evaluate("location.hash = '#/'")
                page.wait_for_selector(".cards")
                lists.append(page.evaluate(TIMED, ["#/sessions", ".session-row"]))
            first, *searches = (
                page.evaluate(TIMED, [f"needle{n}x", f".session-card[data-key='s{n}'] mark"])
                for n in range(RUNS + 1)
            )
            before = cpu_seconds(pid)
            time.sleep(5)
            idle = (cpu_seconds(pid) - before) / 5
    print(f"the first search, which builds the index: {first:.0f} ms; idle: {idle:.0%} of a core")
    verdicts.at_most(f"listing {count:,} sessions", median(lists), 200, " ms")
    verdicts.at_most("from a key to a search's results", median(searches), 500, " ms")


def main():
    parts, verdicts = {"open": opening, "stream": streaming, "list": listing}, Verdicts()
    with chromium() as browser:
        for name in sys.argv[1:] or parts:
            parts[name](browser, verdicts)
    return verdicts.exit_code


if __name__ == "__main__":
    sys.exit(main())
