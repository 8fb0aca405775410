"""The page drops nothing that was typed or attached, and says only what happened."""

import threading

from playwright.sync_api import expect

from benchmarks.bench import long_session
from chi.client import web_access
from chi.client.session import SessionClient
from chi.core import paths
from chi.sessions.sidecar import Sidecar
from tests.frontends.web.test_routes import png
from tests.support.model_server import Reply, call, run
from tests.support.page import answers, box, expect_toast, needs_chromium, open_tab, press, send
from tests.support.records import plant

pytestmark = needs_chromium


def choose(page, name="dot.png", kind="image/png"):
    file = {"name": name, "mimeType": kind, "buffer": png()}
    page.locator("input[type=file]").set_input_files(file)


def test_the_start_screen_keeps_text_images_and_the_model(chi, server, visit):
    server.script = ["A dot.", "The same dot."]
    page = visit()
    press(page, "test:mock")
    page.get_by_role("searchbox").fill("test:other")
    page.keyboard.press("Enter")
    box(page).fill("What is")
    choose(page)
    page.keyboard.type(" this?")
    choose(page, "paper.pdf", "application/pdf")
    expect_toast(page, "Can't attach paper.pdf")
    page.reload()
    expect(box(page)).to_have_value("What is this?")
    expect(page.get_by_alt_text("dot.png")).to_have_js_property("naturalWidth", 4)
    assert list(chi.sessions_dir.glob("*.json")) == []

    box(page).press("Enter")
    expect(answers(page)).to_have_text(["A dot."])
    assert server.requests[0].json["model"] == "other"

    box(page).press("ArrowUp")
    expect(box(page)).to_have_value("What is this?")
    choose(page)
    press(page, "Remove dot.png")
    choose(page)
    box(page).press("Enter")
    expect(answers(page)).to_have_count(2)
    assert server.requests[1].body.count(b"data:image/png") == 2


CARRYING = """([name, type, bytes, text]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], name, { type }));
  if (text) data.setData("text/plain", text);
  return data;
}"""
# Both return whether the page left the event to the browser.
PASTE = """(target, clipboardData) => target.dispatchEvent(
  new ClipboardEvent("paste", { clipboardData, bubbles: true, cancelable: true }))"""
DROP = """(target, dataTransfer) => ["dragover", "drop"].map((kind) => target.dispatchEvent(
  new DragEvent(kind, { dataTransfer, bubbles: true, cancelable: true })))"""


def test_a_pasted_or_dropped_image_is_attached(chi, server, visit):
    def carrying(name, kind="image/png", text=""):
        return page.evaluate_handle(CARRYING, [name, kind, list(png()), text])

    page = visit(chi.new())
    box(page).fill("Compare")
    beside_the_box = page.get_by_label("Conversation")

    assert box(page).evaluate(PASTE, carrying("pasted.png")) is False
    assert box(page).evaluate(PASTE, carrying("cells.png", text="1\t2")) is True
    assert beside_the_box.evaluate(DROP, carrying("dropped.png")) == [False, False]
    assert beside_the_box.evaluate(DROP, carrying("paper.pdf", "application/pdf")) == [False, False]

    expect_toast(page, "Can't attach paper.pdf")
    page.reload()
    shown = page.locator(".composer img")
    expect(shown).to_have_count(2)
    assert [one.get_attribute("alt") for one in shown.all()] == ["pasted.png", "dropped.png"]
    box(page).press("Enter")
    expect(answers(page)).to_have_count(1)
    assert server.requests[0].body.count(b"data:image/png") == 2


def test_a_message_that_did_not_run_comes_back_as_typed(chi, server, visit):
    (chi.workspace / "a.txt").write_text("inside\n")
    fail = threading.Event()
    server.script = [
        Reply("Never", hold=threading.Event()),
        Reply("No", status=400, hold=fail),
        "Fine.",
    ]
    page = visit(chi.new())
    send(page, "Start")
    server.wait_for(1)
    page.locator(".log .bubble").select_text()
    expect(page.get_by_role("toolbar")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("toolbar")).to_be_hidden()
    send(page, "a steer")
    expect(page.get_by_label("Queued")).to_contain_text("a steer")
    page.keyboard.press("Escape")
    expect(box(page)).to_have_value("a steer")
    assert len(server.requests) == 1

    send(page, "Read @a.txt")
    server.wait_for(2)
    fail.set()
    expect(box(page)).to_have_value("Read @a.txt")
    expect(page.get_by_role("button", name="Dismiss")).to_be_visible()
    send(page, "Read @a.txt, please")
    expect(answers(page)).to_have_text(["Fine."])
    send(page, "/tmp is full, what can I delete?")
    expect(answers(page)).to_have_count(2)
    expect(page.get_by_role("button", name="Send again")).to_have_count(0)


