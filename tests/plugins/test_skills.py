from tests.support.harness import eventually
from tests.support.model_server import call, run
from tests.support.plugins import install, results, script


def save(step):
    return call("memory_write", name="skill_deploy", scope="project", content=f"Steps\n{step}\n")


def test_a_skill_is_saved_versioned_and_repaired(chi):
    install("skills")
    session = chi.new()
    assert chi.say(session, "/skill").startswith("No skills yet")
    script(chi.server, save("make 0"))

    chi.say(session, "/skill save deploy")

    eventually(lambda: chi.saved(session)["last_turn"])
    assert "skill_deploy" in chi.server.requests[0].last
    assert chi.say(session, "/skill list") == "deploy (project)"
    assert chi.say(session, "/skill show deploy").strip() == "Steps\nmake 0"

    results(chi, session, *(save(f"make {n}") for n in range(1, 23)))

    assert chi.say(session, "/skill diff deploy").endswith("-make 21\n+make 22")
    assert chi.say(session, "/skill diff skill_deploy 20").endswith("-make 2\n+make 22")
    assert chi.ask(session, "/skill diff deploy 21").detail.endswith("skill_deploy: 20")
    assert "there is no skill ../x" in chi.ask(session, "/skill show ../x").detail

    read = call("memory_read", name="skill_deploy")
    results(chi, session, run("exit 1"), read, run("true"), run("exit 2"), run("exit 3"))

    nudged = ["following skill_deploy" in request.last for request in chi.server.requests[-5:]]
    assert nudged == [False, False, False, True, False]
