from benchmarks import rlm_quality
from tests.support.rlm import block, is_leaf, task_of

FIND = r"""
import re
codes = dict(re.findall(r"the (\w+) strongroom opens with (\d+)", context[0]["content"]))
answer.update(content=[codes[word] for word in {words} if word in codes], ready=True)"""
COUNT = """
lines = [line.split(": ") for line in context[0]["content"].splitlines()]
topics = await_task(llm_batch([text for _, text in lines]))
theirs = [topic for (who, _), topic in zip(lines, topics) if who == lines[0][0]]
counts = [topics.count(topic) for topic in ("billing", "shipping", "login")]
answer.update(content=[*counts, theirs.count("billing")], ready=True)"""


def test_a_root_that_reads_the_input_gets_full_marks(chi, server, capsys):
    def reply(request):
        if is_leaf(request):
            return next(t for t, texts in rlm_quality.TOPICS.items() if request.last in texts)
        words = task_of(request).replace(",", "").replace("?", "").split()
        return block(COUNT if "ticket" in words else FIND.format(words=words))

    server.script = reply

    rlm_quality.main(["--model", "test:mock", "--seeds", "1", "--lines", "2000"])

    scores = capsys.readouterr().out.splitlines()[-3:]
    assert scores == ["needles-1: 1 of 1", "needles-3: 1 of 1", "aggregation: 1 of 1"]


def test_the_graders_are_exact_and_the_cases_are_seeded():
    case = rlm_quality.cases(0, 100)[1]
    one, two, three = case.expected

    def graded(text, status="answered"):
        return rlm_quality.is_right(case, {"text": text, "status": status})

    assert graded(f"{one}, {two} and {three}.")
    assert not graded(f"{two} {one} {three}") and not graded(f"{one} {two} {three} or 123456")
    assert not graded(f"{one} {two} {three}", "partial")
    assert case == rlm_quality.cases(0, 100)[1] != rlm_quality.cases(1, 100)[1]
