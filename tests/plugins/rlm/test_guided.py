"""The leaves here are scripted, so these tests are of what the host shows them and makes of it."""

import calendar
import json
import re
from itertools import cycle

import pytest

from plugins.rlm.guided.job import NO_ANSWER
from plugins.rlm.guided.mentions import is_same_word
from tests.support.model_server import Reply
from tests.support.real_model import embedded_tiny
from tests.support.rlm import block, guided, kind_of, submit, write
from tests.support.streams import captured

FILLER = "".join(f"def step_{n}(value):\n    return value + {n}\n" for n in range(300))
FILES = {
    "code/steps.py": f"{FILLER}LANTERN_LIMIT = 64\n# TODO split\n",
    "code/use.py": "def light(brightness=LANTERN_LIMIT):\n    pass  # TODO\n",
    "mills.md": """# Mills

The Oster mill was built in 1820. The Oster bridge was built
in 1790.

The Harlow mill is run by Ines Duarte.
""",
    "people.txt": "Ines Duarte lives in Porto.\nPaulo Reis lives in Braga.\n",
    "zh.txt": "长江全长六千三百公里。黄河流经九个省。\n",
}
ORDERS = "Orders, March\n\nbuyer;region;price\nAnna;North;12,50\nBen;South;90,00\nAnna;South;60\n"
ORDERS += "Total;;162,50\n"
LOG = "10:01 ERROR disk is full\n10:02 WARN slow\n10:03 INFO fine\n" * 3


@pytest.fixture
def ask(chi, rlm, workspace, server):
    def asked(question, files=FILES, weak=True, settings=(), **replies):
        write(workspace, files)
        own = {"mode": "guided", **dict(settings)}
        chi.configure(scaffold="lean" if weak else "full", bundles={"rlm": own})
        server.script = guided(**replies)
        outcome = rlm.ask(question)
        return outcome.text if outcome.status == "answered" else outcome

    return asked


def asked_for(server, kind):
    return [request for request in server.requests if kind_of(request) == kind]


@pytest.mark.parametrize(
    ("question", "reply", "answer"),
    [
        (
            "When was the Oster mill built?",
            "1820",
            "The Oster mill was built in 1820. (mills.md:3)",
        ),
        (
            "When was the Oster mill built?",
            "1821",
            "The Oster mill was built in 1820. (mills.md:3)",
        ),
        (
            "What was built at Oster?",
            "A bridge",
            "The Oster bridge was built in 1790. (mills.md:3)\n"
            "The Oster mill was built in 1820. (mills.md:3)",
        ),
        ("黄河流经多少个省？", "Nine", "黄河流经九个省。 (zh.txt:1)"),
        (
            "Where does the one who runs the Harlow mill live?",
            "Ines Duarte",
            "The Harlow mill is run by Ines Duarte. (mills.md:6)\n"
            "Ines Duarte lives in Porto. (people.txt:1)",
        ),
    ],
)
def test_a_weak_model_points_at_a_sentence_and_the_answer_is_the_sources_own(
    ask, question, reply, answer
):
    assert ask(question, answer=reply) == answer


def test_a_constant_is_followed_to_its_value(ask):
    answer = ask("What is the brightness of a light?", answer="It is LANTERN_LIMIT.")

    assert "code/use.py:1" in answer and "`LANTERN_LIMIT = 64` (code/steps.py:601)" in answer


def test_a_strong_model_answers_in_its_own_words_if_the_sources_bear_them_out(ask, server):
    cited = "In 1820.\n\n- mills.md:3: The Oster mill was built in 1820."

    assert ask("When was the Oster mill built?", weak=False, answer="In 1820.") == cited
    assert ask("When did the Oster mill open?", weak=False, answer="In 1821.").startswith(NO_ANSWER)


def test_a_strong_model_may_search_again_in_other_words(ask):
    answer = ask("Wo wohnt der Müller?", weak=False, search_words="Ines lives", answer="In Porto")

    assert answer == "In Porto\n\n- people.txt:1: Ines Duarte lives in Porto."


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        ("Which painter designed the roof of the Oster mill?", "Mina Kovac"),
        ("What colour is the Oster bridge?", "The Oster bridge is grey."),
        ("When was the Weston mill built?", "In 1820."),
        ("Who built the Oster mill?", "The text does not say who built it."),
    ],
)
def test_with_no_answer_the_closest_passages_are_shown(ask, question, reply):
    answer = ask(question, answer=reply)

    assert answer.startswith(NO_ANSWER) and "- mills.md:3: The Oster" in answer


