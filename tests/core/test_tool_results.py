import pytest

from chi.core.messages import INTERRUPTED_RESULT, Message
from chi.core.preview import capped, preview
from chi.core.tool_results import ResultFacts, facts_of


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("[execute]\nstdout:\nexit: 0\nexit: 2", ResultFacts(exit_code=2)),
        ("[execute]\nexit: 0 (no output)", ResultFacts(exit_code=0)),
        ("[read]\nexit: 1", ResultFacts()),
        ("[read] Error: no such file", ResultFacts("error")),
        ("[write]\nError: denied by guardrail (rule): no.", ResultFacts("blocked")),
        (f"[edit]\n{INTERRUPTED_RESULT}", ResultFacts("stopped")),
        ("[read]\n" + capped("x" * 9, 3), ResultFacts(cut=True)),
        ("[read]\n" + preview("a", "z", 9000, 100), ResultFacts(cut=True)),
    ],
)
def test_an_older_results_facts_are_inferred(text, facts):
    assert facts_of(Message("tool_response", text)) == facts


def test_stored_facts_outrank_the_text_and_damaged_ones_are_left_out():
    stored = {"status": "ok", "seconds": 0.5, "exit_code": "3", "cut": True}
    message = Message("tool_response", "[read]\nError: its first line", chi={"result": stored})
    assert facts_of(message) == ResultFacts("ok", 0.5, cut=True)


def test_a_batch_has_a_diff_for_each_result():
    batch = Message("tool_response", extra={"tool_diffs": [None, "+x"]})
    assert [facts_of(batch, "[edit] ok", at).diff for at in range(3)] == [None, "+x", None]
