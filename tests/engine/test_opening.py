import subprocess
import time

from tests.support.model_server import call


def head(request):
    return request.json["messages"][0], request.json["tools"]


def first_message(request):
    return request.json["messages"][1]["content"]


def test_sessions_of_any_project_send_the_same_prompt_and_tools(chi, server, workspace, tmp_path):
    other = tmp_path / "other"
    (other / "src").mkdir(parents=True)
    subprocess.run(["git", "init", "-qb", "trunk", other], check=True)
    (other / "new.txt").touch()

    sessions = [chi.new(), chi.new(), chi.new(dir=other / "src")]
    for session in sessions:
        chi.say(session, "Hi")

    one, two, three = server.requests
    assert one.body == two.body
    assert head(one) == head(three)
    assert first_message(one).endswith(f"{time.strftime('%F')}. Folder: {workspace}]\n\nHi")
    assert f"src (git checkout at {other}, branch trunk, 1 changed file)]" in first_message(three)
    assert chi.saved(sessions[0])["messages"][1]["content"] == "Hi"
    assert "Session facts" not in chi.here("sessions", "show", sessions[0]).out


def test_the_facts_stay_as_they_were_sent_and_a_new_day_is_told_later(chi, server, workspace):
    session = chi.new()
    chi.say(session, "Hi")
    chi.kill(session)
    subprocess.run(["git", "init", "-q", workspace], check=True)
    record = chi.sessions_dir / f"{session}.json"
    today = time.strftime("%F")
    record.write_text(record.read_text().replace(today + '"', '2020-01-01"'))

    chi.say(session, "Again")

    before, after = server.requests
    assert after.json["messages"][:2] == before.json["messages"]
    assert after.last.startswith(f"[Today is {today}.]\n\nAgain\n\n[SYSTEM: git has changed")


def test_an_emptied_conversation_gets_new_facts(chi, server, workspace):
    session = chi.new()
    chi.say(session, "Hi")
    subprocess.run(["git", "init", "-qb", "feat", workspace], check=True)
    chi.say(session, "/undo")
    chi.say(session, "Hi")
    assert [b"branch feat" in request.body for request in server.requests] == [False, True]


def test_forks_and_delegates_share_the_prefix(chi, server):
    server.script = [call("more_tools", name="delegate", arguments={"task": "Count"}), "ok"]
    session = chi.new()
    chi.say(session, "Hi")
    server.wait_for(3)
    chi.say(chi.client.fork(session), "Forked")

    first = server.requests[0]
    (delegate,) = (each for each in server.requests if first_message(each).endswith("Count"))
    (fork,) = (each for each in server.requests if each.last.endswith("Forked"))
    assert head(first) == head(delegate) == head(fork)
    assert "Another session gave you this task" in first_message(delegate)
    assert first_message(fork) == first_message(first)