def test_a_computed_answer_shows_its_query_its_rows_and_what_was_left_out(ask, server):
    sql = "SELECT sum(price) FROM orders WHERE region = 'south'"

    assert ask("Total price in the south?", {"orders.csv": ORDERS}, sql=sql).split("\n") == [
        "150",
        "",
        "- Query: `SELECT SUM(price) FROM orders WHERE region = 'South'`",
        "- Covers 2 of 3 rows of orders.csv",
        "- 1 total row left out: line 7 “Total, 162,50”",
    ]
    assert "region TEXT, -- 'South', 'North'" in asked_for(server, "sql")[0].last


@pytest.mark.parametrize(
    ("question", "sql", "start"),
    [
        (
            "Total in the West?",
            "SELECT sum(price) FROM orders WHERE region = 'West'",
            "None: no row",
        ),
        ("Total in the North?", "SELECT sum(price) FROM orders WHERE buyer = 'North'", "12.5\n"),
        ("How many buyers?", "```sql\nSELECT count(DISTINCT buyer) FROM orders;\n```", "2\n"),
        (
            "Total price per buyer",
            "SELECT buyer, sum(price) AS total FROM orders GROUP BY 1 ORDER BY 1",
            "| buyer | sum(price) |\n| --- | --- |\n| Anna | 72.5 |\n| Ben | 90 |\n",
        ),
    ],
)
def test_a_table_among_other_files_is_found_by_its_columns(ask, question, sql, start):
    assert ask(
        question, FILES | {"orders.csv": ORDERS}, way_text="count_lines", sql=sql
    ).startswith(start)


@pytest.mark.parametrize(
    ("wrong", "hint"),
    [
        ("SELECT sum(cost) FROM orders", '"cost" not found'),
        ("SELECT 60", "must read the table orders"),
        ("SELECT sum(price) FROM orders WHERE buyer IN ('South')", "is a value of region"),
        ("SELECT sum(price) FROM orders WHERE region = 'South'", "must use 70"),
    ],
)
def test_a_query_that_fails_or_strays_from_the_question_goes_back(ask, wrong, hint):
    right = "SELECT sum(price) FROM orders WHERE region = 'South' AND price < 70"

    def sql(request):
        return right if hint in request.last else wrong

    assert ask("Sum of South prices under 70", {"orders.csv": ORDERS}, sql=sql).startswith("60\n")


@pytest.mark.parametrize("condition", ["buyer != 'Ben'", "buyer = 'Ben'"])
def test_a_filter_of_the_models_own_on_a_named_column_is_sent_back_for_a_grouping(ask, condition):
    def sql(request):
        clause = "GROUP BY buyer" if "GROUP BY buyer" in request.last else f"WHERE {condition}"
        return f"SELECT sum(price) FROM orders {clause}"

    answer = ask("Total price per buyer", {"orders.csv": ORDERS}, sql=sql)

    assert "| Anna | 72.5 |" in answer and "| Ben | 90 |" in answer


@pytest.mark.parametrize(("word", "column"), [("buyer", "buyer"), ("order", "order_column")])
def test_a_column_that_the_question_names_is_pointed_out(ask, word, column):
    files = {"t.csv": "buyer,order,price\nAnna,1,5\nBen,2,7\n"}

    answer = ask(f"Total price per {word}", files, sql="SELECT sum(price) FROM t")

    assert f"mentions {column}, and the query doesn't" in getattr(answer, "text", answer)


def test_a_time_is_compared_with_a_day_as_a_day(ask):
    files = {"t.csv": "seen,n\n2024-01-02 10:00,1\n2024-01-02 11:00,2\n2024-01-03 00:00,4\n"}

    answer = ask("Sum on 2024-01-02", files, sql="SELECT sum(n) FROM t WHERE seen = '2024-01-02'")

    assert answer.startswith("3\n")


TOWNS = "code,town,street,opened\nORD,Chicago,10 W. Main St. North,2010-01-01\n"
TOWNS += "X1,Ord,4 Old Mill Road East,2011-05-01\nX2,Many,7 Elm Tree Lane West,2011-06-01\n"
TOWNS += "".join(f"Y{n},Town{n},{n} High Street Upper Ward,2012-01-01\n" for n in range(60))


@pytest.mark.parametrize(
    ("question", "sql", "start"),
    [
        ("How many are there?", "SELECT count(*) FROM t", "63\n"),
        ("Which town has ORD?", "SELECT town FROM t WHERE town = 'ORD'", "Chicago\n"),
        ("How many opened in 2011?", "SELECT count(*) FROM t WHERE opened = 2011", "2\n"),
    ],
)
def test_chance_words_addresses_and_years_do_not_derail_a_query(ask, server, question, sql, start):
    assert ask(question, {"t.csv": TOWNS}, sql=sql, way_rows="topic").startswith(start)
    assert not asked_for(server, "way-rows")


