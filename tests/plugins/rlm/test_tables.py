"""A table as people save it gives the result of a clean one."""

import datetime
import json
from contextlib import closing, nullcontext

import openpyxl
import pytest

from chi.plugin import ChiError
from chi.plugin.helpers import Converter
from plugins.rlm.context.packs import writing
from plugins.rlm.tables import loading, queries, repl_calls
from plugins.rlm.workspace import Workspace
from tests.support.documents import pdf_table


@pytest.fixture
def query(tmp_path):
    """The rows and the notes of a query over one file, or over several."""
    with closing(Workspace(tmp_path / "cache")) as workspace:

        def run(files, sql="SELECT sum(amount) FROM t", name="t.csv"):
            files = files if isinstance(files, dict) else {name: files}
            with writing(workspace.packs) as writer:
                entries = {path: writer.add([text]) for path, text in files.items()}
            result = repl_calls.sql(entries, workspace, sql, lambda: None)
            return [list(row.values()) for row in result["rows"]], "\n".join(result["notes"])

        yield run


@pytest.fixture(params=["rewritten", "read directly"])
def either_reader(request, monkeypatch):
    if request.param == "read directly":
        monkeypatch.setattr(loading, "_DIRECT_BYTES", 0)


def column(*cells):
    return "item\tamount\n" + "".join(f"x{at}\t{cell}\n" for at, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "total"),
    [
        (["1 234,50", "20,25"], 1254.75),
        (["1\u202f234,50 €", "-20,25 €"], 1214.25),
        (["$100.00", "-$10.00", "$-5"], 85),
        (["100.00", "(40.00)", "($1,000.50)", "5-"], -945.5),
        (["1.25E+03", "1e-1"], 1250.1),
        (["1.200", "20,50"], 1220.5),
        (["1,200", "20.50", "1,00,000"], 101220.5),
        (["1'200.50", "CHF 3"], 1203.5),
        (["7.5%", "10%"], 17.5),
        (["12 kg", "3.5 kg", "1 kg"], 16.5),
        (["−3", "+4", "n/a", "-", ""], 1),
        (["37:30", "2:15"], 39.75),
        (["0.1", "0.2"], 0.3),
        (["9,-", "120,– €", "15,50", "-1,-"], 143.5),
        (["9.-", "120.--", "Fr. -5"], 124),
        (["11", ":", "..", "8", "."], 19),
        (["１２．５", "1"], 13.5),
        ([*["1.200"] * 1100, "20,50"], 1320020.5),
        ([*["1"] * 1100, "0.5"], 1100.5),
    ],
)
def test_a_column_is_read_in_its_own_convention(query, cells, total):
    rows, notes = query(column(*cells))

    assert rows == [[total]] and "unreadable" not in notes and "two ways" not in notes


