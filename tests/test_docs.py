import re

import pytest

from chi.core import events
from tests.support.reference import DOCS, PAGES

README = DOCS.parent / "README.md"


@pytest.mark.parametrize("name", PAGES)
def test_the_references_are_current(name):
    assert (DOCS / name).read_text() == PAGES[name](), "run python -m tests.support.reference"


def test_every_link_leads_somewhere():
    broken = []
    for page in (README, *DOCS.glob("*.md")):
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readme_lists_every_page():
    assert [
        one.name for one in DOCS.glob("*.md") if f"docs/{one.name}" not in README.read_text()
    ] == []


def test_every_event_and_field_is_documented():
    rows = (DOCS / "scripting.md").read_text().splitlines()
    for name, kind in events.Event._kinds.items():
        if kind is not events.Attached:
            [row] = [
                row for row in rows if row.startswith("|") and f"`{name}`" in row.split("|")[1]
            ]
            assert [field for field in kind.__annotations__ if f"`{field}`" not in row] == []
