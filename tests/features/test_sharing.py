import pytest
from PIL import Image

from chi.core.messages import USER, Message
from chi.sessions.record import Record
from chi.sessions.titles import title_of
from tests.support.memories import system_text
from tests.support.model_server import call, run


@pytest.mark.parametrize(
    ("prompts", "title"),
    [
        (["Hi there!", "Why is the median wrong?", "thanks"], "Why is the median wrong?"),
        (["yes", "修正して"], "修正して"),
        (["hello"], "hello"),
        (['See @a\n\n<file path="a">\nx\n</file>'], "See @a"),
        (["words " * 40], "words " * 9 + "words…"),
    ],
)
def test_a_title_is_the_first_real_request(prompts, title):
    messages = [Message(USER, text) for text in prompts]
    assert title_of(Record("a", "m", "/", messages=messages, first_preview=prompts[0])) == title


def test_titles_show_in_lists_and_change_with_or_without_a_worker(chi):
    session = chi.new()
    for text in ("hi", "Mend the median", "thanks"):
        chi.say(session, text)
    fork = chi.client.fork(session)
    assert [one.title for one in chi.client.list(all_projects=True)] == ["Mend the median"] * 2

    assert chi.here("sessions", "rename", session, "Leeks", "first").code == 0
    assert chi.here("sessions", "rename", fork[:8], "Beans").code == 0 and not chi.pid(fork)
    assert chi.say(session, "/rename") == "title: Leeks first"
    for command in (["list"], ["tree"], ["search", "median"], ["search", "leeks"]):
        assert "Leeks first" in chi.here("sessions", *command).out, command
    assert chi.here("sessions", "list", "--format", "json").json[0]["title"] == "Beans"
    assert chi.here("sessions", "rename", fork, " ").code == 2


def test_an_export_is_clean_and_self_contained(chi, server, workspace):
    answer = "**Done** <script>x</script> ![a](http://example.invalid/a.png)\n\n```py\ncut off"
    server.script = [run("echo '<b>leeks'; exit 3"), answer]
    Image.new("RGB", (2, 2)).save(workspace / "shot.png")
    session = chi.new()
    assert "nothing has been said" in chi.here("sessions", "export", session).err
    chi.say(session, "Count <i>crops", images=[workspace / "shot.png"])

    head = "## User\n\nCount <i>crops\n\nAttached: `shot.png`\n\n## chi\n\n"
    assert chi.here("sessions", "export", session).out.endswith(f"{head}{answer}\n```\n")
    with_calls = chi.here("sessions", "export", session, "--tools").out
    assert "**execute** `echo '<b>leeks'; exit 3` (exit 3)\n\n```\n<b>leeks\n```" in with_calls

    assert chi.say(session, "/export my chat.html --tools").endswith("my chat.html")
    page = (workspace / "my chat.html").read_text()
    assert "<strong>Done</strong>" in page and "&lt;b&gt;leeks" in page
    assert page.count("src=") == page.count('src="data:image/png;base64,') == 1
    assert not any(tag in page for tag in ("<script", "<i>", "<b>leeks"))
    assert "exists" in chi.here("sessions", "export", session, "-o", "my chat.html").err
    names = [chi.say(session, "/export").rpartition("/")[2] for _ in range(2)]
    assert names == ["chi-count-i-crops.md", "chi-count-i-crops-2.md"]


def test_init_cost_and_part_of_a_models_name(chi, server):
    server.models = ("mock", "leek-7b", "leek-70b", "Bean-Coder-3b")
    server.script = [call("write", path="AGENTS.md", content="Use tabs."), "Written."]
    session = chi.new()
    assert chi.say(session, "/init") == "Written."
    assert "Write AGENTS.md" in server.requests[0].last
    chi.say(session, "next")
    assert "Use tabs." in system_text(server.requests[-1])

    assert chi.say(session, "/cost").startswith("cost:             none reported")
    assert chi.say(session, "/model coder") == "runtime model set to test:Bean-Coder-3b"
    assert "2 models match 'leek'" in chi.ask(session, "/model leek").detail
    assert chi.say(session, "/model leek-7b").endswith("leek-7b")
