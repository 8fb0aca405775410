"""The page in Chromium, against the real server and real workers."""

import os
import re
import signal
import threading

import pytest
from playwright.sync_api import expect

from benchmarks.bench import long_session
from tests.frontends.web.test_routes import png
from tests.support.harness import eventually, worker_pids
from tests.support.model_server import Reply, call, run
from tests.support.page import answers, box, expect_toast, needs_chromium, press, send
from tests.support.plugins import install_plugin
from tests.support.records import plant
from tests.support.web import DESK, PHONE

pytestmark = needs_chromium


def prompts(server):
    return [one["content"] for one in server.requests[-1].messages if one["role"] == "user"]


def test_from_signing_in_to_undoing_an_edit(chi, server, web, visit):
    (chi.workspace / "a.py").write_text("one\ntwo\n")
    hostile = f"<img src=x onerror=alert(1)> ![x]({server.url}/leak.png)"
    edit = call("edit", path="a.py", old_text="two", new_text="<b>2</b>")
    server.script = [run("echo a && echo b"), edit, f"See **a.py:2**. {hostile}"]
    page = visit(url=web.url)
    page.get_by_label("Or paste that link").fill(web.link())
    press(page, "Sign in")
    box(page).press_sequentially("Fix @a.p")
    expect(page.get_by_role("option")).to_have_text(["@a.py"])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(answers(page)).to_have_text("See a.py:2. <img src=x onerror=alert(1)> image: x")
    assert "one\ntwo" in prompts(server)[0] and page.locator(".log img").count() == 0

    page.get_by_text("Made 1 edit, ran 1 command").click()
    page.locator(".call summary").first.click()
    expect(page.locator(".typed span")).to_have_text(["echo a &&", "echo b"])
    press(page, "a.py:2")
    expect(page.locator("dialog mark")).to_have_text("<b>2</b>")
    page.keyboard.press("Escape")
    answers(page).locator("strong").select_text()
    press(page, "Explain this.")
    expect(box(page)).to_have_value("> a.py:2\n\nExplain this.")

    page.keyboard.press("Control+.")
    expect(page.locator(".file .diff ins")).to_have_text("+<b>2</b>")
    press(page, "Undo last turn")
    expect(page.get_by_text("No files changed")).to_be_visible()
    expect(answers(page)).to_have_count(0)
    assert (chi.workspace / "a.py").read_text() == "one\ntwo\n"


def test_seven_tabs_follow_one_session_and_the_first_answer_wins(chi, server, visit):
    """A browser allows a host six requests at a time."""
    session = chi.new(approve="ask")
    server.script = [call("write", path="new.txt", content="hello\n"), "Written."]
    pages = [visit(session) for _ in range(7)]
    chi.client.send(session, "Write it")
    for page in pages:
        expect(page.locator(".question ins")).to_have_text("+hello")
    expect(pages[0].get_by_role("navigation").get_by_text("Approval")).to_be_visible()
    expect(pages[-1].get_by_role("button", name="Allow once")).to_be_enabled()
    box(pages[-1]).press("Shift+Tab")
    pages[-1].keyboard.type("1\n")
    for page in pages:
        expect(answers(page)).to_have_text("Written.")
        expect(page.locator(".question")).to_have_count(0)
    assert (chi.workspace / "new.txt").read_text() == "hello\n"


def test_typing_never_answers_an_approval(chi, server, visit):
    session = chi.new(approve="ask")
    server.script = [call("write", path="new.txt", content="hello\n"), "Not written."]
    page = visit(session)
    send(page, "Write it")
    expect(page.get_by_role("button", name="Allow once")).to_be_enabled()
    page.keyboard.type("1 moment, only do step 2 first")
    expect(box(page)).to_have_value("1 moment, only do step 2 first")

    page.locator(".question ins").click()
    page.keyboard.type("2 files, not 1")
    expect(page.get_by_label("Deny, and say why")).to_have_value("2 files, not 1")
    page.keyboard.press("Enter")
    expect(answers(page)).to_have_text("Not written.")
    assert not (chi.workspace / "new.txt").exists()


