"""Hooks and `ctx`, in a real worker."""

import json
import re
import threading

from PIL import Image

from tests.support.harness import eventually
from tests.support.model_server import Reply, call, run
from tests.support.plugins import events_of, install_plugin, offered, results, script

# `/do EXPRESSION` evaluates it in a plain function, where the context's waiting methods block.
EVALUATOR = """
import json
import threading

stop = threading.Event()

def register(chi):
    @chi.command("do", anytime=True)
    def do(args, ctx):
        return json.dumps(eval(args, {"chi": chi, "ctx": ctx, "stop": stop}), default=str)
"""


def evaluator(chi, tmp_path, **options):
    install_plugin(tmp_path, "probe", EVALUATOR)
    session = chi.new(**options)
    return session, lambda expression: json.loads(chi.say(session, f"/do {expression}"))


def test_events_come_in_order_with_their_fields(chi, tmp_path):
    code = """
    import json

    FIELDS = {
        "session_start": [],
        "before_turn": ["prompt", "origin"],
        "before_generation": ["iteration"],
        "after_generation": ["response"],
        "before_tool_call": ["tool", "params", "guardrail"],
        "after_tool_call": ["params", "output", "status"],
        "after_turn": ["status"],
        "session_end": [],
    }

    def register(chi):
        seen = []
        for name, fields in FIELDS.items():
            async def record(event, ctx, *, fields=fields):
                assert event.session_id == ctx.session_id
                seen.append([event.name, *(getattr(event, field) for field in fields)])
            chi.on(name)(record)

        @chi.on("before_tool_call", priority=1)
        def rewrite(event):
            event.rewrite(command="echo rewritten")
            event.limit_output(12)

        chi.on("after_turn")(lambda event: event.present(f"**{event.messages[-1].content}**"))

        @chi.command("seen")
        def show():
            text = json.dumps(seen)
            seen.clear()
            return text
    """
    install_plugin(tmp_path, "watcher", code)
    session, rewritten = chi.new(), {"command": "echo rewritten"}

    [output] = results(chi, session, run("echo original"))

    assert output[12:].startswith("\n[cut: 12 of")
    assert json.loads(chi.say(session, "/seen")) == [
        ["session_start"],
        ["before_turn", "go", "client"],
        ["before_generation", 1],
        ["after_generation", ""],
        ["before_tool_call", "execute", rewritten, "allow"],
        ["after_tool_call", rewritten, output, "ok"],
        ["before_generation", 2],
        ["after_generation", "done"],
        ["after_turn", "completed"],
        ["session_end"],
    ]
    assert chi.saved(session)["messages"][-1]["display"] == "**done**"

    script(chi.server, Reply("no", status=400))
    assert chi.ask(session, "fail").status == "failed"
    names = [event[0] for event in json.loads(chi.say(session, "/seen"))]
    assert names == ["before_turn", "before_generation"]


def test_values_settings_and_folders(chi, tmp_path):
    chi.configure(bundles={"probe": {"size": "7", "mode": "sideways"}})
    session, do = evaluator(chi, tmp_path)
    chi.say(session, "hello")

    assert do("[ctx.session_id, ctx.cwd, ctx.repo_root, ctx.model, ctx.model_key]") == [
        session, str(chi.workspace), None, "test:mock", "mock",
    ]  # fmt: skip
    assert not any(do("[ctx.scratch, ctx.delegate, ctx.read_only, ctx.messages_partial]"))
    assert do("[[m.role, m.content] for m in ctx.messages]") == [["user", "hello"], ["model", "ok"]]
    assert do("ctx.setting('size', 1)") == 7
    warned = chi.ask(session, "/do ctx.setting('mode', 'up', choices=['up', 'down'])")
    assert warned.text == '"up"'
    assert "bundles.probe.mode must be one of up, down" in warned.warnings[0]
    do("ctx.save_settings({'size': None, 'colour': 'red'})")
    assert do("ctx.settings") == {"mode": "sideways", "colour": "red"}
    assert do("ctx.models(listed=True)") == ["test:mock"]
    assert do("[ctx.ask_user('Who is there?'), ctx.approve('May I?')]") == [None, None]
    assert do("ctx.model_info()") == ["test:mock", "test", 32000, "full", False]

    folder = chi.state_dir / "plugins/probe/sessions" / session
    assert do("ctx.session_dir") == str(folder)
    assert chi.run("sessions", "delete", "--force", session).code == 0
    assert not folder.exists() and folder.parent.exists()