@pytest.mark.parametrize(
    ("cells", "total", "note"),
    [
        (["1.200", "3.400"], 4.6, "1.200 can be read in two ways; a point was taken"),
        (["$1", "€2"], 3, "$ and € are mixed"),
        (["1", "5", "2 oz", "tbd"], 6, "2 cells of amount left out as unreadable: line 4 “2 oz”"),
        (["1", "5", "1.2k"], 1206, "k as times 1,000"),
        (["$1.2M", "$3M", "($500K)", "$1bn"], 1003700000, "M as times 1,000,000, K as"),
        (["1,2 Mio. €", "3 Mio. €"], 4200000, "Mio as times 1,000,000"),
        (["1.2K", "3.4K", "950"], 5550, "K as times 1,000"),
        (["1.4B", "331M"], 1731000000, "B as times"),
        (["$2T", "$500B"], 2500000000000, "T as times"),
        (["50-", "55-"], -105, "50- was read as a negative number"),
        (["10,00 S", "900,00 H"], 890, "with S was read as negative"),
        (["10.00", "30.00", "5.00 CR"], 35, "with CR was read as negative"),
        (["120 Cr", "0", "80 Cr"], 200, "the unit is Cr"),
        (["100 THB", "200 AED"], 300, "THB and AED are mixed"),
        (["5%", "0.07"], 5.07, "0.07 stands among percentages"),
        (["12 m", "3.5 m"], 15.5, "the unit is m"),
        (["300 K", "4 K"], 304, "the unit is K"),
        (["2 kg", "500 g", "1.5 kg"], 4, "all was converted to kg"),
        (["=B2*2", "=B3*2", "4"], None, "the formulas have no saved results"),
    ],
)
def test_a_doubt_is_named(query, cells, total, note):
    rows, notes = query(column(*cells))

    assert rows == [[total]] and note in notes


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("item,amount\na,10\nb,20\nTotal,30\n", "“Total, 30”"),
        ("item,amount\na,10\nb,20\nTotal,31\nAverage,15\n", "2 total rows left out"),
        ("item,amount\nTotal,30\na,10\nb,20\n", "1 total row left out"),
        ("area,amount\nAll areas,30\na,10\nb,20\n", "1 total row left out"),
        ("item,qty,amount\nEggs,1,5\nAll purpose flour,1,12\nStock count,2,13\n", ""),
        ("area,amount\nPeru,15\na,4\nb,5\nc,6\n", "counted that may be a total"),
        ("g;k;amount\nN;a;10\nN Ergebnis;;10\nS;b;20\nGesamtergebnis;;30\n", "2 total rows"),
        ("g,k,amount\nN,a,4\nN,b,6\nN Average,,5\nS,c,20\n", "1 total row left out"),
        ("id,k,amount\n1,a,10\n2,b,20\nCount: 2,,30\n", "1 total row left out"),
        ("id,coupon,qty,amount\n11,A,1,5\n12,B,1,6\n13,,2,12\n14,C,1,7\n", ""),
        (
            "Bank;ING\nOwner;Max\nKind;Giro\nSaldo;1,50\n\nday;to;text;amount\n1.2.2024;a;b;30\n",
            "1 row above the headings left out: line 4",
        ),
        ("item,amount\na,10\nb,20\n,30\n", "1 total row left out"),
        ("id,item,amount\n1,a,10\n2,b,20\nSumme,,30\n", "1 total row left out"),
        ("g,item,amount\nN,a,10\nN total,,10\nS,b,20\nS total,,20\nGrand total,,30\n", "3 total"),
        ("g,h,item,amount\nN,x,a,10\nN,,Subtotal,10\nS,y,b,20\n", "1 total row left out"),
        ("rating,note,amount\nGood,a,10\nAverage,,4\nPoor,b,9\nAverage,,7\n", "2 rows counted"),
        ("shop,rating,amount\nA,Good,10\nB,Average,12\n,Average,8\n", "1 row counted that may"),
        ("g,item,amount\nN,a,4\nN,b,6\nAverage,,5\nS,a,8\nS,b,12\nAverage,,10\n", "2 total"),
        ("day,text,amount\n1.2.2024,a,10\n2.2.2024,b,20\n,Closing balance,530\n", "1 total row"),
        ("text,amount\nOpening balance,5\na,10\nb,15\n", "counted that may be a total"),
        ("g,item,amount\nNorth,,\nN,a,10\n,,\nSouth,,\nS,b,n/a\nS,c,20\n", "South"),
        ("rating,amount\nFine,20\nGood,8\nPoor,1\nAverage,1\n", "counted that may be a total"),
        ("ad,amount\na,1\nb,2\n,3\n,9\n,7\nc,8\n", ""),
        ("name,team,amount\nA,red,1\nB,blue,9\n,,\nLate,,\nC,red,ill\nD,blue,20\n", "“ill”"),
        ("Jan\nitem,amount\na,TBD\nFeb\nitem,amount\nb,10\nc,20\n", "“TBD” in amount"),
        ("card,a,b,none,amount\n,0,0,1,9\nx,1,0,0,9\ny,0,1,0,9\n,0,0,1,2\n,0,0,1,1\n", ""),
        ("id,arm,sex,visit,amount\nA,x,f,one,10\nA,x,f,Overall,10\nB,y,m,one,10\n", ""),
        ("amount,a,b\n10,x,y\n20,,\n", ""),
        ('item,amount\n"two\r\nlines",10\nb,20\n', ""),
        ("firm,city,amount\nBP,A,5\nTotal,B,15\nTotal Wine,C,10\n", ""),
        ("item,amount\na,5\nb,10\nc,15\n", ""),
        ("item,amount\na,3\nb,5\nc,7\nd,15\n", "counted that may be a total"),
        ("Sales\nMade:,2024-01-02\n\nitem,city,amount\na,A,10\n\nb,B,20\n", ""),
        ("Sales,,\n,,\nitem,city,amount\na,A,10\nb,B,20\nSource: the till,,\n", "Source: the till"),
        ("item,amount\n,EUR\na,10\nb,20\n", "1 row with no data left out"),
        ("item,amount,,\na,10,,\nb,20,,\n", ""),
        ("item,amount\na,10,\nb,20,\n", ""),
        (",,\n,item,amount\n,a,10\n,b,20\n", ""),
        ('item,amount\n"two\nlines",10\n"a, b",20\n', ""),
        ('item,amount\n"open,10\n5" pipe,20\n', ""),
        ("item,amount\na,10\nitem,amount\nb,20\n", ""),
        ("sep=;\nItem; Amount\na; 9,5\nb; 20,5\n", ""),
        ("amount\n9,5\n20,5\n", ""),
        ("item,amount\na,10\nb,1,200\nc,20\n", "1 row left out as unreadable: line 3 “b, 1, 200”"),
    ],
)
def test_only_the_rows_of_data_are_counted(query, either_reader, text, note):
    rows, notes = query(text)

    assert rows == [[30]] and note in notes and ("total row" in notes) <= bool(note)