def slow_double_click(page, name, between):
    """The second click comes after `between()`, when the page has changed under the pointer."""
    page.get_by_role("button", name=name).last.click()
    between()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def test_a_double_click_is_one_action(chi, server, visit):
    session, gate = chi.new(approve="ask"), threading.Event()
    first, second = (call("write", path=name, content="x\n") for name in ("a.txt", "b.txt"))
    server.script = ["Hello.", first, second, Reply("Done.", hold=gate), "Steered."]
    page = visit(session)
    send(page, "Hi")
    expect(answers(page)).to_have_text(["Hello."])
    send(page, "Write them")

    def next_approval():
        expect(page.locator(".question")).to_contain_text("b.txt")
        expect(page.get_by_role("button", name="Allow once")).to_be_enabled()

    slow_double_click(page, "Allow once", next_approval)
    press(page, "Deny")
    eventually(lambda: len(server.requests) == 4)
    box(page).fill("and then stop")
    slow_double_click(page, "Send", lambda: expect(box(page)).to_have_value(""))
    gate.set()
    expect(answers(page).last).to_have_text("Steered.")
    assert [file.name for file in chi.workspace.glob("*.txt")] == ["a.txt"]

    page.keyboard.press("Control+.")
    undone = expect(page.get_by_text("undid: and then stop")).to_be_visible
    slow_double_click(page, "Undo last turn", undone)
    server.script = ["Still here."]
    send(page, "Again")
    expect(answers(page)).to_have_text(["Hello.", "Done.", "Still here."])


def test_nothing_is_lost_or_sent_twice(chi, server, web, visit):
    session, never = chi.new(), threading.Event()
    server.script = ["One.", "Two.", Reply("Cut", hold=never), "Four.", Reply("No", status=400)]
    page = visit(session)
    box(page).fill("first")
    page.reload()
    expect(box(page)).to_have_value("first")

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    page.route("**/line", lose_the_reply, times=1)
    with page.expect_response("**/line"):  # That of the second try.
        box(page).press("Enter")
    expect(answers(page)).to_have_text(["One."])

    web.stop()
    send(page, "second")
    expect(page.get_by_text("Sends when chi web is back").last).to_be_visible()
    page.close()
    web.start()
    page = visit(url=f"{web.url}#/s/{session}")
    expect(answers(page)).to_have_text(["One.", "Two."])

    send(page, "third")
    expect(page.get_by_role("button", name="Stop the turn")).to_be_visible()
    server.wait_for(3)
    send(page, "/queue fourth")
    expect(page.get_by_label("Queued")).to_contain_text("fourth")
    os.kill(chi.pid(session), signal.SIGKILL)
    expect(answers(page)).to_have_text(["One.", "Two.", "Four."])
    assert re.findall("first|second|third|fourth", str(prompts(server))) == [
        *("first", "second", "third", "fourth")
    ]
    never.set()

    send(page, "fifth")
    expect(page.get_by_role("alert").last).to_contain_text("The turn failed")
    expect(box(page)).to_have_value("fifth")


HAS_STOPPED_SCROLLING = """async (log) => {
  const top = log.scrollTop;
  for (const _ of Array(5)) await new Promise(requestAnimationFrame);
  return log.scrollTop === top;
}"""


