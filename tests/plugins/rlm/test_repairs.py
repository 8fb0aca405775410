"""A repair may find what a query meant, but must not give it another meaning."""

from contextlib import closing

import pytest

from plugins.rlm.context.packs import writing
from plugins.rlm.guided.clauses import tidied
from plugins.rlm.tables.catalog import Catalog
from plugins.rlm.tables.connection import QueryError
from plugins.rlm.tables.queries import querying
from plugins.rlm.tables.repairs import RepairedQuery
from plugins.rlm.workspace import Workspace

GAMES = """home,winner,state,fee,sexo,month,shown,played,amount
Mainz,Bremen,Hesse,not paid,M,01,Jan-24,2024-01-05 10:00,1
Bremen,Bremen,Saxony,partially paid,H,11,Dec-24,2024-01-06 11:00,2
bremen,Ulm,Lower Saxony,overdue,M,12,Feb-24,2024-01-07 12:00,4
"""
LOG = "10:00 INFO a\n" * 300 + "10:01 WARNING b\n10:02 [ERR] c\n10:03 ERROR d\n10:04 INFO error\n"


@pytest.fixture
def repaired(tmp_path):
    """The first value and the notes of a repaired query."""
    with closing(Workspace(tmp_path / "cache")) as workspace:

        def run(sql, path="t.csv", text=GAMES, name="t"):
            with writing(workspace.packs) as writer:
                entries = {path: writer.add([text])}
            catalog = Catalog(entries, workspace)
            tables = [catalog.table(name, lambda: None)]
            with querying(tables, catalog.scratch, lambda: None) as queries:
                query = RepairedQuery(sql, tables, queries)
                return queries.run(query.sql, 1).rows[0][0], "\n".join(query.notes)

        yield run


@pytest.mark.parametrize(
    ("condition", "total", "note"),
    [
        ("winner = 'Mainz'", None, "No row has winner = 'Mainz'"),
        ("winner = 'Hesse'", 1, "so state is used"),
        ("fee = 'paid'", None, "only contains it"),
        ("fee = 'due'", None, "“overdue” only contains it"),
        ("state = 'Lower'", 4, "such as “Lower Saxony” count"),
        ("sexo = 'male'", None, "No row has"),
        ("month = '1'", 1, ""),
        ("home='Bremen'", 6, ""),
        ("home <> 'Bremen'", 1, ""),
        ("home = 'Bremen' AND winner = 'Bremen'", 2, ""),
        ("home LIKE '%Brem%'", 6, ""),
        ("played = DATE '2024-01-05'", 1, ""),
        ("played IN ('2024-01-05', '2024-01-06')", 3, ""),
        ("played BETWEEN DATE '2024-01-05' AND DATE '2024-01-06'", 3, ""),
        ("played BETWEEN '2024-01-05' AND '2024-01-06 10:00:00'", 1, ""),
        ("month > '10'", 6, ""),
        ("state LIKE '%S%'", 6, "“Hesse” differ in case"),
    ],
)
def test_a_condition_keeps_its_meaning(repaired, condition, total, note):
    found, notes = repaired(f"SELECT sum(amount) FROM t WHERE {condition}")

    assert found == total and note in notes and bool(notes) == bool(note)


@pytest.mark.parametrize("sql", ["max(shown) FROM t", "home FROM t ORDER BY shown DESC LIMIT 1"])
def test_dates_or_numbers_that_stayed_text_are_not_ranked(repaired, sql):
    with pytest.raises(QueryError, match="shown is text"):
        repaired(f"SELECT {sql}")


@pytest.mark.parametrize(
    ("condition", "total"), [("icd BETWEEN 'E10' AND 'E14'", 1), ("side = 'Sell'", 2)]
)
def test_codes_are_compared_and_known_words_are_found_by_their_initials(repaired, condition, total):
    text = "icd,side,amount\nE11.9,B,1\nJ45,S,2\n"

    assert repaired(f"SELECT sum(amount) FROM t WHERE {condition}", text=text) == (total, "")


@pytest.mark.parametrize(
    ("condition", "count", "note"),
    [
        ("level IN ('ERROR', 'WARN')", 3, ""),
        ("level = 'error'", 2, ""),
        ("text LIKE '%ERROR%'", 1, "differ in case"),
    ],
)
def test_a_level_is_found_by_any_of_its_names(repaired, condition, count, note):
    found, notes = repaired(f"SELECT count(*) FROM lines WHERE {condition}", "a.log", LOG, "lines")

    assert found == count and note in notes


def test_an_alias_within_a_formula_keeps_its_brackets():
    sql = tidied("SELECT a - b AS gain FROM t ORDER BY gain / a", ["a", "b"])

    assert sql == "SELECT a - b FROM t ORDER BY (a - b) / a"
