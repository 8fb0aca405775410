"""What a person does on the page, for Playwright."""

import pytest
from playwright.sync_api import expect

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


def open_tab(page, name):
    if not page.get_by_role("tablist").is_visible():
        press(page, "tasks and tree")
    page.get_by_role("tab", name=name).click()
