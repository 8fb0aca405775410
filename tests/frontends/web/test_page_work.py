"""The page shows the model's work: answers, citations, checks, undo, tasks and questions."""

import sys
import threading

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.model_server import ModelServer, Reply, call, run
from tests.support.page import answers, needs_chromium, open_tab, press, send
from tests.support.real_model import MODEL, REAL_MODELS, real_server
from tests.support.rlm import guided
from tests.support.web import PHONE
from tests.working_sandbox import problem

pytestmark = needs_chromium

CITED = ["docs/Meeting notes.md", "設計.md", "Makefile", "app/[id]/page.tsx", "pkg/__init__.py"]


def test_a_table_is_drawn_as_it_comes_and_citations_open_their_lines(chi, server, visit):
    for name in (*CITED, "notes.md"):
        (chi.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (chi.workspace / name).write_text(f"first\nin {name}\n")
    rows = "".join(f"| row {number} | **{number}** |\n" for number in range(200))
    cited = ", ".join(f"{name}:2" for name in CITED)
    text = f"| a | b |\n|---|---|\n{rows}\nSee {cited}, not gone.py:1 or other/notes.md:2."
    go_on = threading.Event()
    server.script = [Reply(text, pause=go_on, pace=0.001)]
    page = visit(chi.new())
    send(page, "List them")
    expect(page.locator(".open tbody tr").nth(100)).to_be_attached()
    drawn = page.locator(".open td:first-child").all_inner_texts()[:100]
    assert drawn == [f"row {number}" for number in range(100)]
    expect(answers(page)).not_to_contain_text("|")
    go_on.set()

    expect(page.locator(".citation")).to_have_text([f"{name}:2" for name in CITED])
    for name in CITED:
        press(page, f"{name}:2")
        expect(page.locator("dialog mark")).to_have_text(f"in {name}")
        page.keyboard.press("Escape")


def test_attempts_their_check_and_what_undo_will_touch(chi, server, visit):
    check = "grep -q 3 n.txt || { echo n is not 3; exit 1; }"
    (chi.workspace / "n.txt").write_text("-- 1\n")
    mend = run("echo 3 > n.txt; seq 5000 > long.txt")
    server.script = [run("echo 2 > n.txt"), "Done.", "No idea.", mend, "It is 3."]
    page = visit(chi.new(check=check, attempts=2))
    send(page, "Make it 3")
    record = page.get_by_label("Work record")
    expect(record).to_contain_text("2 files changed, check passed on attempt 2")
    expect(page.locator(".node").first).to_contain_text("n is not 3")
    expect(page.get_by_text("attempt 2 of 2")).to_be_visible()
    page.reload()
    expect(record.locator("code")).to_have_text(["long.txt", "n.txt", check])

    press(record, "Review")
    expect(page.locator(".file .counts")).to_have_text(["+5000", "+1−1"])
    preview = page.get_by_label("What undo will touch")
    expect(preview.locator("li")).to_have_text(["remove long.txt", "restore n.txt"])

    (chi.workspace / "n.txt").write_text("mine\n")
    page.set_viewport_size(PHONE)
    press(page, "Undo last turn")
    expect(page.locator(".toast.error")).to_contain_text("n.txt")
    expect(preview).to_contain_text("Undo will be refused")


def test_trust_a_host_and_a_task_with_its_port(chi, server, visit):
    if why := problem("bubblewrap", chi.workspace):
        pytest.skip(why)
    (chi.workspace / ".chi").mkdir()
    (chi.workspace / ".chi/config.yml").write_text("check: 'true'\n")
    (chi.workspace / "index.html").write_text("served")
    page = visit(chi.new(sandbox=True))
    with ModelServer() as site:
        host = site.url.split("/")[2].replace("127.0.0.1", "localhost")
        serve = call("task_create", command=f"{sys.executable} -um http.server 0 -b 127.0.0.1")
        server.script = [run(f"curl -s {host}"), serve, "It is up."]
        send(page, "Serve it")
        expect(page.get_by_label("Trust .chi/config.yml?")).to_contain_text("check: 'true'")
        press(page, "Trust")
        expect(page.get_by_label(f"Allow {host}?")).to_contain_text(f"curl wants {host}")
        press(page, "Deny")
        expect(answers(page)).to_have_text("It is up.")

    open_tab(page, "Tasks")
    link = page.locator(".task a")
    assert httpx.get(link.get_attribute("href"), trust_env=False).text == "served"
    press(page.locator(".task"), "Stop")
    expect(page.locator(".task")).to_contain_text("stopped")
    expect(link).to_have_count(0)


def test_a_query_is_shown_with_the_answer_from_a_table(chi, server, visit):
    (chi.workspace / "orders.csv").write_text("item,unit_price\ntea,10\njam,20\nTotal,30\n")
    sql = "SELECT sum(unit_price * 2), count(*) FROM orders"
    question = "Total of twice the unit price?"
    chi.configure(scaffold="full", bundles={"rlm": {"mode": "guided"}})
    leaves, turn = guided(sql=sql), iter([call("rlm", prompt=question), "It is 60."])
    server.script = lambda request: next(turn) if request.json.get("tools") else leaves(request)
    chi.say(session := chi.new(), "/rlm on")
    page = visit(session)
    send(page, question)
    expect(answers(page)).to_have_text("It is 60.")
    expect(page.get_by_label("Found in the sources").locator("li code")).to_have_text(sql)


RECORD_DRAWINGS = """
window.drawings = new Set();
new MutationObserver(() => {
  const text = document.querySelector(".answer[aria-busy] .prose")?.textContent;
  if (text) drawings.add(text);
}).observe(document.body, { subtree: true, childList: true, characterData: true });
"""


@pytest.mark.real_model
def test_a_real_model_is_drawn_as_it_writes(chi, visit):
    with real_server(window=8192, repeatable=True) as url:
        chi.configure(hosts={"real": {"url": url, "api": "openai"}}, models=REAL_MODELS)
        session = chi.new(model=f"real:{MODEL}", system="Be helpful.", tools=[])
        page = visit(session)
        expect(page.get_by_text("Nothing has been said yet")).to_be_visible()
        page.evaluate(RECORD_DRAWINGS)
        send(page, "Name the twelve months in a numbered list.")
        expect(page.get_by_label("Copy answer")).to_be_attached(timeout=90_000)
        expect(page.get_by_role("button", name="Stop the turn")).to_be_hidden()

    # How many drawings there are depends on the machine's load.
    assert page.evaluate("drawings.size") >= 2
    live = answers(page).inner_html()
    said = [one["content"] for one in chi.saved(session)["messages"] if one["role"] == "model"]
    assert "".join(filter(str.isalpha, said[-1])) == "".join(
        filter(str.isalpha, answers(page).inner_text())
    )
    page.reload()
    assert answers(page).inner_html() == live
