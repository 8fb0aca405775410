import pytest
from playwright.sync_api import expect

from chi.services.desktop import clips
from tests.support.harness import eventually
from tests.support.web import CHROMIUM

SELECTED = "PAY-7 failed\n<b>at 09:00</b>"


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_selection_goes_as_a_message_a_note_and_a_broadcast(chi, web, visit):
    session = chi.new()
    chi.say(session, "Look into PAY-7")
    page = visit(url=web.link(f"/desktop/{clips.keep(SELECTED)}"))
    text, results = page.get_by_label("Text", exact=True), page.locator(".results")
    expect(text).to_have_value(SELECTED)
    page.reload()
    expect(text).to_have_value(SELECTED)
    expect(page.get_by_role("checkbox", name="Look into")).to_be_checked()

    page.keyboard.press("Control+Enter")
    expect(results).to_contain_text("note delivered")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Tick a session")
    page.keyboard.press("Control+b")
    expect(results).to_contain_text("delivered: shares")
    page.get_by_label("Folder of the new session").fill("/no/such/folder")
    page.get_by_label("Message").fill("Why?")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("/no/such/folder")
    page.get_by_label("Folder of the new session").fill(str(chi.workspace))
    page.get_by_role("button", name="Send").click()
    expect(results).to_contain_text("message sent")

    chi.server.wait_for(2)
    assert chi.server.requests[1].last == "> PAY-7 failed\n> <b>at 09:00</b>\n\nWhy?"
    chi.say(session, "News?")
    assert chi.server.requests[-1].body.count(b"<b>at 09:00</b>") == 2


def test_a_selection_is_never_a_command(chi, web):
    session = chi.new()

    assert web.post(f"sessions/{session}/desktop/message", text="!touch ran").status_code == 202

    eventually(lambda: chi.saved(session)["last_turn"])
    assert chi.server.requests[0].last == "!touch ran"
    assert not (chi.workspace / "ran").exists()
    assert web.post(f"sessions/{session}/desktop/note", text=" ").status_code == 400
    assert "limit" in web.post(f"sessions/{session}/desktop/note", text="x" * 300_000).text
    assert web.http.delete("/api/desktop/clips/web-token").status_code == 404