@pytest.mark.parametrize(
    ("text", "sql", "expected"),
    [
        ("Region,2023,2024\nN,1,2\nS,3,4\n", "SELECT sum(year_2024) FROM t", 6),
        (",2023,,2024,\nShop,Q1,Q2,Q1,Q2\nN,1,2,3,4\n", "SELECT column_2024_q2 FROM t", 4),
        ("a,1\nb,2\n", "SELECT sum(column_2) FROM t", 3),
        ("zip,Order\n01067,1\n10115,2\n", "SELECT zip FROM t WHERE order_column = 1", "01067"),
        ("d,n\n01/02/2024,1\n13/02/2024,2\n", "SELECT min(d) FROM t", "2024-02-01"),
        ("d,n\n01/02/24,1\n02/13/24,2\n", "SELECT min(d) FROM t", "2024-01-02"),
        ("d,n\n2024-01-31 22:15:00 -0500,1\n", "SELECT d FROM t", "2024-01-31 22:15:00"),
        ('d,n\n"05.01.2024, 10:00",1\n', "SELECT d FROM t", "2024-01-05 10:00:00"),
        ('d,n\n"Jan 5, 2024 3:04:05 PM PST",1\n', "SELECT d FROM t", "2024-01-05 15:04:05"),
        ('d,n\n"Fri, 05 Jan 2024 10:00:00 GMT",1\n', "SELECT d FROM t", "2024-01-05 10:00:00"),
        ("d,n\n2024年1月5日,1\n", "SELECT d FROM t", "2024-01-05"),
        ("born,n\n13/05/45,1\n14/06/05,2\n", "SELECT min(born) FROM t", "1945-05-13"),
        ("expires,n\n13/05/35,1\n", "SELECT expires FROM t", "2035-05-13"),
        ("version,n\n3.1,1\n3.10,2\n", "SELECT count(DISTINCT version) FROM t", 2),
        ("conversion,n\n9.35,1\n10.10,2\n", "SELECT max(conversion) FROM t", 10.1),
        ("Nachfrist,n\n15.05.30,1\n", "SELECT nachfrist FROM t", "2030-05-15"),
        ("maturity,n\n05/15/64,1\n", "SELECT maturity FROM t", "2064-05-15"),
        ("code,n\n20-10-53,1\n", "SELECT code FROM t", "20-10-53"),
        ('d;n\n1.2.2024;1\n"Jan 5, 2024";2\n', "SELECT max(d) FROM t", "2024-02-01"),
    ],
)
def test_headings_codes_and_dates(query, text, sql, expected):
    assert query(text, sql) == ([[expected]], "")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Order Date,n\n45292,1\n45300,2\n", "2024-01-01"),
        ("shipDate;n\n45292,75;1\n45300;2\n", "2024-01-01 18:00:00"),
        ("x,n\n45292,1\n2024-03-01,2\n2024-03-02,3\n", "2024-01-01"),
        ("Sales to date,n\n45292,1\n45300,2\n", 45292),
        ("candidate,n\n45292,1\n45300,2\n", 45292),
    ],
)
def test_excels_numbers_for_days_are_dates_where_dates_are_expected(query, text, expected):
    rows, _ = query(text, "SELECT min(#1) FROM t")

    assert rows == [[expected]]


