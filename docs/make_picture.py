"""Makes the README's picture: `python -m docs.make_picture`.

The real `chi` runs on a pseudo-terminal, with its real worker and tools, in a small project with
a failing test. Only the model's replies are scripted, so that the picture can be made again.
"""

import os
import sys
import tempfile
from contextlib import closing
from html import escape
from itertools import groupby
from pathlib import Path

from tests.support.harness import CHI, Chi, end_workers, isolated_environment
from tests.support.model_server import ModelServer, Reply
from tests.support.terminal import Terminal

PICTURE = Path(__file__).with_name("repl.svg")
COLUMNS, CELL_WIDTH, CELL_HEIGHT, MARGIN = 84, 8.4, 19, 18
COLOURS = {
    "default": "#d8dee9",
    "red": "#f07178",
    "green": "#a3d977",
    "blue": "#82aaff",
    "magenta": "#c792ea",
    "cyan": "#6fd3e0",
}
PROJECT = {
    "stats.py": "def median(values):\n    middle = len(values) // 2\n    return values[middle]\n",
    "test_stats.py": "from stats import median\n\ndef test_median():\n"
    "    assert median([9, 1, 5]) == 5\n",
    # It never ends, so that the picture is always taken while it runs.
    "test_upload.py": "import time\n\ndef test_upload():\n    time.sleep(600)\n",
    "pytest.ini": "[pytest]\naddopts = --tb=line --no-header\nconsole_output_style = classic\n",
}
STEPS = ["See how the test fails", "Sort before taking the middle", "Run every test"]
FIX = {"path": "stats.py", "old_text": "values[middle]", "new_text": "sorted(values)[middle]"}
SCRIPT = [
    Reply(tools=[("grep", {"pattern": r"median\("}), ("plan", {"steps": STEPS})]),
    Reply(tools=[("execute", {"command": "pytest -q --no-summary test_stats.py"})]),
    Reply(
        "`median` takes the middle of the list **as given**, so it has to sort first.",
        tools=[("edit", FIX), ("plan", {"done": 2}), ("execute", {"command": "pytest -v"})],
    ),
]


def record(home, server):
    """The screen's rows of cells while the last command runs and the next message waits."""
    project = home / "stats"
    project.mkdir()
    for name, text in PROJECT.items():
        (project / name).write_text(text)
    Chi(home, project, server).configure(
        default={"model": "local:scripted"}, hosts={"local": {"url": server.url, "api": "openai"}}
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [CHI, "--approve", "edits"]
    with closing(Terminal(command, cwd=project, env={"PATH": path}, columns=COLUMNS)) as terminal:
        terminal.sees("approve edits").send("/plan Why does the test fail? See @stats.py:2-3")
        terminal.sees("Keep planning").send("y")
        terminal.sees("start with `pytest`").send("2")
        terminal.sees("test_upload.py::").send("/queue Now handle an even count")
        return terminal.sees("takes it back").cells[: len(terminal.lines)]


def look(cell):
    # The emulated screen keeps "faint" in the attribute for blinking.
    flags = {'font-weight="bold"': cell.bold, 'font-style="italic"': cell.italics}
    flags['fill-opacity="0.55"'] = cell.blink
    return " ".join([f'fill="{COLOURS[cell.fg]}"', *(flag for flag, on in flags.items() if on)])


def words(row):
    """Each word is placed by its column, so the grid holds in any monospace font."""
    runs = groupby(enumerate(row), lambda at: at[1].data != " " and look(at[1]))
    for attributes, run in runs:
        columns, cells = zip(*run, strict=True)
        if attributes:
            text = escape("".join(cell.data for cell in cells))
            yield f'<tspan x="{MARGIN + columns[0] * CELL_WIDTH:.1f}" {attributes}>{text}</tspan>'


def svg(rows):
    width, height = 2 * MARGIN + COLUMNS * CELL_WIDTH, 2 * MARGIN + len(rows) * CELL_HEIGHT
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
        'font-family="Menlo, DejaVu Sans Mono, monospace" font-size="14">',
        '<rect width="100%" height="100%" rx="8" fill="#1b1f27"/>',
    ]
    for number, row in enumerate(rows):
        if spans := "".join(words(row)):
            lines.append(f'<text y="{MARGIN + 14 + number * CELL_HEIGHT}">{spans}</text>')
    return "\n".join([*lines, "</svg>\n"])


def main():
    with tempfile.TemporaryDirectory() as folder, ModelServer(SCRIPT) as server:
        home = Path(folder).resolve()
        environment = isolated_environment(home)
        os.environ.clear()
        os.environ.update(environment)
        try:
            PICTURE.write_text(svg(record(home, server)))
        finally:
            end_workers(home)


if __name__ == "__main__":
    main()
