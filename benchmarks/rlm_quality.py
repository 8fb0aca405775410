"""How often `chi rlm` is right on other people's text, code and tables, beside plain retrieval.

    python -m benchmarks.rlm_quality --model embedded:tiny --squad en.json --squad de.json

The suites are one for each SQuAD-format file; `absent` and `large`, made from the first of them;
`code`, on packages that pip downloads; `tables`; and one for each `--questions` file, which has
questions on tables of your own as `benchmarks.rlm_points` reads them. The baseline pastes the three
best passages by BM25 into one prompt. It uses your config.yml, and spends real tokens. Look at the
tuning half to improve anything, and at the reporting half only to report.

Answers are added to the file that `--log` names, so a run that is stopped goes on from there.
"""

import argparse
import asyncio
import json
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks import rlm_corpus
from benchmarks.rlm_corpus import HALVES, Case, first_paragraph
from chi.plugin import Context, standalone

WAYS = ("rlm", "baseline")
_INSTRUCTIONS = 'Answer the question from the text. If it does not say, reply "unknown".'
_PASSAGES_PASTED, _CODE_LINES, _REPLY_TOKENS = 3, 20, 100


def best_passages(folder: Path, question: str) -> list[str]:
    """By BM25 over paragraphs, or runs of lines of code. It shares no code with chi's search."""

    def words(text: str) -> list[str]:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?=[\u3400-\u9fff])|(?<=[\u3400-\u9fff])", " ", text)
        return re.findall(r"[^\W_]+", spaced)

    passages = []
    for file in sorted(path for path in folder.rglob("*") if path.suffix in (".md", ".py")):
        text = file.read_text(errors="replace")
        runs = rf"(?:.*\n){{1,{_CODE_LINES}}}"
        pieces = text.split("\n\n") if file.suffix == ".md" else re.findall(runs, text + "\n")
        passages += [f"[{file.relative_to(folder)}]\n{piece}" for piece in pieces]
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE passages USING fts5(words, tokenize = porter)")
        db.executemany("INSERT INTO passages VALUES (?)", ([" ".join(words(p))] for p in passages))
        query = " OR ".join(f'"{word}"' for word in words(question))
        ranked = "SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY rank LIMIT ?"
        return [passages[row - 1] for (row,) in db.execute(ranked, (query, _PASSAGES_PASTED))]


async def ask_baseline(ctx: Context, case: Case) -> dict:
    text = "\n\n".join(best_passages(case.source, case.question))
    reply = await ctx.ask_model(
        f"Text:\n{text}\n\nQuestion: {case.question}",
        system=_INSTRUCTIONS,
        max_tokens=_REPLY_TOKENS,
        thinking="off",
        sampling={"temperature": 0},
    )
    # All of its reply is its answer.
    answer = " ".join(reply.split())
    return {"text": answer, "tokens_read": (reply.prompt_tokens or 0) - (reply.cached_tokens or 0)}


async def ask_rlm(flags: list[str], case: Case) -> dict:
    is_folder = case.source.is_dir()
    command = [sys.executable, "-P", "-m", "chi", "rlm", "--format=json", "--no-replay", *flags]
    command += [
        "--set=enable_memory=false",
        "-m",
        case.question,
        "." if is_folder else case.source.name,
    ]
    folder = case.source if is_folder else case.source.parent
    done = await asyncio.to_thread(
        subprocess.run, command, cwd=folder, capture_output=True, text=True
    )
    if not done.stdout:
        sys.exit(done.stderr)
    outcome = json.loads(done.stdout)
    text = outcome["text"] if outcome["status"] == "answered" else ""
    return {**outcome, "text": text, "stderr": done.stderr}


def cases_of(suite: str, options: argparse.Namespace, folder: Path, window: int) -> list[Case]:
    half, count = options.half, options.count
    if suite == "code":
        return spread(list(rlm_corpus.code_cases(half, folder)), count)
    if suite == "tables":
        return spread(list(rlm_corpus.table_cases(half, folder)), count)
    if own := [file for file in options.questions if file.stem == suite]:
        return spread(list(rlm_corpus.file_cases(own[0])), count)
    file = next((file for file in options.squad if file.stem == suite), options.squad[0])
    kind = suite if suite in ("absent", "large") else ""
    cases = rlm_corpus.squad_cases(file, half, folder / suite, count, kind)
    if suite == "large":
        rlm_corpus.pad(folder / suite, options.windows * window * 4)
    return cases


