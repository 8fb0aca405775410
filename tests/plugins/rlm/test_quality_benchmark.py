import json

from benchmarks import rlm_points, rlm_quality
from benchmarks.rlm_corpus import HALVES, Case, questions, squad_cases
from tests.support.rlm import guided


def squad_file(folder):
    def article(name):
        asked = {"question": f"When was {name} built?", "answers": [{"text": "1820"}]}
        paragraph = {"context": f"{name} was built in 1820.", "qas": [asked]}
        return {"title": name, "paragraphs": [paragraph]}

    (folder / "en.json").write_text(json.dumps({"data": [article("Oster"), article("Harlow")]}))
    return folder / "en.json"


def test_the_halves_share_no_article_package_or_table(tmp_path):
    def material(half):
        (case,) = squad_cases(squad_file(tmp_path), half, tmp_path / "text", 9)
        tables = [name for files in questions(half, "tables").values() for name in files]
        return {case.question, *questions(half, "code"), *tables}

    assert not set.intersection(*map(material, HALVES))


def test_only_the_answer_counts_and_not_what_is_quoted_below_it():
    fact, number, absent = (Case("", None, expected) for expected in (["1820"], [1254.75], []))

    assert fact.is_right("In 1820.") and absent.is_right("No answer was found.")
    assert number.is_right("1,254.75") and number.is_wrong_number("21.25")
    assert not any(map(fact.is_right, ("18200", "No idea\n\n- a:1: 1820")))
    assert not absent.is_right("1820")


def test_a_run_goes_on_from_its_log(chi, server, tmp_path, capsys):
    server.script = lambda request: "unknown"
    flags = f"--model test:mock --squad {squad_file(tmp_path)} --log {tmp_path}/log --way baseline"

    for _ in range(2):
        rlm_quality.main([*flags.split(), "--suite=en", "--suite=absent"])

    printed = capsys.readouterr().out
    assert printed.count("en, baseline: 0/1 right") == 2 and len(server.requests) == 2
    assert "absent, baseline: 1/1 absent facts" in printed


def table_questions(folder, expected):
    (folder / "t.csv").write_text("shop,sold\nA,5\nB,4\n")
    asked = {"file": "t.csv", "question": "How much was sold?", "expected": expected}
    (folder / "own.jsonl").write_text(json.dumps(asked) + "\n")
    return str(folder / "own.jsonl")


def test_questions_of_your_own_are_a_suite(chi, server, tmp_path, capsys):
    chi.configure(scaffold="lean")
    server.script = guided(sql="SELECT SUM(sold) FROM t")

    rlm_quality.main(
        ["--model=test:mock", "--suite=own", "--questions", table_questions(tmp_path, [9])]
    )

    assert "own, rlm: 1/1 right, 0 with a wrong number" in capsys.readouterr().out


def test_the_points_follow_the_answers(chi, server, tmp_path):
    chi.configure(scaffold="lean")
    server.script = guided(sql="SELECT SUM(sold) FROM t")

    def trust_in_the_model(expected):
        output = tmp_path / "points.json"
        questions = table_questions(tmp_path, expected)
        rlm_points.main(["--model=test:mock", f"--output={output}", questions])
        return json.loads(output.read_text())["written by the model"]

    assert trust_in_the_model([9]) > trust_in_the_model([5])