def test_a_heading_is_split_into_its_words(query):
    text = "UnitPrice,HTTPStatus,kWh,pH,IDs\n1,2,3,4,5\n"

    rows, _ = query(text, "SELECT unit_price, http_status, kwh, ph, ids FROM t")

    assert rows == [[1, 2, 3, 4, 5]]


def test_a_row_longer_than_the_readers_buffer_is_read(query):
    assert query("note,amount\n" + "a,1\n" * 9 + "x" * 3_000_000 + ",21\n")[0] == [[30]]


@pytest.mark.parametrize(
    ("name", "text"),
    [("t.csv", "who,n\nA B,1\nA\u00a0B,2\n"), ("t.jsonl", '{"who":"A B"}\n{"who":"A\\u00a0B"}\n')],
)
def test_a_space_that_does_not_break_is_a_space(query, name, text):
    assert query(text, "SELECT count(DISTINCT who) FROM t", name) == ([[1]], "")


def test_two_spellings_of_a_value_are_named(query):
    _, notes = query("region,n\nNorth,1\nnorth,2\n", "SELECT count(DISTINCT region) FROM t")

    assert "region has both “North” and “north”" in notes


@pytest.mark.parametrize(
    ("text", "is_table"),
    [
        ("item,amount\na,1\nb,2\n", True),
        ("Dear Ann, hello\nWell, it rained\nBest, Bo\n", False),
        ("10:00:01,120 INFO up\n10:00:02,007 INFO on\n10:00:03,500 WARN off\n", False),
    ],
)
def test_piped_text_is_a_table_only_if_it_looks_like_one(query, text, is_table):
    with nullcontext() if is_table else pytest.raises(ChiError, match="stdin does not exist"):
        assert query(text, "SELECT sum(amount) FROM stdin", "stdin")[0] == [[3]]


def test_json_records_are_a_table_and_a_broken_line_is_named(query):
    records = [{"user": {"name": "a"}, "amount": 1.125}] * 80 + [{"amount": 10, "late": "x"}]
    lines = "".join(json.dumps(record) + "\n" for record in records) + '{"amount": 5\n'

    rows, notes = query(lines, "SELECT sum(amount), count(late), max(user_name) FROM t", "t.jsonl")

    assert rows == [[100, 1, "a"]] and "1 row left out as unreadable: line 82" in notes
    assert query(json.dumps(records, indent=1), name="t.json") == ([[100]], "")


@pytest.mark.parametrize("indent", [None, 2])
def test_records_inside_an_apis_reply_are_a_table(query, indent):
    reply = {"count": 87, "errors": [], "result": {"data": [{"amount": n} for n in range(40)]}}

    assert query(json.dumps(reply, indent=indent), name="t.json") == ([[780]], "")


def test_tables_below_one_another_stay_apart(query):
    income = "Income\nitem,amount\nSalary,3000\nBonus,500\nTotal,3500\n\n"
    costs = "Costs\nitem,amount\nRent,1200\nFood,400\nTotal,1600\n\n"
    text = f"{income}{costs}Staff\nname,age\nAda,36\nBo,40\n"

    by_title = query(text, "SELECT source, sum(amount) FROM t GROUP BY 1 ORDER BY 1")[0]
    assert by_title == [["Costs", 1600], ["Income", 3500]]
    assert query(text, "SELECT sum(age) FROM t_2") == (
        [[76]],
        "1 other table not read: t.csv (Income) at line 1",
    )
    by_year = "In,,\n,,\nshop,2022,2023\nN,1,2\nS,3,4\n,,\nOut,,\n,,\ntype,2022,2023\nrent,5,6\n"
    assert query(by_year, "SELECT sum(year_2022) FROM t")[0] == [[4]]


