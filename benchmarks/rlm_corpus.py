"""The material of benchmarks.rlm_quality: other people's text, code and tables, and the grading."""

import csv
import gzip
import json
import math
import random
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

import yaml

HALVES = ("tuning", "reporting")
_SAYS_ABSENT = (
    r"no answer was found|not found|\bunknown\b|\bno row\b"
    r"|(?:\bno|\bnot|n't)\b.*\b(?:say|mention|specif|provid|inform|stat|contain|includ|know)"
)
_NUMBER = r"(?<![\w.])-?\d[\d,]*(?:\.\d+)?(?!\w)"


class Case(NamedTuple):
    question: str
    source: Path
    # What a right answer holds, all of it. Empty if the source doesn't say, and None if a table
    # lacks the column.
    expected: list[str | float] | None

    def is_right(self, reply: str) -> bool:
        """Only the first paragraph counts: the quotations and the query below it don't."""
        said = first_paragraph(reply)
        if self.expected is None and not said:
            return True
        if not self.expected:
            return bool(re.search(_SAYS_ABSENT, said, re.IGNORECASE))
        return all(_holds(said, value) for value in self.expected)

    def is_wrong_number(self, reply: str) -> bool:
        return not self.is_right(reply) and bool(re.search(_NUMBER, first_paragraph(reply)))


def first_paragraph(reply: str) -> str:
    return reply.strip().partition("\n\n")[0]


def _holds(said: str, value: str | float) -> bool:
    if not isinstance(value, str):
        numbers = (float(found.replace(",", "")) for found in re.findall(_NUMBER, said))
        return any(math.isclose(number, value, abs_tol=0.006) for number in numbers)
    wanted = re.escape(" ".join(value.lower().split()))
    return bool(re.search(rf"(?<![a-z0-9]){wanted}(?![a-z0-9])", " ".join(said.lower().split())))


def squad_cases(file: Path, half: str, folder: Path, count: int, kind: str = "") -> list[Case]:
    """Articles that have questions go to the two halves in turn. Every article is a source.

    For the kind `absent`, the source lacks the paragraph that answers the question, and for every
    second question the whole article.
    """
    articles = json.loads(file.read_text())["data"]
    asked = [one for one in articles if any(part["qas"] for part in one["paragraphs"])]
    questions = [
        (article, part, question)
        for article in asked[HALVES.index(half) :: 2]
        for part in article["paragraphs"]
        for question in part["qas"]
        if question["answers"]
    ]
    random.Random(kind).shuffle(questions)
    cases = []
    for number, (article, part, question) in enumerate(questions[:count]):
        if kind == "absent":
            source, answers = folder / f"{half}-{number}", []
            _write_articles(source, articles, article["paragraphs"] if number % 2 else [part])
        else:
            source, answers = folder, [question["answers"][0]["text"]]
            _write_articles(source, articles, [])
        cases.append(Case(question["question"], source, answers))
    return cases