def test_a_stream_survives_a_reload_and_leaves_the_reader_where_they_are(chi, server, home, visit):
    session, go_on = long_session(chi, 400), threading.Event()
    text = "".join(f"Paragraph *{number}*.\n\n" for number in range(80))
    server.script = [Reply(text, pause=go_on), Reply("Never", hold=threading.Event())]
    page = visit(session)
    expect(answers(page)).to_have_count(12)
    press(page, "Show earlier messages")
    expect(page.get_by_text("Message 150.").first).to_be_attached()
    assert worker_pids(home) == []

    send(page, "Write")
    expect(page.locator("em", has_text="35")).to_be_in_viewport()
    page.reload()
    expect(page.locator("em", has_text="35")).to_be_in_viewport()
    page.get_by_label("Conversation").hover()
    page.mouse.wheel(0, -600)
    expect(page.locator("em", has_text="35")).not_to_be_in_viewport()
    eventually(lambda: page.get_by_label("Conversation").evaluate(HAS_STOPPED_SCROLLING))
    before = page.locator("em", has_text="15").bounding_box()
    go_on.set()
    expect(page.locator(".answer[aria-busy]")).to_have_count(0)
    assert page.locator("em", has_text="15").bounding_box() == pytest.approx(before, abs=1)
    press(page, "Go to the end")
    expect(page.locator("em", has_text="79")).to_be_in_viewport()

    send(page, "Again")
    expect(page.get_by_role("button", name="Stop the turn")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_text("Stopped", exact=True)).to_be_visible()


def test_editing_a_message_branches_or_rewinds(chi, server, visit):
    session = chi.new()
    server.script = lambda request: f"Heard {request.last.split()[-1]}."
    for text in ("apples", "pears"):
        chi.say(session, text)
    page = visit(session)

    def edit(text, way):
        press(page, "Edit message")
        page.get_by_label("Edited message").fill(text)
        page.get_by_role("radio", name=way).check()
        page.get_by_role("dialog").get_by_role("button", name="Send").click()
        expect(answers(page)).to_have_text(["Heard apples.", f"Heard {text}."])

    press(page, "Edit message")
    page.get_by_label("Edited message").fill("  ")
    page.get_by_label("Rewind chat and files").check()
    expect(page.get_by_text("Rewinding will touch no file")).to_be_visible()
    press(page.get_by_role("dialog"), "Send")
    expect(page.get_by_role("alert")).to_contain_text("nothing was changed")
    press(page, "Cancel")
    edit("plums", "Rewind chat only")
    expect(page.get_by_text("/redo")).to_have_count(0)
    assert "pears" in chi.say(session, "/branches")
    edit("figs", "Branch")
    assert session not in page.url and chi.saved(session)["last_prompt"] == "plums"
    page.keyboard.press("Control+.")
    page.get_by_role("tab", name="Tree").click()
    expect(page.locator(".graph circle")).to_have_count(2)
    page.get_by_label("Forks and delegates").get_by_text("apples").click()
    expect(answers(page).last).to_have_text("Heard plums.")


def test_settings_context_and_memories(chi, server, visit):
    session = chi.new()
    chi.say(session, "Plan the trip")
    page = visit(session)
    press(page, "Approval mode")
    page.get_by_role("menuitemradio", name="Allow edits").click()
    expect(page.get_by_label("Approval mode: Allow edits")).to_be_visible()
    press(page, "Model: test:mock")
    page.get_by_role("searchbox").fill("test:other")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Model: test:other")).to_be_visible()

    press(page, "of context")
    expect(page.get_by_text("System prompt")).to_be_visible()
    page.get_by_label("Strategy").select_option("stale")
    press(page, "Save")
    expect(page.get_by_text("llm ctx: stale")).to_be_visible()
    page.get_by_role("tab", name="Memories").click()
    press(page, "New memory")
    page.get_by_label("Name", exact=True).fill("style")
    page.get_by_label("Text", exact=True).fill("Use tabs.")
    press(page, "Save")
    press(page, "Mute style")
    expect(page.get_by_label("Unmute style")).to_be_visible()
    assert chi.saved(session)["muted_memory_names"] == ["style"]
    assert "Use tabs." in chi.here("memory", "show", "style").out
    expect(page.locator(".ran")).to_have_count(0)

    press(page, "Session actions")
    page.get_by_role("menuitem", name="Rename").click()
    page.get_by_label("Title").fill("<i>Lisbon</i>")
    page.keyboard.press("Enter")
    expect(page).to_have_title("<i>Lisbon</i> · chi")
    press(page, "Session actions")
    with page.expect_download() as download:
        page.get_by_role("menuitem", name="Export as Markdown").click()
    assert "Plan the trip" in download.value.path().read_text()