def test_ask_model_is_retried_counted_and_not_saved(chi, tmp_path):
    session, do = evaluator(chi, tmp_path)
    results(chi, session, run("echo seven"))
    history, before = chi.saved(session)["messages"], chi.say(session, "/stats")
    script(chi.server, Reply("busy", status=503), Reply("aside", usage=(70_000, 5)))

    reply = do(
        "[waits := [], r := ctx.ask_model('why?', messages=ctx.messages, on_wait=waits.append), "
        "r.model, r.prompt_tokens, r.finish]"
    )

    assert reply == [["retrying", None], "aside", "test:mock", 70_000, "stop"]
    request = chi.server.requests[-1].json
    assert "tools" not in request and request["max_tokens"] == 1024
    assert [m["role"] for m in request["messages"]] == ["user", "assistant"] * 2 + ["user"]
    assert "seven" in request["messages"][2]["content"]
    assert chi.saved(session)["messages"] == history
    stats = chi.run("sessions", "stats", session, "--format", "json").out
    assert chi.say(session, "/stats") != before
    assert 70_000 < int(re.search(r'"prompt_sum": ?(\d+)', stats)[1]) < 80_000

    script(chi.server, "{}")
    assert do("ctx.ask_model('x', schema={'type': 'object'}, sampling={'top_p': 0.5})") == "{}"
    request = chi.server.requests[-1].json
    assert request["response_format"]["json_schema"]["schema"] == {"type": "object"}
    assert request["top_p"] == 0.5

    script(chi.server, Reply("late", hold=threading.Event()))
    assert (
        "gave no answer in 0.05 s" in chi.ask(session, "/do ctx.ask_model('x', timeout=.05)").detail
    )

    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "one"}]
    assert do(f"ctx.ask_model({chat}, 'two', cancel=stop)") == "done"
    assert chi.server.requests[-1].messages == [chat[0], {"role": "user", "content": "one\n\ntwo"}]

    script(chi.server, Reply("never", hold=threading.Event()))
    asked = len(chi.server.requests)
    waiting = chi.start(
        "send", "--wait", "-m", "/do ctx.ask_model(prompt='x', cancel=stop)", session
    )
    chi.server.wait_for(asked + 1)
    do("stop.set()")
    assert "the question to the model was canceled" in chi.finish(waiting).err


def test_a_model_that_cannot_stop_thinking_gets_room_and_both_calls_count(chi, tmp_path):
    _, do = evaluator(chi, tmp_path)
    cut = Reply(thinking="Let me see", finish="length", usage=(10, 50))
    ask = "[(r := ctx.ask_model('Why?', max_tokens=50, {})), r.prompt_tokens, r.completion_tokens]"

    script(chi.server, cut, Reply("Because.", usage=(10, 70)), cut, cut)

    assert do(ask.format("thinking_tokens=30")) == ["Because.", 20, 120]
    assert do(ask.format("thinking_tokens=0")) == do(ask.format("thinking='low'")) == ["", 10, 50]
    assert [request.json["max_tokens"] for request in chi.server.requests] == [50, 80, 50, 50]


def test_side_calls_share_the_hosts_gate(chi, tmp_path):
    code = """
    import asyncio

    def register(chi):
        @chi.command("fan")
        async def fan(args, ctx):
            return "".join(await asyncio.gather(*(ctx.ask_model(str(n)) for n in range(4))))
    """
    install_plugin(tmp_path, "fan", code)
    chi.configure(hosts={"test": {"max_concurrency": 1}})
    chi.server.script = lambda request: Reply(request.last, delay=0.02)

    assert chi.say(chi.new(), "/fan") == "0123"
    requests = chi.server.requests
    assert all(one.finished <= later.arrived for one, later in zip(requests, requests[1:]))  # noqa: B905, RUF007