def in_turn(*replies):
    waiting = cycle(replies)
    return lambda request: next(waiting)


ALL, ANNA, CHEAP = (
    f"SELECT sum(price) FROM orders{where}"
    for where in ("", " WHERE buyer = 'Anna'", " WHERE price < 70")
)
MEAN, HIGHEST = "SELECT avg(price) FROM orders", "SELECT max(price) FROM orders"


@pytest.mark.parametrize(
    ("replies", "start", "note"),
    [
        ([ALL, ALL], "162.5\n", "Covers all"),
        ([ANNA, ALL, ALL], "162.5\n", "Covers all"),
        ([CHEAP, CHEAP, ALL], "162.5\n", "Covers all"),
        ([MEAN, ALL, ALL], "162.5\n", "Covers all"),
        ([ANNA], "72.5\n", "`buyer = 'Anna'` is the model's reading"),
    ],
)
def test_the_likeliest_of_a_weak_models_queries_is_the_answer(ask, replies, start, note):
    answer = ask("What did the prices come to?", {"orders.csv": ORDERS}, sql=in_turn(*replies))

    assert answer.startswith(start) and note in answer


def test_two_sound_queries_that_agree_are_enough(ask, server):
    ask("Total price", {"orders.csv": ORDERS}, sql=ALL)

    assert len(asked_for(server, "sql")) == 2


def test_queries_that_disagree_are_shown_as_a_doubt_and_not_as_an_answer(ask):
    outcome = ask("How much?", {"orders.csv": ORDERS}, sql=in_turn(ALL, HIGHEST, MEAN))

    assert outcome.status == "partial" and outcome.text.startswith("Not sure.")
    assert "SUM(price)" in outcome.text and "MAX(price)" in outcome.text


def expect_the_question_after(server, measure):
    """Make it a llama.cpp whose model finds a question likely after a query with this measure."""
    server.pages["/props"] = json.loads(captured("props.json"))
    server.posts["/tokenize"] = lambda body: {"tokens": list(body["content"].encode())}

    def completion(body):
        text = bytes(map(int, re.findall(r"<\[(\d+)\]>", body["grammar"]))).decode()
        logprob = -1 if measure in body["prompt"].splitlines()[-2] else -2
        return {"content": text, "completion_probabilities": [{"logprob": logprob}] * len(text)}

    server.posts["/completion"] = completion


@pytest.mark.parametrize(("measure", "start"), [("MAX(", "90\n"), ("SUM(", "162.5\n")])
def test_the_query_after_which_the_model_expects_the_question_wins(ask, server, measure, start):
    expect_the_question_after(server, measure)

    answer = ask("What price, then?", {"orders.csv": ORDERS}, sql=in_turn(ALL, HIGHEST, MEAN))

    assert answer.startswith(start)


@pytest.mark.parametrize("reply", [{}, {"content": "?", "completion_probabilities": []}])
def test_a_llama_cpp_that_gives_no_odds_leaves_the_doubt(ask, server, reply):
    expect_the_question_after(server, "MAX(")
    server.posts["/completion"] = lambda body: reply

    outcome = ask("What price, then?", {"orders.csv": ORDERS}, sql=in_turn(ALL, HIGHEST, MEAN))

    assert outcome.text.startswith("Not sure.")


NOT_SURE = "Not sure. See which query, if any, is what you meant:\n\n"
STAFF = """name,team,remote,hired,MonthlyPay,bonus
Ada,Sales,yes,2020-03-02,30,
Bo,Sales,no,2020-07-09,20,4
Cy,Sales,yes,2021-01-05,10,
Di,Legal,no,2021-02-01,45,2
Ed,Legal,yes,2021-05-03,5,3
"""