@pytest.mark.parametrize("cells", [["5K", "10K", "800m", "1500m"], ["5k", *["marathon"] * 6]])
def test_names_that_hold_numbers_stay_text(query, cells):
    assert query(column(*cells), "SELECT amount FROM t")[0] == [[cell] for cell in cells]


def test_one_of_two_arrays_is_not_taken_for_the_whole(query):
    orders = {"orders": [{"amount": n} for n in range(90)], "refunds": [{"amount": -1}]}

    with pytest.raises(ChiError):
        query(json.dumps(orders), name="t.json")


def test_an_access_log_has_its_fields_as_columns(query):
    line = '10.0.0.1 - - [{}/Oct/2024:{}:15:36 +0000] "GET /a HTTP/1.1" {} {}\n'.format
    log = line(10, "09", 200, 404) + line(11, 14, 404, "-") + line(11, 23, 200, 7)

    sql = "SELECT date, hour, method, path, bytes FROM lines WHERE status = 404"
    assert query(log, sql, "access.log")[0] == [["2024-10-11", 14, "GET", "/a", None]]
    log += line(12, 10, 408, 0).replace("GET /a HTTP/1.1", "-")
    assert query(log, "SELECT count(*) FROM lines WHERE status >= 400", "a.log-2024")[0] == [[2]]


def test_files_with_the_same_headings_are_one_table(query):
    files = {"t-01.csv": "item,amount\na,1\n", "t-02.csv": "item;amount\nb;2,5\nTotal;2,5\n"}

    rows, notes = query(files, "SELECT source, amount FROM t ORDER BY 1")

    assert rows == [["t-01.csv", 1], ["t-02.csv", 2.5]] and "t-02.csv: 1 total row" in notes


def test_a_series_that_gains_a_column_stays_one_table_and_a_summary_is_named(query):
    files = {
        "t-01.csv": "day,item,amount\n25/01/2024,a,1\n",
        "t-02.csv": "day,item,amount,note\n01/02/2024,b,2,x\n",
        "summary.csv": "item,amount\na,1\nb,2\n",
    }

    rows, notes = query(files, "SELECT sum(amount), max(day), count(note) FROM t")

    assert rows == [[3, "2024-02-01", 1]] and "1 other table not read: summary.csv" in notes
    assert "not read" not in query(files, "SELECT count(*) FROM t JOIN summary USING (item)")[1]


def test_the_parts_of_one_version_of_a_file_are_one_table(query):
    text = "Jan\nitem,amount\na,1\n\nFeb\nitem,amount\nb,2\n"

    assert query(text, "SELECT sum(amount) FROM t_final", "t_final.csv")[0] == [[3]]


def test_versions_of_a_file_are_not_added_up(query):
    files = dict.fromkeys(["t_v1.csv", "t_v2.csv"], "item,amount\na,1\n")

    assert query(files, "SELECT sum(amount) FROM t_v2") == (
        [[1]],
        "1 other table not read: t_v1.csv",
    )


@pytest.mark.parametrize(
    ("text", "count", "note"),
    [
        ("name,mail,phone\nEve,,\nBen,b,1\nCleo,,\nDan,d,\n,,\nPrivate,,\n", 4, "cell counted"),
        ("land,a,b\nAruba,1,2\nBelize,,\nChad,3,4\n", 3, "counted: line 3 “Belize”"),
        ("item,a,b\nPear,1,2\nDrinks,,\nTea,3,4\nMilk,5,6\n", 3, "left out: line 3 “Drinks”"),
    ],
)
def test_a_row_with_only_a_first_cell_is_a_record_or_a_title(query, text, count, note):
    rows, notes = query(text, "SELECT count(*) FROM t")

    assert rows == [[count]] and note in notes


@pytest.mark.parametrize("dates", [("25-01-24", "13-02-24"), ("24-01-25", "24-02-13")])
def test_the_year_among_pairs_of_digits_is_the_end_that_varies_less(query, dates):
    rows, notes = query("date,n\n{},1\n{},2\n".format(*dates), "SELECT max(date) FROM t")

    assert rows == [["2024-02-13"]] and "was taken to come" in notes


def test_a_total_may_be_off_by_the_rounding_of_its_rows(query):
    text = "g,k,amount\nN,a,100\nN,b,51\nN total,,150\nS,c,200\n"

    assert query(text)[0] == [[351]]
    assert query("k,amount\nTotal,601\na,100\nb,200\nc,300\n")[0] == [[600]]