def spread(cases: list[Case], count: int) -> list[Case]:
    """A sample that has some of each source."""
    return cases if count >= len(cases) else [cases[n * len(cases) // count] for n in range(count)]


def summary(answered: list[tuple[Case, dict]], is_tables: bool) -> str:
    marks = {True: [], False: []}
    for case, answer in answered:
        marks[is_tables or bool(case.expected)].append(case.is_right(answer["text"]))
    labels = {True: "right", False: "absent facts called absent"}
    parts = [f"{sum(found)}/{len(found)} {labels[key]}" for key, found in marks.items() if found]
    if is_tables:
        wrong = sum(case.is_wrong_number(answer["text"]) for case, answer in answered)
        parts.append(f"{wrong} with a wrong number")
    read = statistics.median(answer["tokens_read"] for _, answer in answered)
    length = statistics.median(len(first_paragraph(answer["text"])) for _, answer in answered)
    seconds = statistics.median(answer["seconds"] for _, answer in answered)
    medians = f"{read:,.0f} tokens read, {length:.0f} characters, {seconds:.1f} s"
    return f"{', '.join(parts)}; medians: {medians}"


async def measure(options: argparse.Namespace, flags: list[str], folder: Path) -> None:
    log = options.log or folder / "answers.jsonl"
    log.touch()
    known = {tuple(row["key"]): row for row in map(json.loads, log.read_text().splitlines())}
    from_squad = (
        [*(file.stem for file in options.squad), "absent", "large"] if options.squad else []
    )
    on_tables = ["tables", *(file.stem for file in options.questions)]
    flags = ["--model", options.model, *flags]
    async with standalone("rlm", model=options.model) as ctx:
        window = (await ctx.model_info()).window_tokens
        for suite in options.suite or [*from_squad, "code", *on_tables]:
            cases = cases_of(suite, options, folder, window)
            # Three passages of a table can't give a sum.
            for way in ["rlm"] if suite in on_tables else options.way or WAYS:
                answered = []
                for case in cases:
                    key = (options.model, options.half, suite, way, case.question)
                    if key not in known:
                        began = time.monotonic()
                        asking = ask_rlm(flags, case) if way == "rlm" else ask_baseline(ctx, case)
                        known[key] = await asking | {"seconds": time.monotonic() - began}
                        graded = {
                            "expected": case.expected,
                            "right": case.is_right(known[key]["text"]),
                        }
                        with log.open("a") as file:
                            print(json.dumps({"key": key, **graded, **known[key]}), file=file)
                    answered.append((case, known[key]))
                print(f"{suite}, {way}: {summary(answered, suite in on_tables)}", flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__.partition("\n")[0],
        epilog="Other flags go to `chi rlm`.",
        allow_abbrev=False,
    )
    parser.add_argument("--model", required=True)
    parser.add_argument("--squad", type=Path, action="append", default=[], metavar="FILE")
    parser.add_argument("--questions", type=Path, action="append", default=[], metavar="FILE")
    parser.add_argument("--half", choices=HALVES, default="reporting")
    parser.add_argument("--suite", action="append", help="default: all")
    parser.add_argument("--way", choices=WAYS, action="append", help="default: both")
    parser.add_argument("--count", type=int, default=40, help="the most questions of a suite")
    parser.add_argument("--windows", type=int, default=1000, help="the size of `large`")
    parser.add_argument("--log", type=Path, help="where answers are kept")
    parser.add_argument("--folder", type=Path, help="where the material is kept between runs")
    options, flags = parser.parse_known_args(arguments)
    known = {"code", "tables", *(["absent", "large"] if options.squad else [])}
    known |= {file.stem for file in (*options.squad, *options.questions)}
    if unknown := set(options.suite or ()) - known:
        parser.error(f"the suite {min(unknown)} is unknown, or needs --squad")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        asyncio.run(measure(options, flags, folder))


if __name__ == "__main__":
    main()
