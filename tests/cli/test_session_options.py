from tests.support.harness import eventually
from tests.support.model_server import call, run


def offered(request):
    return [tool["function"]["name"] for tool in request.json.get("tools", ())]


def test_no_tools_and_a_system_prompt_send_those_two_messages_and_nothing_else(chi):
    (chi.workspace / "AGENTS.md").write_text("Use tabs.")
    (chi.workspace / "role.md").write_bytes("\ufeffBe terse.\r\n".encode())

    result = chi.run("-p", "hi", "--non-interactive", "--no-tools", "--system", "@role.md")

    [request] = chi.server.requests
    assert (result.code, result.out) == (0, "ok\n")
    assert "tools" not in request.json
    assert request.messages == [
        {"role": "system", "content": "Be terse."},
        {"role": "user", "content": "hi"},
    ]


def test_the_choices_are_enforced_and_outlive_a_worker_and_a_fork(chi):
    session = chi.new(tools=["read,task_l*", "web_fetch"], append_system="Answer in French.")
    chi.server.script = [
        run("touch made"),
        call("more_tools", name="execute", command="touch made"),
    ]
    chi.server.script.append("non")

    chi.say(session, "go")
    chi.say(chi.client.fork(session), "again")

    assert not (chi.workspace / "made").exists()
    assert "execute is not allowed in this session" in chi.server.requests[2].last
    for request in chi.server.requests:
        assert offered(request) == ["read", "web_fetch", "more_tools"]
        assert request.messages[0]["content"].endswith("\nAnswer in French.")
    assert chi.here("prompt", session).out.endswith("\nAnswer in French.\n")


def test_a_delegate_has_its_parents_tools_and_chis_prompt(chi):
    def is_child(request):
        return request.messages[0]["content"] != "Boss."

    chi.server.script = lambda request: "done" if request.index else call("delegate", task="look")

    chi.say(chi.new(tools=["read", "delegate"], system="Boss."), "go")

    child = eventually(lambda: next(filter(is_child, chi.server.requests), None))
    assert "read" in offered(child) and set(offered(child)) <= {"read", "delegate"}


def test_a_misspelled_tool_fails_before_the_model_is_asked(chi):
    outcome = chi.ask(chi.new(tools=["raed"]), "go")

    assert outcome.status == "failed" and "did you mean read?" in outcome.detail
    assert not chi.server.requests


def test_a_missing_prompt_file_and_a_contradiction_are_usage_errors(chi):
    missing = chi.here("send", "--new", "-m", "hi", "--system", "@gone.md")
    both = chi.here("send", "--new", "-m", "hi", "--no-stdin", "--tools", "read", "--no-tools")

    assert missing.code == 2 and "could not read gone.md" in missing.err
    assert both.code == 2 and "can't be used together" in both.err