def test_a_json_record_is_a_total_only_by_both_its_label_and_its_numbers(query):
    records = [{"metric": "count", "amount": 5}, {"metric": "total", "amount": 7}, {"amount": 12}]

    assert query("".join(json.dumps(one) + "\n" for one in records), name="t.jsonl")[0] == [[24]]


@pytest.mark.parametrize(
    ("line", "hour", "level"),
    [
        ("2024-01-05 9:45:30 ERROR a", 9, "ERROR"),
        ("1/5/2024 11:16:30 PM INFO a", 23, "INFO"),
        ("1/5/2024 12:16:30 AM [WRN] a", 0, "WRN"),
        ("2024/01/05 10:00:02 [warn] 12#12: SSL ERROR", 10, "WARN"),
        ("[Fri Jan 05 10:00:02 2024] [core:error] a", 10, "ERROR"),
        ("10:00:02 [alert-manager] ERROR a", 10, "ERROR"),
        ("2024.01.05.10:00:02 ERROR a", 10, "ERROR"),
        ("time=2024-01-05T07:00:02Z level=info msg=error", 7, "INFO"),
        ("2a02:8109:9c40:12::1 [05/Jan/2024:14:10:00] SEVERE", 14, "SEVERE"),
    ],
)
def test_a_lines_hour_and_level(query, line, hour, level):
    assert query(f"{line}\n", "SELECT hour, level FROM lines", "a.log")[0] == [[hour, level]]


def converted(path):
    with Converter() as converter:
        return {path.name: converter.convert(path).text}


def test_a_sheet_with_a_title_merged_cells_formats_and_a_second_table(query, home, tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    hours = datetime.timedelta(hours=37.5)
    for row in (
        ["Shops in 2024"],
        [],
        ["Region", "Shop", "Net\namount", "Rent", "Rate", "Zip", "Hours"],
        ["North", "a", 10.004, 100, 0.075, 1067, hours],
        [None, "b", 20],
        [None, "c", 1],
        ["Total", None, "=SUM(C4:C6)"],
        [],
        ["Costs"],
        ["Kind", "Paid"],
        ["Tax", 7],
    ):
        sheet.append(row)
    for cells in ("A1:G1", "A4:A6", "D4:D6"):
        sheet.merge_cells(cells)
    for cell, form in {"C4": "0.00", "E4": "0.0%", "F4": "00000", "G4": "[h]:mm"}.items():
        sheet[cell].number_format = form
    book.save(tmp_path / "t.xlsx")
    files = converted(tmp_path / "t.xlsx")

    rows, _ = query(files, "SELECT region, count(*), sum(net_amount), sum(rent) FROM t GROUP BY 1")

    assert rows == [["North", 3, 31.004, 100]]
    assert "| North | a | 10.004 | 100 | 7.5% | 01067 | 37:30 |" in files["t.xlsx"]
    assert query(files, "SELECT sum(paid) FROM t_2")[0] == [[7]]


@pytest.mark.parametrize("hours", [None, "n/a"])
def test_a_sheet_goes_on_below_a_gap_and_names_its_currencies(query, home, tmp_path, hours):
    sheet = (book := openpyxl.Workbook()).active
    for row in (["Name", "Team", "Amount"], ["a", "A", 1], [], ["b", "B", hours], ["c", "B", 2]):
        sheet.append(row)
    sheet["C2"].number_format, sheet["C5"].number_format = '"$"#,##0', "[$€-407]#,##0"
    book.save(tmp_path / "t.xlsx")

    rows, notes = query(converted(tmp_path / "t.xlsx"), "SELECT count(*), sum(amount) FROM t")

    assert rows == [[3, 3]] and "$ and € are mixed" in notes


def test_a_pdf_statement_keeps_its_columns(query, home, tmp_path):
    rows = [["Date", "Details", "Paid out", "Paid in"], ["1 May", "Rent", "300.00", ""]]
    (tmp_path / "t.pdf").write_bytes(pdf_table([*rows, ["2 May", "Refund", "", "20.00"]]))

    found, _ = query(converted(tmp_path / "t.pdf"), "SELECT sum(paid_out), sum(paid_in) FROM t")

    assert found == [[300, 20]]


def test_every_line_is_a_row_and_a_log_has_levels_and_messages(query):
    log = "10:01 ERROR disk 1 is full\n\n10:02 ERROR disk 22 is full\n10:03 INFO no error\n" * 9000
    sql = "SELECT message, count(*), max(line) FROM lines WHERE level = 'ERROR' GROUP BY 1"

    assert query(log, sql, "app.log")[0] == [["ERROR disk N is full", 18000, 35999]]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM read_text('{folder}/private.txt')",
        "SELECT * FROM glob('{folder}/*')",
        "COPY t TO '{folder}/out.csv'",
        "SELECT 1; SET enable_external_access = true",
        "DROP VIEW t",
        "SELECT getenv('HOME')",
    ],
)
def test_a_query_reads_its_tables_and_nothing_else(query, tmp_path, sql):
    (tmp_path / "private.txt").write_text("x")

    with pytest.raises(ChiError, match=r"only one SELECT|disabled|does not exist"):
        query(column(1), sql.format(folder=tmp_path))
    assert not (tmp_path / "out.csv").exists()


