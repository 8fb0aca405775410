import pytest

from chi.core.paths import bundled
from chi.plugin.testing import load
from tests.support.agent import git

JIRA = {"name": "Jira", "prefix": "PAY", "base_url": "https://j.test/"}
ISSUE = {"name": "Issue", "pattern": r"#(\d+)", "url": "https://{host}/{repo}/issues/{1}"}


def linked(answer, *sources, **settings):
    folder = bundled("plugins") / "source_links"
    with load(folder, settings={"sources": list(sources), **settings}) as plugin:
        return plugin.fire("after_turn", status="completed", display=answer).display, plugin.notices


def test_references_are_linked_outside_code_and_links():
    rest = " `PAY-2` [PAY-3](x) https://j.test/PAY-4 pay-5 REPAY-6\n```\nPAY-1\n```\n"

    shown, notices = linked(f"PAY-1,{rest}PAY-1", JIRA)

    link = "[PAY-1](https://j.test/PAY-1)"
    assert shown == f"{link},{rest}{link}"
    assert notices == [
        "sources: Jira PAY-1 → https://j.test/PAY-1, Jira PAY-2 → https://j.test/PAY-2"
    ]


def test_the_settings():
    assert linked("PAY-1 PAY-2 PAY-3", JIRA, max=1)[1][0].endswith("/PAY-1, and 2 more")
    assert linked("pay-1", JIRA | {"case_insensitive": True}, note=False) == (
        "[pay-1](https://j.test/pay-1)",
        [],
    )
    assert linked("x" * 20_000 + " PAY-1", JIRA)[1] == []


def test_placeholders_are_encoded_and_must_be_filled():
    wiki = {"pattern": r"wiki<(?<page>[^>]+)?>", "url": "https://w.test/{page}"}

    assert linked("wiki<a b/c)> wiki<>", wiki)[0] == (
        "[wiki<a b/c)>](https://w.test/a%20b%2Fc%29) wiki<>"
    )


@pytest.mark.parametrize(
    "remote",
    ["git@g.test:team/app.git", "https://me:key@g.test/team/app", "ssh://g.test:2/team/app"],
)
def test_the_remote_gives_host_and_repository(workspace, monkeypatch, remote):
    monkeypatch.chdir(workspace)
    git(workspace, "init")
    git(workspace, "remote", "add", "origin", remote)

    assert linked("#7", ISSUE)[0] == "[#7](https://g.test/team/app/issues/7)"
    assert linked("#7", ISSUE | {"remote_host": "other.test"}, ISSUE | {"remote": "up"})[0] == "#7"


def test_a_bad_source_is_named_and_the_others_work():
    slow = {"pattern": "(a|aa)+$", "url": "x"}

    shown, notices = linked("a" * 80 + "! PAY-1", "PAY", {"pattern": "(", "url": "x"}, slow, JIRA)

    assert shown.endswith("(https://j.test/PAY-1)")
    assert [notice[:8] for notice in notices] == ["source 1", "source 2", "source 3", "sources:"]