def test_forks_carry_settings_and_images_and_run_their_prompt(chi, tmp_path):
    chi.configure(session={"max_children": 1})
    session, do = evaluator(chi, tmp_path, llm_context="stale")
    Image.new("RGB", (4, 4)).save(tmp_path / "dot.png")
    chi.say(session, "look", images=[tmp_path / "dot.png"])
    hold = threading.Event()
    script(chi.server, Reply("from the child", hold=hold))

    child = do("ctx.sessions.fork(ctx.messages, prompt='go on')")

    assert "max_children" in chi.ask(session, "/do ctx.sessions.fork(prompt='more')").detail
    hold.set()
    eventually(lambda: do(f"ctx.sessions.read('{child[:8]}').status") == "idle")
    assert do("[[one.id, one.reply] for one in ctx.sessions.children()]") == [
        [child, "from the child"]
    ]
    saved, parent = chi.saved(child), chi.saved(session)
    assert saved["parent_id"] == session
    assert saved["llm_context"] == parent["llm_context"] is not None
    [image] = saved["messages"][1]["images"]
    assert (chi.sessions_dir / child / image["file"]).is_file()

    assert "not a child" in chi.ask(session, f"/do ctx.sessions.stop('{chi.new()}')").detail
    do(f"ctx.sessions.stop('{child}')")
    assert chi.pid(child) is None

    assert do("ctx.context.attach('plan', text='step 1', why='the plan')") == "plan"
    assert do("[[one['name'], one['lines']] for one in ctx.context.list()]") == [["plan", 1]]


def test_questions_votes_steering_and_stopping(chi, tmp_path):
    code = """
    from chi.plugin import ToolResult

    def register(chi):
        @chi.tool
        def choose(ctx) -> str:
            "Asks."
            return ctx.ask_user("Which?", ["red", "blue"], header="Colour")

        @chi.tool
        async def launch(ctx) -> str:
            "Needs approval."
            return f"approved: {await ctx.approve('Launch?')}"

        @chi.tool
        def finish(ctx, picture: str) -> ToolResult:
            "Ends the turn."
            return ToolResult("drawn", images=[picture, b"junk"], final_answer="The end.")

        @chi.on("before_tool_call")
        def vote(event):
            if event.targets.command == "echo ask":
                event.ask("echoes are dear", scopes=["once"])
            if event.targets.command == "touch never":
                event.stop_turn("enough")

        @chi.on("after_tool_call")
        def steer(event):
            if event.tool == "choose":
                event.steer("mind the gap")
    """
    install_plugin(tmp_path, "asker", code)
    Image.new("RGB", (4, 4)).save(chi.workspace / "dot.png")
    session, client = chi.new(), chi.client
    script(
        chi.server,
        call("choose"),
        call("launch"),
        run("echo ask"),
        call("finish", picture="dot.png"),
    )

    question = chi.ask(session, "go").question
    assert (question["text"], question["options"]) == ("Which?", ["red", "blue"])
    question = client.wait(client.answer(session, question["id"], "blue")).question
    assert "[choose]\nblue" in [m["content"] for m in chi.server.requests[1].messages]
    assert "mind the gap" in chi.server.requests[1].last

    refused = chi.run("answer", session, "--question", question["id"], "--option", "Allow once")
    assert refused.code != 0 and "a program may only deny" in refused.err
    question = client.wait(client.answer(session, question["id"], "Deny")).question
    assert "approved: False" in chi.server.requests[2].last
    assert "echoes are dear" in question["text"] and question["options"] == ["Allow once", "Deny"]

    assert client.wait(client.answer(session, question["id"], "Deny")).text == "The end."
    drawn = chi.saved(session)["messages"][-2]
    assert len(drawn["images"]) == 1 and "an image was left out" in drawn["content"]

    script(chi.server, run("touch never"))
    assert chi.ask(session, "again").status == "canceled"
    assert chi.saved(session)["last_turn"]["stopped_by"] == "asker"
    assert not (chi.workspace / "never").exists()


