import pytest

from chi.core.errors import ChiError, ModelError
from chi.core.messages import Message
from chi.window.digest import digest
from chi.window.tokens import TokenEstimator, clip, fair_limit, size_of
from tests.support.simulation import Simulation, execute, finish, read, recall


def output(number, size=1500):
    return execute(f"result {number} ".ljust(size, "."))


def chat(session, turns, start=0):
    for n in range(start, start + turns):
        session.turn(prompt=f"question {n} ".ljust(600, "?"), answer=f"answer {n} ".ljust(600, "!"))


def text_of(request):
    return "\n".join(message.text for message in request)


def breaks(session):
    pairs = zip(session.requests, session.requests[1:], strict=False)
    return sum(later[: len(earlier)] != earlier for earlier, later in pairs)


def compact(session, focus=""):
    return finish(session.window.compact_on_request(focus))


def test_old_outputs_go_first_with_no_model_call_and_the_cache_holds_in_between():
    session = Simulation(8000)
    session.begin("The task")
    for n in range(1, 18):
        session.step(output(n))
    assert not session.tools.specs()

    for n in range(18, 31):
        session.step(output(n))

    results = session.results()
    assert results[0] == "[execute] (dropped to save room; recall_history id t1)"
    assert [text[10:19] for text in results[15:]] == [f"result {n}" for n in range(16, 31)]
    assert (session.summary_requests, breaks(session)) == ([], 1)
    assert session.notices == [
        "context compacted, ~7.2k → ~1.8k tokens: dropped the outputs of 15 steps"
    ]
    assert session.step(recall(id="#T2")) == output(2)[2]


def test_older_turns_are_summarised_seldom_and_each_summary_builds_on_the_last():
    session = Simulation(8000)

    chat(session, 60)

    first, second, *_ = (request.messages[0].text for request in session.summary_requests)
    assert "question 0" in first
    assert "<earlier_notes>\nTHE SUMMARY" in second
    assert "question 0" not in second
    assert breaks(session) == len(session.summary_requests) == 3
    opening = session.requests[-1][0].text
    assert opening.startswith("[Earlier messages, summarised")
    assert "THE SUMMARY\n[End of summary]\n\nquestion" in opening


def test_a_long_turn_keeps_its_task_and_what_the_user_added():
    session = Simulation(2000)
    session.begin("The task")
    session.step(output(0, 20))
    session.session.append(Message("user", "Use tabs", "input"))

    for n in range(1, 80):
        session.step(output(n, 20), text="thinking aloud " * 10)

    sent = session.request()
    assert len(session.summary_requests) > 1
    assert sent[0].text.endswith("\n\nThe task\n\n[Message from the user]\nUse tabs")
    assert all(f"result {n} " in text_of(sent) for n in (77, 78, 79))


def test_with_no_summary_turns_are_dropped_and_the_next_summary_covers_them():
    session = Simulation(4000)
    session.summary = None
    chat(session, 13)
    assert session.requests[-1][0].text.startswith("[Earlier messages were dropped to save room")
    assert "with no summary (HTTP 500)" in session.notices[0]

    session.summary = "THE SUMMARY"
    chat(session, 10, start=13)

    assert "question 0" in session.summary_requests[-1].messages[0].text
    assert "were dropped" not in text_of(session.requests[-1])


def test_outputs_too_large_even_alone_are_cut_and_can_be_read_in_parts():
    session = Simulation(2000)
    session.begin()
    numbers = " ".join(map(str, range(5000)))

    session.step(execute(numbers), execute("short"), read("a", numbers))

    first, second, _ = session.results()
    assert "characters left out; recall_history id t1]" in first
    assert (first[:15], first[-4:], second) == ("[execute]\n0 1 2", "4999", "[execute]\nshort")
    page, _, footer = session.step(recall(id="t1", offset=100)).rpartition("\n")
    assert page == numbers[100 : 100 + len(page)]
    assert footer.endswith(f"call again with offset {100 + len(page)}]")


def test_history_can_be_searched_in_any_script_and_never_as_a_pattern():
    session = Simulation(4000)
    session.turn(execute("the port is 8443 (a+b)*"), prompt="Пароль хранится в сейфе")
    chat(session, 14)
    session.begin()

    assert session.step(recall(query="пароль")).startswith("m1 (user, offset 0): Пароль хранится")
    assert session.step(recall(query="which PORT?")).startswith("t1 (execute, offset 0): the port")
    assert session.step(recall(query="(a+b)*")).startswith("t1 ")
    assert session.step(recall(query="zebra")) == "nothing in this conversation has 'zebra'"
    assert session.step(recall(id="1", query="port")).startswith("t1 ")
    assert session.step(recall(id="m1")) == "Пароль хранится в сейфе"
    assert session.step(recall(id="t999")).startswith("Error: nothing has the id 't999'")
    assert session.step(recall()) == "Error: recall_history needs an id or a query"