def test_a_failed_turn_and_a_queued_command_come_back_whole(chi, server, visit):
    go_on = threading.Event()
    server.script = [Reply("", hold=go_on), Reply("No", status=400)]
    page = visit(chi.new())
    choose(page)
    send(page, "first")
    server.wait_for(1)
    with_secret = f"!login ghp_{'a1B2c3' * 6}"
    send(page, f"/queue {with_secret}")
    expect(page.get_by_label("Queued")).to_contain_text("!login")
    expect(page.get_by_label("Queued")).not_to_contain_text(with_secret)
    press(page, "Take back")
    expect(box(page)).to_have_value(with_secret)
    send(page, "second")
    expect(page.get_by_label("Queued")).to_contain_text("second")
    go_on.set()
    expect(box(page)).to_have_value("first\n\nsecond")
    expect(page.get_by_role("button", name="Remove dot.png")).to_be_visible()


def test_a_command_that_another_front_end_queued_shows_until_it_runs(chi, server, visit):
    go_on = threading.Event()
    server.script = [Reply("Done.", hold=go_on)]
    page = visit(session := chi.new())
    send(page, "first")
    server.wait_for(1)
    SessionClient(Sidecar(session), "tui:1").submit("/queue /read-only on")
    expect(page.get_by_label("Queued")).to_contain_text("/read-only on")
    page.reload()
    expect(page.get_by_label("Queued")).to_contain_text("/read-only on")
    go_on.set()
    expect(page.get_by_text("read-only is on")).to_be_visible()
    expect(page.get_by_label("Queued")).to_have_count(0)


def test_a_parents_follow_up_leaves_the_queue_as_it_joins_the_turn(chi, server, visit):
    go_on = threading.Event()
    server.script = [Reply(tools=run("true").tools, hold=go_on), Reply(hold=threading.Event())]
    chi.client.send(session := chi.new(), "first")
    server.wait_for(1)
    parent = SessionClient(Sidecar(session), "delegate:3f2a")
    parent.send("a follow-up", source="parent_agent", origin="delegate")
    page = visit(session)
    expect(page.get_by_label("Queued")).to_contain_text("a follow-up")

    go_on.set()

    assert "a follow-up" in server.wait_for(2).last
    expect(page.get_by_label("Queued")).to_have_count(0)


def test_what_waits_in_a_stopped_session_is_taken_back_without_running(chi, server, visit):
    server.script = [Reply(hold=threading.Event())]
    page = visit(session := chi.new())
    send(page, "first")
    server.wait_for(1)
    send(page, "/queue !touch a")
    expect(page.get_by_label("Queued")).to_contain_text("!touch a")
    chi.client.stop(session)
    expect(page.get_by_role("button", name="Resume")).to_be_visible()

    press(page, "Take back")

    expect(box(page)).to_have_value("!touch a")
    expect(page.get_by_label("Queued")).to_have_count(0)
    assert not chi.pid(session) and not (chi.workspace / "a").exists()


def test_a_slow_command_is_seen_and_stopped_and_the_draft_never_joins_one(chi, server, visit):
    page = visit(chi.new())
    send(page, "!sleep 600")
    expect(page.get_by_label("Running turn")).to_contain_text("Running !sleep 600")
    send(page, "/queue !touch a")
    expect(page.get_by_label("Queued")).to_contain_text("!touch a")
    box(page).fill("touch b")

    press(page, "Stop the turn")

    expect(page.get_by_text("the command was canceled")).to_be_visible()
    expect(box(page)).to_have_value(" !touch a\n\ntouch b")
    box(page).press("Enter")
    expect(answers(page)).to_have_count(1)
    assert server.requests[0].last.endswith("!touch a\n\ntouch b")
    assert not (chi.workspace / "a").exists() and not (chi.workspace / "b").exists()