@pytest.mark.parametrize(
    ("question", "written", "start"),
    [
        ("Total monthly pay in Sales", "SUM(monthly_pay) FROM t", "60\n"),
        ("Total monthly pay", "SUM(pay) FROM t", "110\n"),
        (
            "Monthly pay of Sales",
            "monthly_pay FROM t WHERE team = 'Sales'",
            "3 values, which add up to 60",
        ),
        ("Median monthly pay", "AVG(monthly_pay) FROM t", "20\n"),
        ("Monthly pay in March 2020", "SUM(monthly_pay) FROM t WHERE hired = '2020-03-01'", "30\n"),
        ("How many have no bonus?", "COUNT(*) FROM t WHERE bonus = 0", "2\n"),
        (
            "The bonus of those above the median monthly pay",
            "AVG(bonus) FROM t WHERE monthly_pay > (SELECT MEDIAN(monthly_pay) FROM t)",
            "2\n\n- Query: `SELECT AVG(",
        ),
        ("Hired on New Year 2021?", "COUNT(*) FROM t WHERE hired = '2021-01-01'", "0\n"),
        ("Monthly pay in 2021", "SUM(monthly_pay) FROM t WHERE hired = '2021-01-01'", "60\n"),
        ("Pay in January 2021", "SUM(monthly_pay) FROM t WHERE hired = '2021-01-01'", "10\n"),
        ("2020年3月1日?", "COUNT(*) FROM t WHERE hired = '2020-03-01'", "0\n"),
        ("How many teams?", "COUNT(*) FROM t", "2\n"),
    ],
)
def test_a_model_that_insists_on_a_faulty_query_is_not_believed(ask, question, written, start):
    answer = ask(question, {"t.csv": STAFF}, sql=f"SELECT {written}")

    assert getattr(answer, "text", answer).removeprefix(NOT_SURE).startswith(start)


@pytest.mark.parametrize(
    ("question", "written"),
    [
        ("How much more has Sales than Legal?", "bonus - bonus FROM t WHERE team = 'Sales'"),
        ("The top bonus outside Law", "MAX(bonus) FROM t WHERE team != 'Law'"),
        ("What percentage is remote?", "100.0 * SUM(remote) / COUNT(*) FROM t"),
        ("What share of the bonus has Legal?", "100 * SUM(bonus) / SUM(bonus) FROM t"),
    ],
)
def test_a_faulty_query_with_no_likely_variant_gives_no_answer(ask, question, written):
    assert ask(question, {"t.csv": STAFF}, sql=f"SELECT {written}").status != "answered"


def test_the_right_parts_of_wrong_queries_are_put_together(ask):
    sql = in_turn(
        "SELECT SUM(monthly_pay) FROM t WHERE team = 'Sales'",
        "SELECT SUM(monthly_pay) FROM t WHERE remote = 'yes'",
    )

    answer = ask("Total monthly pay of remote staff in Sales", {"t.csv": STAFF}, sql=sql)

    assert getattr(answer, "text", answer).removeprefix(NOT_SURE).startswith("40\n")


def test_a_column_that_the_table_lacks_is_not_replaced_by_another(ask, server):
    expect_the_question_after(server, "(age)")

    outcome = ask("What is the average age?", {"t.csv": STAFF}, sql="SELECT AVG(bonus) FROM t")

    assert outcome.status == "partial" and "name, team, remote" in outcome.reason


def test_a_column_that_the_model_chose_by_itself_is_named(ask):
    answer = ask(
        "What does Di earn?", {"t.csv": STAFF}, sql="SELECT monthly_pay FROM t WHERE name = 'Di'"
    )

    assert "`monthly_pay` is the model's reading" in getattr(answer, "text", answer)


def test_a_category_is_counted_once_for_each_value(ask):
    sql = in_turn("SELECT COUNT(*) FROM t", "SELECT COUNT(DISTINCT team) FROM t")

    assert ask("How many teams are there?", {"t.csv": STAFF}, sql=sql).startswith("2\n")


@pytest.mark.parametrize(
    ("word", "part", "is_same"),
    [("quantity", "qty", True), ("1025", "105", False), ("0" * 60 + "12", "0" * 30 + "3", False)],
)
def test_a_heading_may_skip_letters_but_not_digits(word, part, is_same):
    assert is_same_word(word, part) == is_same


def test_a_tables_name_does_not_stand_in_for_its_column_of_that_name(ask):
    files = {"fees.csv": "total_bill,fee\n30,2\n50,4\n"}
    sql = in_turn(
        *(f"SELECT AVG({name}) FROM fees" for name in ("total_bill", "total_bill", "fee"))
    )

    answer = ask("What is the average fee?", files, sql=sql)

    assert getattr(answer, "text", answer).removeprefix(NOT_SURE).startswith("3\n")


def test_a_limit_in_another_unit_than_the_columns_is_not_trusted(ask):
    files = {"t.csv": "bird,mass_g\na,3200\nb,4100\nc,5300\n"}

    outcome = ask("How many weigh over 4 kg?", files, sql="SELECT COUNT(*) FROM t WHERE mass_g > 4")

    assert outcome.status == "partial"


