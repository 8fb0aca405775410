from plugins.rlm.settings import Settings, parse
from tests.support.rlm import submit, write


def test_bad_values_fall_back_one_by_one():
    settings, problems = parse(
        {
            "maxDepth": "2",
            "worker": "test:small",
            "llm_thinking": False,
            "libraryLoader": "no",
            "max_concurrent_subcalls": 0,
            "max_prompt_chars": 999,
            "max_errors": 1.5,
            "budget_soft_frac": float("nan"),
            "provider_max_concurrent": {"test": 0},
            "max_iteration": 3,
            "rlm": None,
        }
    )

    assert settings == Settings(max_depth=2, llm="test:small", context_loader=False)
    assert len(problems) == 6 and "did you mean max_iterations?" in "".join(problems)


def test_the_root_samples_as_pi_rlm_says(rlm, workspace, server):
    write(workspace, {"a.txt": "x"})
    rlm.configure(rootSampling={"temperature": 0.3, "maxTokens": 99}, smartReasoning="low")
    server.script = [submit("1")]

    rlm.ask()

    sent = server.requests[0].json
    assert (sent["temperature"], sent["max_tokens"]) == (0.3, 99)
    assert rlm.engine.settings.root_thinking == "low"
