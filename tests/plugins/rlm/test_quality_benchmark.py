from benchmarks import rlm_quality
from benchmarks.rlm_corpus import Case, cases
from tests.support.rlm import reading


def test_the_halves_are_alike_in_kind_and_share_no_question():
    tuning, reporting = ([c for c in cases() if c.half == half] for half in rlm_quality.HALVES)

    assert [case.kind for case in tuning] == [case.kind for case in reporting]
    assert not {case.question for case in tuning} & {case.question for case in reporting}


def test_a_look_alike_or_a_mere_quotation_is_wrong():
    fact, absent = (Case("", "", "", answer, ["1790"], []) for answer in ("1820", None))

    assert fact.is_right("In 1820.") and absent.is_right("Nothing was found.")
    assert not any(map(fact.is_right, ("1820 or 1790", "18200", "No idea\n\n- a:1: 1820")))
    assert not absent.is_right("1820")


def test_a_model_that_knows_nothing_scores_nothing_by_a_baseline(chi, server, capsys):
    server.script = reading("unknown")
    flags = "--model test:mock --half tuning --windows 1 --kind single --kind absent --way search"

    rlm_quality.main(flags.split())

    assert "search: single 0/10, absent 6/6, all 6/16" in capsys.readouterr().out
