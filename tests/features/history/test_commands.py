import json
import re

from chi.client.session import SessionClient
from chi.core.events import Notice
from chi.sessions.sidecar import Sidecar
from tests.support.model_server import ModelServer, Reply, call


def sidecar_file(chi, session, name):
    return json.loads((chi.sessions_dir / session / name).read_bytes())


def test_overrides_are_shown_saved_and_copied_by_a_fork_but_not_by_a_delegate(chi, server):
    chi.configure(models={"mock": {"llm_context_budget_tokens": 64000}})
    bad = chi.run("send", "--new", "--llm-context-budget", "1m", "-m", "Hi")
    assert (bad.code, "64k" in bad.err) == (2, True)
    flags = "--llm-context", "Forget stale", "--wait", "--format", "json"
    session = chi.run("send", "--new", *flags, "-m", "Hi").json["session_id"]

    assert chi.say(session, "/llm-context") == (
        "llm context: stale, forget (the session)\n"
        "  apply:  payoff (llm_context.apply)\n"
        "  budget: 64000 tokens (models: mock)\n"
        "  this session's own: strategy stale, forget"
    )
    assert chi.say(session, "/llm-context apply payoff").endswith(
        "strategy stale, forget; apply payoff\n(no change to what the next turn runs under)"
    )
    assert chi.run("send", session, "--wait", "-m", "/llm-context budget off apply never").code
    own = {"strategy": ["stale", "forget"], "apply": "payoff"}
    assert chi.saved(session)["llm_context"] == own
    assert chi.saved(chi.client.fork(session))["llm_context"] == own

    chi.kill(session)
    server.script = [call("delegate", task="Help."), "ok"]
    chi.say(session, "Get help.")
    assert "[#t1]" in server.requests[-1].last
    records = [json.loads(path.read_bytes()) for path in chi.sessions_dir.glob("*.json")]
    assert [record["llm_context"] for record in records if record["delegate"]] == [None]

    assert "own: none (follows the model" in chi.say(session, "/llm-context reset")
    assert chi.saved(session)["llm_context"] is None
    assert "- stale on: 0 reads already superseded" in chi.say(
        session, "/llm-context strategy stale"
    )


def test_stats_add_up_across_workers_and_context_shows_the_window(chi, server):
    server.script = [
        Reply(status=503),
        Reply(tools=[("execute", {"command": "true"}), ("read", {"path": "no"})], usage=(2000, 30)),
        Reply("One.", usage=(2100, 10)),
        Reply("Tw", usage=(2200, 200), finish="length"),
    ]
    session = chi.new()
    assert "system prompt" in chi.say(session, "/context")
    chi.say(session, "First.")
    chi.kill(session)
    chi.say(session, "Second.")

    shown = chi.say(session, "/stats")

    rows = [row for row in shown.splitlines() if not row.startswith(("gen lat", "speed", "memory"))]
    assert rows == [
        "turns:            2",
        "tool calls:       2 (1 errors)",
        "  by tool:        execute=1, read=1",
        "iterations:       3",
        "tokens in/out:    6300/240 (all requests, server-reported)",
        "cancellations:    0",
        "retries:          1",
        "thinking cuts:    0",
        "output cap hits:  1",
        "context used:     2400 tokens (7.5%)",
        "context window:   32000 tokens (default)",
        "llm context:      none (llm_context.strategy); apply payoff (llm_context.apply); "
        "budget off (llm_context.budget_tokens)",
        "served model:     mock",
    ]
    assert chi.run("sessions", "stats", session[:8]).out == shown + "\n"
    saved = sidecar_file(chi, session, "analytics.json")
    assert chi.run("sessions", "stats", session, "--format", "json").json == saved
    turn, tool = saved["turn_records"][0], saved["tool_records"][1]
    assert (turn["status"], turn["prompt_tokens_sum"], turn["context_used_tokens"]) == (
        "completed",
        4100,
        2110,
    )
    assert (tool["id"], tool["tool"], tool["status"]) == (f"{turn['id']}:1:2", "read", "error")

    filling = chi.say(session, "/context")
    parts = dict(re.findall(r"^  (\w\D*?)(?: \(\d+\))? +([\d,]+) +[\d.]+%", filling, re.MULTILINE))
    assert list(parts) == ["system prompt", "tools", "history", "tool outputs", "free"]
    assert abs(sum(int(n.replace(",", "")) for n in parts.values()) - 32000) <= 2
    assert "\n    base " in filling


def test_recaps_come_on_request_or_for_an_idle_terminal_but_never_for_a_script(chi, server):
    chi.configure(recap={"inactivity": 0})
    server.script = lambda request: "It is\nabout trees." if "recap now" in request.last else "ok"
    session = chi.new()
    assert chi.say(session, "/recap") == "nothing to recap yet"
    with chi.client.events(session):
        for _ in range(3):
            chi.say(session, "Trees?")
        chi.say(session, "/stats")
    assert len(server.requests) == 3

    assert [chi.say(session, "/recap") for _ in range(2)] == ["It is about trees."] * 2
    assert len(server.requests) == 4
    assert "tools" not in server.requests[-1].json
    assert sidecar_file(chi, session, "analytics.json")["side_calls"]["generations"] == 1
    assert "It is about trees." in chi.run("sessions", "list").out

    with ModelServer(["From elsewhere."]) as other:
        chi.configure(recap={"base_url": other.url, "model": "small"})
        terminal = SessionClient(Sidecar(session), attended=True)
        stream = terminal.follow()
        terminal.send("More trees?")
        notice = next(e for e in stream if isinstance(e, Notice) and "recap" in e.text)
        terminal.detach()
    assert (notice.text, other.requests[0].json["model"]) == ("recap: From elsewhere.", "small")
    assert sidecar_file(chi, session, "recap.json")["text"] == "From elsewhere."