def test_a_percentage_is_compared_as_the_column_has_it(ask):
    sql = in_turn(*(f"SELECT COUNT(*) FROM t WHERE discount > {n}" for n in (0.15, 0.15, 15)))

    answer = ask("How many have a discount over 15%?", {"t.csv": "discount\n5\n20\n30\n"}, sql=sql)

    assert answer.startswith("2\n")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT SUM(monthly_pay) FROM t -- it's filtered below\nWHERE bonus > 2; -- done",
        "Use this query:\n\nSELECT SUM(monthly_pay) AS total\nFROM t\nWHERE bonus > 2;\nIt adds.",
        "select sum(monthly_pay) as total from t where bonus > 2 order by 1, total desc",
    ],
)
def test_a_query_is_found_among_comments_prose_and_aliases(ask, sql):
    answer = ask("Monthly pay where the bonus is over 2", {"t.csv": STAFF}, sql=sql)

    assert answer.startswith("25\n")


@pytest.mark.parametrize(
    ("question", "condition", "start"),
    [
        ("How many are in Research?", "team = 'Research'", "None: no row"),
        ("How many have a bonus over 900?", "bonus > 900", "0\n"),
    ],
)
def test_a_condition_of_the_question_is_kept_though_no_row_meets_it(
    ask, question, condition, start
):
    answer = ask(question, {"t.csv": STAFF}, sql=f"SELECT COUNT(*) FROM t WHERE {condition}")

    assert answer.startswith(start)


def test_a_word_in_hundreds_of_headings_makes_few_candidates(ask):
    years = range(1700, 2000)
    text = f"land,{','.join(f'rate {n}' for n in years)}\nPeru,{','.join(map(str, years))}\n"

    answer = ask("Rate in 1990", {"t.csv": text}, sql="SELECT MAX(rate_1990) FROM t")

    assert answer.startswith("1990\n")


@pytest.mark.parametrize(
    ("question", "sql", "start"),
    [
        ("How many in Ayr?", "SELECT count(*) FROM t WHERE town = 'Ayr'", "None: no row"),
        ("Count on May 1, 2011", "SELECT count(*) FROM t WHERE opened = '2011-05-01'", "0\n"),
        ("How many in 2011?", "SELECT count(*) FROM towns WHERE year(opened) = 2011", "2\n"),
    ],
)
def test_a_missing_value_is_no_count_and_a_tables_name_is_repaired(ask, question, sql, start):
    assert ask(question, {"t.csv": TOWNS.replace("05-01", "05-09")}, sql=sql).startswith(start)


@pytest.mark.parametrize("month", [1, 5])
def test_a_month_is_not_taken_for_its_first_day(ask, month):
    def sql(request):
        whole = f"year(day) = 2011 AND month(day) = {month}"
        condition = whole if "not one day" in request.last else f"day = '2011-0{month}-01'"
        return f"SELECT sum(n) FROM t WHERE {condition}"

    files = {"t.csv": f"day,n\n2011-0{month}-01,1\n2011-0{month}-09,2\n2011-07-01,4\n"}

    assert ask(f"Sum in {calendar.month_name[month]} 2011", files, sql=sql).startswith("3\n")


def test_a_log_beside_the_text_does_not_turn_a_fact_into_a_count(ask, server):
    files, question = FILES | {"a.log": LOG}, "What is the brightness limit of a light?"

    answer = ask(question, files, way_text="count_lines", asks_for="a value", answer="It is 64")

    assert "64" in answer and not asked_for(server, "sql")


def test_a_ranking_of_rows_says_if_the_totals_rank_otherwise(ask):
    files = {"t.csv": "shop,sold\nA,5\nB,4\nB,2\nB,1\n"}

    answer = ask(
        "Which shop sold most?", files, sql="SELECT shop FROM t ORDER BY sold DESC LIMIT 1"
    )

    assert answer.startswith("A\n") and "A less likely reading gives B, 7" in answer


def test_a_ranking_of_rows_supports_a_ranking_of_their_totals(ask):
    by_rows = "SELECT shop FROM t ORDER BY sold DESC LIMIT 1"
    by_totals = "SELECT shop FROM t GROUP BY shop ORDER BY sum(sold) DESC LIMIT 1"
    files = {"t.csv": "shop,sold\nA,5\nB,4\nB,3\n"}

    assert ask(
        "Which shop sold most?", files, sql=in_turn(by_rows, by_totals, by_totals)
    ).startswith("B\n")