def test_a_query_has_a_time_limit(query, monkeypatch):
    monkeypatch.setattr(queries, "SECONDS", 0.2)

    with pytest.raises(ChiError, match=r"took more than 0\.2 s"):
        query(column(1), "SELECT sum(hash(range)) FROM range(1000000000000)")


def test_a_table_is_loaded_once(query, monkeypatch):
    query(column(1, 2))
    monkeypatch.delattr(loading.TableLoader, "load")

    assert query(column(1, 2), "SELECT max(item) FROM t")[0] == [["x1"]]


@pytest.mark.parametrize(
    ("condition", "advice"),
    [
        ("start = 'ayr'", "you may mean: SELECT count(*) FROM t WHERE start = 'Ayr'"),
        ("start = 'Wick'", "you may mean: SELECT count(*) FROM t WHERE finish = 'Wick'"),
        ("start IN ('Wick')", "'Wick' is a value of finish, not of start"),
        ("start = 'Perth'", "No row has start = 'Perth'"),
    ],
)
def test_the_repls_query_runs_as_written_and_gets_advice(query, condition, advice):
    text = "start,finish,km\nAyr,Wick,2\nOban,Wick,3\n"

    assert query(text, f"SELECT count(*) FROM t WHERE {condition}") == ([[0]], advice)


@pytest.mark.parametrize(
    ("heading", "cells", "count"),
    [
        ("sex", ["male", "NA", "female"], 2),
        ("vote", ["Y", "N", "NA", "#N/A"], 2),
        ("relief", ["None", "Some"], 2),
        ("zone", ["EMEA", "NA", "APAC"], 3),
        ("Sales region", ["Europe", "NA"], 2),
    ],
)
def test_a_missing_value_is_no_category(query, either_reader, heading, cells, count):
    text = f"amount,{heading}\n" + "".join(f"{at + 7},{cell}\n" for at, cell in enumerate(cells))

    rows, _ = query(text, f"SELECT count(DISTINCT {heading.replace(' ', '_')}) FROM t")

    assert rows == [[count]]


@pytest.mark.parametrize(
    ("condition", "total"),
    [
        ("vote = 'N/A'", 4),
        ("vote != 'N/A'", 11),
        ("vote = 'yes'", 1),
        ("name = 'Sri Lanka'", 2),
    ],
)
def test_a_value_is_found_as_the_table_has_it(query, condition, total):
    text = ",vote,amount\nPeru,Y,1\nSri.Lanka,N,2\nMali,N/A,4\nFiji,U,8\n"
    _, notes = query(text, f"SELECT sum(amount) FROM t WHERE {condition}")

    assert query(text, notes.splitlines()[0].removeprefix("you may mean: "))[0] == [[total]]


def test_a_word_for_nothing_is_looked_for_where_rows_have_it(query):
    text = "label,amount\nNone,2\n,4\n" + "".join(f"x{at},1\n" for at in range(6000))

    rows, notes = query(text, "SELECT sum(amount) FROM t WHERE label = 'None'")

    assert rows == [[2]] and "you may mean" not in notes