def test_searching_selecting_and_undoing(chi, visit):
    for name in ("ant", "bee", "cat"):
        said = [{"role": "user", "content": name}, {"role": "model", "content": f"{name}-like"}]
        plant(chi, id=name, messages=said)
    page = visit()
    expect(page.locator(".session-card")).to_have_count(3)
    page.keyboard.press("Control+k")
    page.get_by_role("searchbox").fill("BEE-like")
    expect(page.locator("mark")).to_have_text(["bee-like"])
    page.get_by_role("searchbox").fill("")
    rows = page.locator(".session-row")
    page.get_by_label("Select cat").click()
    page.get_by_label("Select ant").click(modifiers=["Shift"])
    press(page.get_by_role("toolbar"), "Archive")
    expect(rows).to_have_count(0)
    press(page, "Undo")
    expect(rows).to_have_count(3)

    press(page, "Delete ant")
    press(page, "Cancel")
    press(page, "Delete bee")
    press(page.get_by_role("dialog"), "Delete")
    expect_toast(page, "Deleted 1 session")
    assert sorted(file.stem for file in chi.sessions_dir.glob("*.json")) == ["ant", "cat"]


def test_a_shell_command_shows_only_what_it_printed(chi, visit):
    page = visit(chi.new())
    for count, line in enumerate(("!echo hi", "!true", "!echo no >&2; false"), 1):
        send(page, line)
        expect(page.locator(".ran > header > .icon")).to_have_count(count)
    for _ in ("live", "stored"):
        expect(page.locator(".ran .output")).to_have_text(["hi", "no"])
        expect(page.locator(".ran .bad")).to_have_text(["exit 1"])
        page.reload()


def test_the_sidebar_gives_way_when_the_window_narrows(visit):
    page = visit()
    for size in (DESK, PHONE, DESK):
        page.set_viewport_size(size)
        expect(page.get_by_role("navigation")).to_be_visible(visible=size is DESK)


PLUGIN = """
def register(chi):
    @chi.command("survey")
    def survey(args, ctx):
        with ctx.progress("Reading") as root, root.child("part one"):
            pass
        count = {"label": "Count", "command": "/turns"}
        ctx.card(title="Found", body="In **two** places", actions=[count])
"""


def test_a_phone_behind_a_base_path(chi, server, serve, visit, tmp_path):
    install_plugin(tmp_path, "survey", PLUGIN)
    server.script = ["```\n" + "wide " * 80 + "\n```\n" + "long" * 80]
    web = serve(public_url="https://chi.example.org/chi/")
    page = visit(url="about:blank")
    page.set_viewport_size(PHONE)
    page.goto(web.link().replace("/#", "/chi/#"))
    box(page).fill("What is this?")
    file = {"name": "dot.png", "mimeType": "image/png", "buffer": png()}
    page.locator("input[type=file]").set_input_files(file)
    expect(page.get_by_alt_text("dot.png")).to_have_js_property("naturalWidth", 4)
    press(page, "Send")
    expect(answers(page)).to_contain_text("longlong")
    assert b"data:image/png" in server.requests[0].body
    expect(page.get_by_label("Conversation")).to_have_js_property("scrollWidth", 390)

    send(page, "/survey")
    expect(page.locator(".node .node")).to_contain_text("part one")
    expect(page.locator(".card strong")).to_have_text("two")
    press(page, "Count")
    expect(page.get_by_label("Output of /turns")).to_contain_text("turn 1: What is this?")
    send(page, "/exit")
    expect_toast(page, "is for the terminal")
    press(page, "Show the sidebar")
    page.get_by_role("link", name="New session").first.click()
    expect(page.get_by_role("navigation")).to_be_hidden()