@pytest.mark.parametrize(
    ("sql", "heading"),
    [
        (f"{ALL} GROUP BY buyer", "| buyer | sum(price) |"),
        (f"{ALL} GROUP BY buyer ORDER BY sum(price) DESC LIMIT 1", "| buyer | sum(price) |"),
        (
            f"{ALL} GROUP BY concat(buyer, region), region",
            "| concat(buyer, region) | region | sum(",
        ),
        ("SELECT buyer, sum(price) FROM orders GROUP BY buyer, region", "| region | buyer | sum("),
        ("SELECT buyer AS who, sum(price) FROM orders GROUP BY who", "| buyer | sum(price) |"),
        ("SELECT buyer, sum(price) FROM orders GROUP BY 1", "| buyer | sum(price) |"),
        ("SELECT buyer, sum(price) FROM orders GROUP BY buyer, 1", "| buyer | sum(price) |"),
        ("SELECT buyer, sum(price) FROM orders GROUP BY ALL", "| buyer | sum(price) |"),
        (f"{ALL} GROUP BY buyer ORDER BY 1 DESC LIMIT 1", "90\n"),
    ],
)
def test_the_rows_of_a_grouping_say_which_group_they_are(ask, sql, heading):
    assert ask("Totals?", {"orders.csv": ORDERS}, sql=sql).startswith(heading)


def test_a_mean_is_not_given_for_a_median(ask):
    replies = in_turn(MEAN, MEAN, *["SELECT median(price) FROM orders"] * 2)

    assert ask("Median price", {"orders.csv": ORDERS}, sql=replies).startswith("60\n")


@pytest.mark.parametrize(("first", "hint"), [("Astra", False), ("0200", True)])
def test_a_number_is_a_columns_value_only_among_other_numbers(ask, server, first, hint):
    files = {"t.csv": f"model,hp\n{first},90\n100,120\n"}

    ask("How many over 100?", files, sql="SELECT count(*) FROM t WHERE hp > 100")

    assert ("'100' is in model" in asked_for(server, "sql")[0].last) == hint


def test_a_guess_that_matches_no_row_gives_no_number(ask):
    outcome = ask("Any freebies?", {"orders.csv": ORDERS}, sql=f"{ALL} WHERE price = 0")

    assert outcome.status == "partial" and outcome.text.startswith("Not sure.")


@pytest.mark.parametrize("way", ["summarize", "count_lines"])
def test_a_weak_models_way_must_agree_with_its_own_description(ask, server, way):
    answer = ask("What does quern mean?", way_text=way, asks_for="a definition")

    assert answer.startswith(NO_ANSWER) and len(server.requests) == 1


def test_a_query_that_stays_wrong_gives_no_number(ask):
    outcome = ask("Total under 70?", {"orders.csv": ORDERS}, sql="SELECT sum(price) FROM orders")

    assert (outcome.status, outcome.text) == ("failed", "") and "must use 70" in outcome.reason


def test_a_large_log_in_a_folder_is_counted_whole(ask):
    files = FILES | {"a.log": LOG, "big.log": "10:04 ERROR link is down\n" * 60_000}
    sql = "SELECT count(*) FROM lines WHERE text LIKE '%ERROR%' OR text LIKE '%WARN%'"

    answer = ask(
        "Wie viele Zeilen enthalten ERROR oder WARN?", files, way_text="count_lines", sql=sql
    )

    assert answer.startswith("60006\n")


def test_a_question_that_names_a_file_is_about_that_alone(ask):
    files, sql = {"a.log": LOG, "b.log": LOG}, "SELECT count(*) FROM lines WHERE level != 'INFO'"

    assert ask("How many lines has b.log, excluding INFO?", files, sql=sql).startswith("6\n")


def test_rows_are_labelled_by_their_meaning_and_then_counted(ask, server):
    texts = ["I loved every page of it", "It bored me to tears", "It bored me to tears"]
    files = {"reviews.csv": "user,review\n" + "".join(f"u{n},{t}\n" for n, t in enumerate(texts))}

    answer = ask(
        "How many reviews are negative?",
        files,
        way_rows="sentiment",
        labels=["negative", "positive"],
        label=lambda request: "negative" if "bored" in request.last else "positive",
        sql="SELECT count(*) FROM reviews WHERE label = 'negative'",
    )

    assert answer.startswith("2\n") and "the model labelled each row" in answer
    # Each different text is asked with the labels in both orders, and no more than that.
    assert len(asked_for(server, "label")) == 4
    assert asked_for(server, "way-rows")[0].last.startswith("Columns: user, review\n")


def test_labels_that_follow_their_order_and_not_the_text_are_not_counted(ask):
    outcome = ask(
        "How many reviews are negative?",
        {"reviews.csv": "user,review\nu1,I loved every page of it\nu2,It bored me to tears\n"},
        way_rows="sentiment",
        labels=["negative", "positive"],
        label=lambda request: re.match(r"Labels: (\w+)", request.last)[1],
    )

    assert outcome.status == "failed" and "2 of 2 texts got another label" in outcome.reason


