"""A real server picks queries from the grammar at random. Each runs, and keeps the question."""

import json
from contextlib import closing
from urllib.request import Request, urlopen

import pytest

from plugins.rlm.context.packs import writing
from plugins.rlm.guided.mentions import mentions_in
from plugins.rlm.guided.query_checks import omissions
from plugins.rlm.guided.query_grammar import query_grammar
from plugins.rlm.guided.query_repairs import RepairedQuery
from plugins.rlm.tables.catalog import Catalog
from plugins.rlm.tables.queries import querying
from plugins.rlm.workspace import Workspace
from tests.support.real_model import real_server

SALES = '''day,shop,order,price,低价
2020-03-02,O'Neil \\ Sons,1,12.5,是
2021-05-09,"The ""Hut""",2,,否
2022-07-01,Ayr [old],3,90,否
'''
CASES = [
    (SALES, "Sales of O'Neil \\ Sons in 2021", [], ["'O''Neil \\ Sons'", "2021"]),
    (SALES, 'Is The "Hut" or Ayr [old] dearer?', [], ["'The \"Hut\"'", "'Ayr [old]'"]),
    (SALES, "Median price between 20 and 80", [], ["MEDIAN(", "20", "80"]),
    (SALES, "Sales from 2020 to 2021", [], ["2020", "2021"]),
    (SALES, "Sales on May 9, 2021", [], ["'2021-05-09'"]),
    (SALES, "Average price", ["SELECT AVG(order_column) FROM t"], ["AVG(price)"]),
    ("name,union\nA,yes\nB,no\n", "How many are in a union?", ["SELECT 1"], ["union_column "]),
    ("name,survived\nA,0\nB,1\n", "How many survived?", ["SELECT 1"], ["survived "]),
    ("name,off\nA,0.1\nB,0.5\n", "How many are over 20% off?", [], [" 0.2"]),
    ("x,y\n1.5,2.5\n3.5,4.5\n", "What is there?", [], []),
    ("name,kind\nAnna,cat\nBen,dog\n", "Who has a dog?", [], ["'dog'"]),
]


def picked(url, grammar, seed):
    sampling = {"temperature": 5, "top_k": 0, "top_p": 1, "min_p": 0, "seed": seed}
    body = json.dumps({"prompt": "SQL:", "grammar": grammar, "max_tokens": 600, **sampling})
    with urlopen(Request(f"{url}/completions", body.encode()), timeout=120) as reply:
        return json.load(reply)["choices"][0]["text"]


@pytest.mark.real_model
def test_any_query_under_the_grammar_runs_and_has_what_the_question_states(tmp_path):
    with real_server() as url, closing(Workspace(tmp_path)) as workspace:
        for seed, (text, question, tried, parts) in enumerate(CASES):
            with writing(workspace.packs) as writer:
                entries = {"t.csv": writer.add([text])}
            catalog = Catalog(entries, workspace)
            table = catalog.table("t", lambda: None)
            with querying([table], catalog.scratch, lambda: None) as queries:
                asked = mentions_in(question, table, queries)

                sql = picked(url, query_grammar(table, asked, tried, queries), seed).removesuffix(
                    ";"
                )

                assert all(part in sql for part in parts), sql
                queries.run(RepairedQuery(sql, [table], queries).sql, 1)
                assert not list(omissions(sql, asked)), sql