def test_cutting_the_history_short_uncovers_the_view_that_it_had_then():
    session = Simulation(4000)
    chat(session, 2)
    early = len(session.messages)
    chat(session, 30, start=2)

    session.session.truncate(early)
    session.begin()

    assert [message.text[:10] for message in session.request()[:-1:2]] == [
        "question 0",
        "question 1",
    ]
    assert not session.tools.specs()


def test_off_sends_everything():
    session = Simulation(2000, config={"context": {"compact": "off", "status": False}})

    chat(session, 10)

    assert len(session.requests[-1]) == 19
    with pytest.raises(ModelError, match="too long; run /compact"):
        finish(session.window.shrink(ModelError("too long", overflow=True)))


def test_a_message_that_cannot_fit_is_refused_but_a_report_or_a_late_one_is_cut():
    session = Simulation(4000)
    session.begin("x" * 40_000)
    with pytest.raises(
        ModelError, match=r"about 10,000 tokens.*window of 4,000.*chi rlm"
    ) as raised:
        session.request()
    assert (raised.value.kind, raised.value.overflow) == ("bad_request", True)

    session.begin("Never mind")
    session.session.append(Message("user", "r" * 40_000, "input", "delegate_report"))
    session.step(output(1))
    session.session.append(Message("user", "u" * 40_000, "input"))

    assert size_of(text_of(session.request())) < 4000 * 4
    assert all("Never mind" in text_of(request) for request in session.requests)


def test_an_overflow_with_no_stated_window_shrinks_until_nothing_more_can_go():
    session = Simulation()
    chat(session, 40)
    session.begin("The task")
    sizes = [len(text_of(session.request()))]

    with pytest.raises(ModelError, match="can't be cut further"):
        while finish(session.window.shrink(ModelError("413", overflow=True))):
            sizes.append(len(text_of(session.request())))

    assert sizes == sorted(set(sizes), reverse=True)
    assert sizes[1] < sizes[0] / 2
    assert sizes[-1] < 500


def test_an_overflow_that_states_a_window_which_seemed_enough_still_shrinks():
    session = Simulation(4000)
    session.begin()
    session.step(output(1, 8000))
    refusal = ModelError("too long", overflow=True, window_tokens=4000)
    before, room = len(text_of(session.request())), session.window.capacity.room

    assert finish(session.window.shrink(refusal))
    assert len(text_of(session.request())) < before * 0.75

    session.chars_per_token = 4  # With a count to go by, the guess is no longer needed.
    session.answer()
    assert session.window.capacity.room > room * 0.9


def test_compacting_on_request_takes_a_focus_and_changes_nothing_if_it_fails():
    session = Simulation()
    chat(session, 1)
    assert compact(session) == "nothing to compact yet"
    chat(session, 3, start=1)
    before, session.summary = list(session.messages), None
    with pytest.raises(ChiError, match="nothing changed: HTTP 500"):
        compact(session)
    assert session.messages == before

    session.summary = "THE SUMMARY"
    assert compact(session, "the ports").endswith("summarised 6 messages")

    assert session.summary_requests[-1].messages[0].text.endswith("keep this: the ports")
    assert compact(session) == "nothing to compact yet"
    session.begin()
    assert [m.text[-3:] for m in session.request()] == ["???", "!!!", "on."]


def test_estimates_learn_from_counts_and_outlive_the_worker():
    session = Simulation(8000)
    session.chars_per_token = 3.2
    chat(session, 2)
    later = Simulation(8000, messages=session.messages)
    later.session.record.chi = session.session.record.chi

    later.turn()

    assert later.window.estimator.chars_per_token == pytest.approx(3.2, abs=0.01)


def test_a_count_that_cannot_be_true_teaches_nothing():
    estimator = TokenEstimator(4)

    estimator.learn(100_000, 2048)

    assert (estimator.tokens(4000), estimator.used(104_000)) == (1000, 3048)


@pytest.mark.parametrize(("window", "cap"), [(128_000, 10_000), (4096, 3577), (300, 400)])
def test_the_output_cap_suits_the_window(window, cap):
    session = Simulation(window)
    session.turn()

    assert session.window.output_cap() == cap


def test_a_digest_keeps_to_its_size_and_favours_the_user():
    session = Simulation()
    chat(session, 200)
    session.request()
    entries = session.window.view.history.entries

    assert digest(entries[:4], 9000).count("left out") == 0
    assert "?" * 580 in digest(entries[:10], 4000)
    for size in (500, 5000, 50_000):
        assert size_of(digest(entries, size)) <= size + 30
        assert "answer 199" in digest(entries, size)


def test_clipping_and_levelling():
    assert size_of(clip("語" * 1000, 300)) <= 300
    assert clip("short", 300) == "short"
    assert (fair_limit([10, 100, 1000], 210), fair_limit([10, 20], 100), fair_limit([], 5)) == (
        100,
        20,
        0,
    )