def test_an_answer_names_the_files_that_were_not_read(ask):
    files = FILES | {"plan.docx": b"damaged", "logo.png": b"\x89PNG\0\0\0"}

    last = ask("When was the Oster mill built?", files, answer="1820").split("\n")[-1]

    assert last.startswith("Not read, or read only in part: plan.docx (") and "logo" not in last


def test_a_source_outside_the_folder_is_cited_as_it_was_written(chi, workspace, server):
    write(workspace.parent, {"people.txt": FILES["people.txt"]})
    server.script = guided(answer="Braga")

    result = chi.run("rlm", "--mode=guided", "-m", "Where does Paulo Reis live?", "../people.txt")

    assert "- ../people.txt:2: Paulo Reis lives in Braga." in result.out


@pytest.mark.parametrize(
    ("rewritten", "searched"),
    [("Where does Ines Duarte live?", "Ines Duarte"), ("Where does Paulo Reis live?", "she")],
)
def test_a_follow_up_gets_only_names_from_the_exchange_before_it(
    ask, rlm, server, rewritten, searched
):
    ask("Who runs the Harlow mill?", weak=False, follow_up=rewritten, answer="Porto")
    earlier = "Question: Who runs the Harlow mill?\nAnswer: Ines Duarte"

    rlm.run(rlm.native.rlm("Where does she live?", None, earlier))

    assert asked_for(server, "answer")[-1].last.endswith(f"Where does {searched} live?")


def test_a_whole_input_is_mapped_and_reduced_after_an_estimate(ask, server, capsys):
    def note(request):
        return " and ".join(sorted(set(re.findall(r"Porto|1820", request.last)))) or "unknown"

    answer = ask("Summarize this.", way_text="summarize", note=note)

    assert answer.startswith("1820 and Porto\n\n- ") and "people.txt:1: Ines" in answer
    assert re.search(r"reads about [\d.]+k tokens in \d parts", capsys.readouterr().err)
    read = "".join(request.last for request in asked_for(server, "note"))
    assert all(line in read for text in FILES.values() for line in text.split("\n"))


def test_the_token_limit_ends_a_map_with_the_notes_so_far(ask, server):
    limits = {"max_prompt_chars": 3000, "max_tokens": 900, "max_concurrent_subcalls": 1}

    outcome = ask(
        "Summarize this.",
        {"a.log": LOG * 40},
        settings=limits,
        way_data="summary",
        note="disk is full",
    )

    assert outcome.status == "partial" and "a.log:1" in outcome.text


@pytest.mark.parametrize(
    ("reply", "turns"), [("I would search for it.", 1), (block("1 / 0"), 2), (block("print(1)"), 3)]
)
def test_auto_turns_to_guided_at_once_and_remembers_that(rlm, workspace, server, reply, turns):
    write(workspace, FILES)
    leaves = guided(answer="1820")
    server.script = lambda request: reply if "<task>" in str(request.messages) else leaves(request)

    first, second = rlm.ask("When was the Oster mill built?"), rlm.ask("Oster mill: built when?")

    assert (first.mode, first.text[:4], first.turns) == ("guided", "1820", turns)
    assert (second.mode, second.turns) == ("guided", 0)


def test_auto_is_patient_with_a_model_that_has_answered_in_code(rlm, workspace, server):
    write(workspace, FILES)
    server.script = [submit("'one'"), "Let me think.", block("1 / 0"), submit("'two'")]

    assert [rlm.ask(task).text for task in ("first", "second")] == ["one", "two"]


def test_the_repl_has_the_same_sql(rlm, workspace):
    write(workspace, {"orders.csv": ORDERS})

    rlm("""
        assert "price DOUBLE" in tables() and "CREATE TABLE lines" in tables()
        result = sql("SELECT sum(price) AS total FROM orders")
        assert result["rows"] == [{"total": 162.5}] and "total row" in result["notes"][0]
        assert sql("DROP VIEW orders").startswith("Error:")
    """)


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        ("The whole answer", "placeholder"),
        ("its exact words", "copied from an example"),
        ('people.txt:2: "Paulo Reis lives in Lima"', "does not say"),
        ("See people.txt:9", "has no line 9"),
        ('folk.txt:1: "Paulo"', "not in the context"),
    ],
)
def test_a_root_may_not_submit_a_placeholder_or_a_false_quote(
    rlm, workspace, server, answer, complaint
):
    write(workspace, FILES)
    rlm.configure(mode="code")
    true = 'Braga. people.txt:2: "lives in Braga"'
    server.script = [submit(repr(answer)), submit(repr(true))]

    assert rlm.ask().text == true and complaint in server.requests[1].last