def test_a_failed_message_is_known_by_its_id_and_not_by_its_text(chi, server, visit):
    server.script = ["Fine.", Reply("No", status=400), Reply("No", status=400), "Fine again."]
    page = visit(session := chi.new())
    send(page, "Same words")
    expect(answers(page)).to_have_text(["Fine."])
    chi.ask(session, "Same words")
    press(page, "Dismiss")
    expect(page.get_by_role("button", name="Send again")).to_have_count(0)
    expect(box(page)).to_have_value("")

    send(page, "/tmp is ful")
    expect(box(page)).to_have_value("/tmp is ful")
    send(page, "/turns")
    expect(page.get_by_label("Output of /turns")).to_be_visible()
    expect(page.get_by_role("button", name="Send again")).to_be_visible()
    send(page, "/tmp is full")
    expect(answers(page).last).to_have_text("Fine again.")
    assert not Sidecar(session).returned.exists()


def test_memories_and_notes_are_saved_only_as_meant(chi, server, visit):
    written = {"name": "likes", "scope": "system", "content": "Tea.", "description": "Their drink"}
    server.script = [call("memory_write", **written), "Noted."]
    page = visit(chi.new())
    open_tab(page, "Memories")
    send(page, "Remember that I like tea")
    expect(page.get_by_role("button", name="Their drink")).to_be_visible()
    page.locator(".work > summary").click()
    page.locator(".call summary").click()
    expect(page.locator(".arguments dd")).to_have_text(list(written.values()))

    def save(**fields):
        for label, value in fields.items():
            page.get_by_role("dialog").get_by_label(label).fill(value)
        press(page.get_by_role("dialog"), "Save")

    press(page, "New memory")
    save(Name="index", Description="How to indent", Text="Use tabs.")
    expect(page.get_by_role("alert")).to_contain_text("another name")
    assert not any("Use tabs" in file.read_text() for file in paths.memories_dir().rglob("*.md"))
    save(Name="a/b")
    expect(page.get_by_role("alert")).to_contain_text("invalid memory name")
    save(Name="style")
    press(page, "How to indent")
    page.get_by_role("dialog").get_by_label("Text").fill("Cancelled.")
    press(page, "Cancel")
    press(page, "How to indent")
    save(Description="")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_text("How to indent")).to_have_count(0)
    assert "Use tabs." in chi.here("memory", "show", "style").out

    open_tab(page, "Context")
    for name, models, state in (("tests", "*", "Sent to this model"), ("qwen", "q*", "Not sent")):
        press(page, "Add a note")
        save(Name=name, Text=f"models: {models}\nRun the tests.")
        expect(page.locator(".opens", has_text=f"model_notes_{name}")).to_contain_text(state)


def test_the_list_says_what_happened_and_a_hit_opens_its_message(chi, web, visit):
    long_session(chi, 120)
    for name, parent in (("root", None), ("middle", "root"), ("leaf", "middle")):
        plant(chi, id=name, parent_id=parent, messages=[{"role": "user", "content": name}])
    chi.new()
    (chi.sessions_dir / "torn.json").write_text("{")
    page = visit(url=web.link("/sessions"))
    expect(page.get_by_text("Not listed")).to_contain_text("torn")
    press(page, "Archive New session")
    expect_toast(page, "Deleted 1 empty session")
    web.http.delete("/api/sessions/middle")
    press(page, "Archive root")
    expect_toast(page, "Archived 1 session, with 1 fork or delegate")

    page.get_by_label("Archived", exact=True).check()
    page.get_by_role("searchbox").fill('"Message 20."')
    page.keyboard.press("Enter")
    expect(page.locator(".found")).to_contain_text("Message 20.")
    expect(page.locator(".found")).to_be_in_viewport()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value('"Message 20."')
    expect(page.get_by_label("Archived", exact=True)).to_be_checked()

    # Keys need no element, so they are safe if the list's own refresh has ended the page first.
    page.get_by_role("searchbox").focus()
    web_access.token(renew=True)
    page.keyboard.type("again")
    expect(page.get_by_text("Sign in to chi")).to_be_visible()
    page.goto(web.link())
    expect(box(page)).to_be_visible()


def test_denied_and_stopped_commands_did_not_run(chi, server, visit):
    server.script = [run("touch a"), run("touch b")]
    page = visit(chi.new(approve="ask"))
    send(page, "Go")
    press(page, "Deny")
    expect(page.locator(".question")).to_contain_text("touch b")
    page.get_by_label("Deny, and say why").fill("not b either")
    press(page, "Stop the turn")
    expect(box(page)).to_have_value("not b either")
    expect(page.locator(".work > summary")).to_have_text("1 call denied, 1 call stopped")
