"""What a person does on the page, for Playwright."""

import pytest
from playwright.sync_api import expect

from tests.support.harness import eventually
from tests.support.web import CHROMIUM

needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=30_000)


def box(page):
    return page.get_by_label("Message", exact=True)


def send(page, text):
    box(page).fill(text)
    box(page).press("Enter")


def press(page, name):
    page.get_by_role("button", name=name).last.click()


def answers(page):
    return page.locator(".turn > .answer .prose")


# A toast leaves after three seconds, which a test on a loaded machine could miss.
RECORD_TOASTS = """
window.toasted = [];
new MutationObserver((changes) => {
  for (const { target, addedNodes } of changes) {
    if (target.matches?.(".toasts")) addedNodes.forEach((one) => toasted.push(one.textContent));
  }
}).observe(document, { subtree: true, childList: true });
"""


def expect_toast(page, text):
    """Wait until a toast has said this, and then close those that are still shown."""
    eventually(lambda: any(text in said for said in page.evaluate("toasted")))
    page.evaluate("document.querySelectorAll('.toast').forEach((toast) => toast.click())")
    assert page.locator(".toast", has_text=text).count() == 0


def open_tab(page, name):
    if not page.get_by_role("tablist").is_visible():
        press(page, "tasks and tree")
    page.get_by_role("tab", name=name).click()
