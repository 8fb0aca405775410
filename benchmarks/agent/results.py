"""A run's figures: a file of JSON lines that later runs add to, and the table of their sums."""

import json

_SUMS = ("stray", "false_claim", "cut_off", "requests", "read", "written", "seconds")


class Results:
    """The rows of one `run`: a half, an agent, a model and settings. A file may hold several."""

    def __init__(self, path, run):
        self._path, self._run = path, run
        lines = path.read_text().splitlines() if path and path.exists() else []
        self.rows = {row["name"]: row for row in map(json.loads, lines) if row["run"] == run}

    def add(self, row):
        self.rows[row["name"]] = row
        if self._path:
            with self._path.open("a") as file:
                print(json.dumps(row | {"run": self._run}), file=file)

    def table(self):
        """`stray` counts the runs that changed a file which their work doesn't concern."""
        titles = "".join(f"{name.replace('_', ' '):>12}" for name in (*_SUMS, "s a solved"))
        yield f"{'':<6}{'solved':>10}{titles}"
        for group in ("chores", "bugs", "all"):
            rows = [row for row in self.rows.values() if group in (row["group"], "all")]
            if not rows:
                continue
            solved = sum(row["solved"] for row in rows)
            sums = {name: sum(row[name] for row in rows) for name in _SUMS}
            sums["stray"] = sum(row["stray"] > 0 for row in rows)
            cells = [f"{value:,.0f}" for value in sums.values()]
            cells.append(f"{sums['seconds'] / solved:,.0f}" if solved else "-")
            score = f"{solved} of {len(rows)}"
            yield f"{group:<6}{score:>10}" + "".join(f"{cell:>12}" for cell in cells)