@pytest.mark.real_model
def test_the_tiny_model_looks_up_computes_and_finds_no_answer(chi, workspace):
    write(workspace, FILES | {"orders.csv": ORDERS})
    (chi.config_dir / "config.yml").unlink()

    def answer(question):
        return chi.run("rlm", "--format=json", "-m", question).json["text"].partition("\n\n")[0]

    with embedded_tiny():
        assert "1790" in answer("When was the Oster bridge built?")
        assert answer("What is the total price in the South?") == "150"
        assert answer("Which painter designed the roof of the Oster mill?").startswith(NO_ANSWER)


def test_a_leaf_that_cannot_stop_thinking_gets_room(rlm, workspace, server):
    write(workspace, FILES)
    rlm.configure(mode="guided")
    cut = Reply(thinking="Let me see", finish="length")
    whole = json.dumps({"answer": "summarize"})
    server.script = lambda request: cut if request.json["max_tokens"] < 500 else whole

    assert rlm.ask("What is all this?").text.endswith("The model read all of the input.")


def test_a_table_that_is_still_loading_does_not_spoil_the_exit(chi, workspace, server):
    write(workspace, {"a.log": LOG})
    server.script = guided(way_data="event", answer="It was full")

    result = chi.run("rlm", "--mode=guided", "-m", "What is wrong with the disk?")

    assert result.code == 0 and "a.log:1" in result.out


BIRDS = "kind,sex,town\nGentoo penguin,f,Elk_Grove\nKing penguin,m,Ayr\nGentoo penguin,f,Ayr\n"
REQUESTS = "10:01 GET /a 404\n10:02 GET /b 200\n10:03 GET /c 404\n"


@pytest.mark.parametrize(
    ("question", "condition", "count"),
    [
        ("How many Gentoo?", "kind = 'Gentoo'", 2),
        ("How many are female?", "sex = 'female'", 2),
        ("How many in Elk Grove?", "town = 'Elk Grove'", 1),
    ],
)
def test_a_value_is_found_as_the_table_words_it(ask, question, condition, count):
    sql = f"SELECT count(*) FROM t WHERE {condition}"

    assert ask(question, {"t.csv": BIRDS}, sql=sql).startswith(f"{count}\n")


def test_a_number_is_looked_for_in_a_logs_text_and_no_line_is_labelled(ask, server):
    sql = "SELECT count(*) FROM lines WHERE message ILIKE '%404%'"

    assert ask("How many gave 404?", {"a.log": REQUESTS}, sql=sql).startswith("2\n")
    assert not asked_for(server, "way-rows")


def test_a_query_that_wants_two_values_at_once_is_refused(ask):
    sql = "SELECT count(*) FROM t WHERE sex = 'f' AND sex = 'm'"

    assert "two values of sex" in ask("f less m?", {"t.csv": BIRDS}, sql=sql).reason


def test_a_pattern_that_no_row_has_is_no_count(ask):
    sql = "SELECT count(*) FROM t WHERE kind LIKE '%king%sea%'"

    assert ask("A king at sea?", {"t.csv": BIRDS}, sql=sql).startswith("None: no row")


@pytest.mark.parametrize(
    ("text", "question", "column"),
    [
        ("year,sep,oct\n2009,1,2\n", "The rate in October?", "oct"),
        ("name,churn\na,0\nb,1\n", "How many churned?", "churn"),
    ],
)
def test_a_month_or_a_flag_names_its_column(ask, text, question, column):
    answer = ask(question, {"churn.csv": text}, sql="SELECT count(*) FROM churn")

    is_unsure = not isinstance(answer, str)
    assert is_unsure or f"The question mentions {column}, and the query doesn't use it" in answer


def test_a_condition_on_a_named_flag_does_not_support_a_query_without_it(ask):
    every, flagged = "SELECT count(*) FROM t", "SELECT count(*) FROM t WHERE churn = 'yes'"
    files = {"t.csv": "name,churn\na,yes\nb,no\nc,no\n"}

    answer = ask("How many churned?", files, sql=in_turn(every, flagged, flagged))

    assert answer.startswith("1\n")


@pytest.mark.parametrize(
    ("last", "start", "note"),
    [("AL", "3\n", "'FL' IN regexp_split"), ("TX", "2\n", "such as “AL, FL” don't count as FL")],
)
def test_a_value_is_found_in_lists_of_values(ask, last, start, note):
    files = {"t.csv": f'name,states\nA,FL\nB,"AL, FL"\nC,FL\nD,{last}\n'}

    answer = ask("How many hit FL?", files, sql="SELECT count(*) FROM t WHERE states = 'FL'")

    assert answer.startswith(start) and note in answer