def test_cancel_reaches_a_plain_function_and_one_that_hangs_holds_nothing_up(chi, tmp_path):
    code = """
    import threading

    def register(chi):
        @chi.tool
        def slow(ctx) -> str:
            "Waits for a model, then for ever."
            try:
                ctx.ask_model("slowly")
            finally:
                (ctx.cwd / "state").write_text(f"cancelled: {ctx.cancelled}")
                threading.Event().wait()
    """
    install_plugin(tmp_path, "slow", code)
    session, state = chi.new(), chi.workspace / "state"
    script(chi.server, call("slow"), Reply("never", hold=threading.Event()))
    sent = chi.client.send(session, "go")
    chi.server.wait_for(2)

    chi.client.cancel(session)

    assert chi.client.wait(sent).status == "canceled"
    eventually(lambda: state.exists() and state.read_text() == "cancelled: True")
    chi.client.stop(session)
    assert chi.pid(session) is None


def test_an_on_demand_plugin_loads_at_its_command_and_its_tools_come_and_go(chi, tmp_path):
    code = """
    def register(chi):
        (chi.ctx.cwd / "loaded").touch()

        def wand() -> str:
            "Waves."

        def equip(on):
            chi.replace_tools([wand] if on else [])
            chi.section("spells", (lambda ctx: f"Cast in {ctx.model}.") if on else None)
            chi.ctx.status("on" if on else None)

        @chi.command("magic", anytime=True)
        async def magic(args, ctx):
            await ctx.switch(not ctx.switched_on)
            equip(ctx.switched_on)
            ctx.card("Magic", actions=[{"label": "Again", "command": "/magic"}], id="state")

        def service(name):
            def run(ctx):
                yield name
                with open(ctx.cwd / "stopped", "a") as file:
                    file.write(name)
            return chi.service(run)

        first, second, unused = map(service, "123")
        chi.init("starting", quiet=True, provides_tools=True)(lambda: [first.get(), second.get()])
        chi.init("doomed", failed="no luck", provides_tools=True)(lambda: 1 / 0)
        equip(chi.ctx.switched_on)
    """
    install_plugin(tmp_path, "magic", code, on_demand={"commands": {"magic": "toggle magic"}})
    session = chi.new()

    def has_magic():
        request = chi.server.requests[-1]
        has_tool = "wand" in offered(request)
        assert ("Cast in test:mock." in request.messages[0]["content"]) == has_tool
        return has_tool

    chi.say(session, "one")
    assert "toggle magic" in chi.say(session, "/help")
    assert not has_magic() and not (chi.workspace / "loaded").exists()

    heard = events_of(chi, session, "/magic")
    assert [e.actions for e in heard if e.type == "card"] == [
        [{"label": "Again", "command": "/magic"}]
    ]
    assert {"bundle:magic": "on"} in [e.values for e in heard if e.type == "status_changed"]
    chi.say(session, "two")
    assert has_magic()

    chi.client.stop(session)
    assert (chi.workspace / "stopped").read_text() == "21"
    hold = threading.Event()
    script(chi.server, Reply(tools=[("wand", {})], hold=hold))
    sent = chi.client.send(session, "three")
    chi.server.wait_for(3)
    chi.say(session, "/magic")
    hold.set()
    assert "no luck: ZeroDivisionError" in chi.client.wait(sent).warnings[0]
    assert has_magic(), "a running turn keeps its tools"
    chi.say(session, "four")
    assert not has_magic()


def test_bundles_that_are_off_cost_no_import(chi, tmp_path):
    session, do = evaluator(chi, tmp_path)
    chi.say(session, "hello")

    modules = do("list(__import__('sys').modules)")

    bundles = {name for name in modules if name.startswith("chi_bundle_") and "." not in name}
    assert bundles == {"chi_bundle_check-in", "chi_bundle_loop-guard", "chi_bundle_probe"}
    unwanted = ("mcp", "importlib.metadata", "chi.bundles.install", "chi.features.attached.sources")
    assert [name for name in unwanted if name in modules] == []


def test_the_tree_of_a_plain_function_ends_when_it_is_canceled(chi, tmp_path):
    session, _ = evaluator(chi, tmp_path)
    with chi.client.events(session) as stream:
        chi.start("send", "-m", "/do [ctx.progress('digging'), stop.wait(60)]", session)
        nodes = (event for event in stream if event.type == "progress")
        assert next(nodes).state == "running"
        chi.client.cancel(session)
        ended = next(nodes)
    assert (ended.label, ended.state, ended.detail) == ("digging", "error", "stopped")