def _write_articles(folder: Path, articles: list[dict], left_out: list[dict]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for article in articles:
        file = folder / (re.sub(r"\W+", "_", article["title"]) + ".md")
        kept = [part["context"] for part in article["paragraphs"] if part not in left_out]
        if kept and not file.exists():
            file.write_text("\n\n".join(kept) + "\n")


def pad(folder: Path, chars: int) -> None:
    """Add at least `chars` of Python's standard library and installed packages to a folder."""
    for name in ("stdlib", "purelib"):
        root = Path(sysconfig.get_path(name))
        for path in sorted(root.rglob("*.py")):
            if chars > 0 and "site-packages" not in path.relative_to(root).parts:
                target = folder / name / path.relative_to(root)
                if not target.exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(path, target)
                chars -= path.stat().st_size
    if chars > 0:
        raise SystemExit(f"this Python has {chars:,} characters too few; use a smaller window")


def questions(half: str, kind: str) -> dict:
    return yaml.safe_load(Path(__file__).with_name("rlm_questions.yml").read_text())[half][kind]


def _package(requirement: str, folder: Path) -> Path:
    target = folder / requirement.replace("==", "-")
    if not target.exists():
        wheels = folder / "wheels" / target.name
        command = [
            sys.executable,
            "-m",
            "pip",
            "download",
            "-q",
            "--no-deps",
            "--only-binary=:all:",
        ]
        subprocess.run([*command, "-d", wheels, requirement], check=True)
        with zipfile.ZipFile(next(wheels.iterdir())) as wheel:
            wheel.extractall(target)
    return target


def code_cases(half: str, folder: Path) -> Iterator[Case]:
    for requirement, rows in questions(half, "code").items():
        for question, *expected in rows:
            yield Case(question, _package(requirement, folder), expected)


def table_cases(half: str, folder: Path) -> Iterator[Case]:
    """The right answer comes from the clean file. chi is given it as a person would save it."""
    import duckdb

    for requirement, files in questions(half, "tables").items():
        for name, about in files.items():
            clean = next(_package(requirement, folder).rglob(name))
            is_json = name.endswith(".json")
            reader = f"'{clean}'" if is_json else f"read_csv('{clean}', nullstr = ['NA', ''])"
            saved = _saved(clean, reader, about, folder)
            for question, query in about["questions"]:
                rows = duckdb.sql(f"FROM {reader} SELECT {query}").fetchall()
                values = [value for row in rows for value in row if value is not None]
                expected = [v if isinstance(v, int | float) else str(v) for v in values]
                yield Case(question, saved, expected)


def file_cases(questions: Path) -> Iterator[Case]:
    """From JSON lines, each with a `question`, its `file` and the `expected` values."""
    for row in map(json.loads, questions.read_text().splitlines()):
        yield Case(row["question"], questions.parent.resolve() / row["file"], row["expected"])


def _saved(clean: Path, reader: str, about: dict, folder: Path) -> Path:
    import duckdb

    style, target = about["saved"], folder / clean.name.removesuffix(".gz")
    if style == "as it is":
        return Path(shutil.copy(clean, target))
    if style == "log":
        target = target.with_suffix(".log")
        lines = duckdb.sql(f"SELECT {about['line']} FROM {reader}").fetchall()
        target.write_text("".join(f"{line}\n" for (line,) in lines))
        return target
    if style == "json lines":
        target = target.with_suffix(".jsonl")
        duckdb.sql(f"COPY (FROM {reader}) TO '{target}'")
        return target
    data = gzip.decompress(clean.read_bytes()) if clean.suffix == ".gz" else clean.read_bytes()
    header, *rows = csv.reader(data.decode().splitlines())
    if style == "xlsx":
        target = target.with_suffix(".xlsx")
        _save_workbook(target, header, rows)
    elif style == "european":
        european = [[_european(cell) for cell in row] for row in rows]
        with target.open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, delimiter=";").writerows([header, *european])
    elif style == "serial dates":
        with target.open("w", newline="") as file:
            csv.writer(file).writerows([header, *(map(_as_serial, row) for row in rows)])
    else:
        columns = list(zip(*rows, strict=True))[1:]
        sums = [f"{sum(map(float, c)):,.1f}" if _is_number(c[0]) else "" for c in columns]
        titles = [["Annual report"], ["Exported:", "2024-05-01"], []]
        grouped = [[f"{int(c):,}" if c.isdigit() else c for c in row] for row in rows]
        with target.open("w", newline="") as file:
            headings = [name.replace("_", " ").title() for name in header]
            csv.writer(file).writerows([*titles, headings, *grouped, ["Total", *sums]])
    return target


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?", cell))


def _european(cell: str) -> str:
    return cell.replace(".", ",") if _is_number(cell) else cell


def _as_serial(cell: str) -> str:
    """A date as Excel saves it from a cell that has lost its format."""
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", cell):
        return cell
    return str((date.fromisoformat(cell) - date(1899, 12, 30)).days)


def _save_workbook(target: Path, header: list[str], rows: list[list[str]]) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    for row in (["Annual report"], [], header, *rows):
        book.active.append([float(cell) if _is_number(cell) else cell or None for cell in row])
    book.active.merge_cells("A1:D1")
    book.save(target)
