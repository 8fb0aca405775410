import json
from types import SimpleNamespace

import pytest

from chi.core import events
from chi.features.stats.analytics import Analytics
from chi.features.stats.feature import Stats
from chi.features.stats.text import stats_text
from chi.sessions.sidecar import Sidecar


def listening():
    status = {}
    runtime = SimpleNamespace(
        session=SimpleNamespace(sidecar=Sidecar("s"), record=SimpleNamespace(model_name="m")),
        models=SimpleNamespace(ref=SimpleNamespace(id="asked")),
        bus=SimpleNamespace(set_status=status.update, subscribe=lambda sink: None),
    )
    window, prompt = SimpleNamespace(used_tokens=0), SimpleNamespace(latest=None)
    return Stats(SimpleNamespace(runtime=runtime, window=window, prompt=prompt)), status


def generated(step, text="", **usage):
    return events.GenerationFinished(step, "m", 1.5, text, usage=usage)


def rows(totals):
    return {line[:18].strip(): line[18:] for line in stats_text(totals, None).splitlines()}


def test_what_a_server_reports_is_added_up():
    metrics, status = listening()
    timed = {"decode_ms": 1000, "prefill_tps": 1900, "served_model": "served"}
    for event in (
        events.TurnStarted("t", "Go"),
        generated(
            1, prompt_tokens=1000, completion_tokens=75, cached_tokens=0, cost=0.001, **timed
        ),
        generated(None, prompt_tokens=500, completion_tokens=5, cost=0.002),
        generated(2, prompt_tokens=1200, completion_tokens=10, cached_tokens=900),
        events.TextDiscarded("cut"),
        generated(
            3,
            prompt_tokens=1300,
            completion_tokens=87,
            cached_tokens=1000,
            reasoning_tokens=7,
            **timed,
        ),
        events.ToolStarted("c", "execute", "", {}),
        events.TurnEnded("t", "canceled", 2, cancel_reason="hook", stopped_by="guard"),
    ):
        metrics.hear(event)

    shown = rows(Analytics(Sidecar("s")).totals())

    assert shown["tokens in/out:"] == (
        "4000/177 (all requests, server-reported), cached 1900 (48%), re-prefilled 200, reasoning 7"
    )
    assert shown["speed:"] == "87 tok/s out, 1.9k tok/s prompt (last, server), avg 81 tok/s"
    assert shown["cost:"] == "$0.0030 (this session only)"
    assert shown["served model:"] == "served (asked for asked)"
    assert [shown[f"{row}:"] for row in ("iterations", "cancellations", "thinking cuts")] == [
        "3",
        "1",
        "1",
    ]
    assert status == {"cost": 0.003, "tokens_per_second": 87}
    saved = json.loads((Sidecar("s").path / "analytics.json").read_bytes())
    assert saved["turn_records"][0]["cancelled_by"] == "guard"
    assert saved["tool_records"][0]["status"] == "stopped"


def test_without_counts_the_output_is_estimated():
    metrics, _ = listening()
    metrics.hear(events.TurnStarted("t", "Go"))

    metrics.hear(generated(1, "x" * 400))
    assert rows(metrics.totals())["tokens in/out:"] == "0/100 (all requests, estimated (chars/4))"

    metrics.hear(generated(2, prompt_tokens=9, completion_tokens=1))
    assert rows(metrics.totals())["tokens in/out:"].endswith("server-reported, some estimated)")


@pytest.mark.parametrize(
    ("content", "turns"),
    [
        ("", "0"),
        ('{"turn_records": 3, "context": [], "memory_index": {"system": 1}, "side_calls": 1}', "0"),
        ('{"turn_records": [{}, 7, {"cost": "x", "gen_ms": NaN, "status": []}], "new": 1}', "2"),
    ],
)
def test_a_damaged_file_counts_for_what_it_has(content, turns):
    sidecar = Sidecar("s")
    sidecar.path.mkdir(parents=True)
    (sidecar.path / "analytics.json").write_text(content)

    Analytics(sidecar).save()

    shown = rows(Analytics(sidecar).totals())
    assert (shown["turns:"], shown["tokens in/out:"]) == (turns, "0/0 (all requests, n/a)")
    assert ('"new"' in content) == ('"new"' in (sidecar.path / "analytics.json").read_text())


def test_a_file_that_cannot_be_written_fails_nothing():
    (Sidecar("s").path / "analytics.json").mkdir(parents=True)
    metrics, _ = listening()

    metrics.hear(events.TurnStarted("t", "Go"))
    metrics.hear(events.TurnEnded("t", "answered", 1))

    assert metrics.totals()["turns"] == 1
