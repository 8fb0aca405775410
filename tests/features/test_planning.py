from chi.client.view.items import Plan
from chi.client.view.stored import all_items
from chi.sessions import store
from tests.support.agent import last_results
from tests.support.model_server import Reply, call

STEPS = ["Sort the values", "Run the tests"]


def answer(chi, session, outcome, *options, text=""):
    sent = chi.client.answer(session, outcome.question["id"], *options, text=text)
    return chi.client.wait(sent, timeout=60)


def test_the_model_reads_until_its_plan_is_approved_and_the_steps_outlive_compaction(chi, server):
    write = ("write", {"path": "a.txt", "content": "x"})
    commands = [("execute", {"command": line}) for line in ("CHI_SANDBOX=off touch b", "ls")]
    server.script = [
        "Hello.",
        Reply(tools=[write, ("delegate", {"task": "write it"}), *commands]),
        call("plan", steps=["Guess"]),
        call("plan", steps=[f"{n}. {step}" for n, step in enumerate(STEPS, 1)]),
        Reply(tools=[write, ("plan", {"done": 1})]),
        "Half done. " * 400,
    ]
    session = chi.new()
    chi.say(session, "hi")
    assert '"plan"' not in server.requests[0].body.decode()

    asked = chi.ask(session, "/plan mend the median")
    refused = ["plan mode only reads" in result for result in last_results(server.requests[2])]
    assert refused == [True, True, True, False] and not list(chi.workspace.iterdir())
    asked = answer(chi, session, asked, text="be specific")
    assert "They said: be specific" in last_results(server.requests[3])[0]
    assert asked.question["text"] == "1. Sort the values\n2. Run the tests"
    assert answer(chi, session, asked, "y").status == "answered"
    assert (chi.workspace / "a.txt").exists()
    assert Plan("plan", False, tuple(STEPS), 1) in all_items(store.load(store.resolve(session)))

    for _ in range(3):
        chi.say(session, "more")
    server.script = ["A summary."]
    assert "compacted" in chi.say(session, "/compact")
    chi.say(session, "go on")
    assert "1. Sort the values (done)\\n2. Run the tests" in server.requests[-1].body.decode()


def test_steps_written_as_an_answer_are_a_plan_too(chi, server):
    refused = [call("write", path="a", content=""), "Sorry, I can't."]
    server.script = [*refused, "I would:\n\n1. **Sort** the values\n2. Run the tests"]
    session = chi.new()
    asked = chi.ask(session, "/plan mend it")
    assert answer(chi, session, asked, "Keep planning").status == "answered"
    assert chi.say(session, "/plan show") == "1. Sort the values\n2. Run the tests"
    assert len(server.requests) == 3 and "numbered list" in server.requests[-1].last

    chi.say(session, "/plan off")
    assert chi.ask(session, "again").status == "answered"
    assert "plan mode is off" in server.requests[-1].body.decode()
