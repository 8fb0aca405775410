"""Real text with facts planted in it, the questions about them, and how an answer is graded."""

import random
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

HALVES = ("tuning", "reporting")
_LARGEST_FILE = 500_000
_NOTHING = (
    r"nothing was found|not found|\bunknown\b|\bnone\b"
    r"|(?:\bno|\bnot|n't)\b.*\b(?:say|mention|specif|provid|inform|stat|contain|includ|know)"
)


class Case(NamedTuple):
    kind: str
    half: str
    question: str
    # None if the text doesn't say.
    answer: str | None
    spoilers: list[str]
    facts: list[str]

    def is_right(self, reply: str) -> bool:
        """Only the first paragraph counts: the quotations below it are not the answer."""
        said = reply.strip().partition("\n\n")[0]
        if self.answer is None:
            return bool(re.search(_NOTHING, said, re.IGNORECASE))
        return _has(said, self.answer) and not any(_has(said, wrong) for wrong in self.spoilers)


def _has(text: str, value: str) -> bool:
    return bool(
        re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text.replace(",", ""), re.IGNORECASE)
    )


def cases() -> list[Case]:
    kinds = yaml.safe_load(Path(__file__).with_name("rlm_questions.yml").read_text())
    return [
        Case(kind, HALVES[at % 2], question, answer and str(answer), [*map(str, spoilers)], facts)
        for kind, rows in kinds.items()
        for at, (question, answer, spoilers, facts) in enumerate(rows)
    ]


def _real_files() -> Iterator[tuple[str, str]]:
    """The standard library, and after it the installed packages."""
    for name in ("stdlib", "purelib"):
        root = Path(sysconfig.get_path(name))
        for path in sorted(root.rglob("*.py")):
            relative = path.relative_to(root)
            if "site-packages" not in relative.parts and path.stat().st_size < _LARGEST_FILE:
                yield f"{name}/{relative}", path.read_text(errors="replace")


def plant(folder: Path, chars: int) -> dict[str, str]:
    """Write at least `chars` of text. Each fact is a comment at a random line of its own file."""
    facts = [fact for case in cases() for fact in case.facts]
    files: dict[str, str] = {}
    for name, text in _real_files():
        files[name], chars = text, chars - len(text)
        if chars <= 0:
            break
    else:
        raise SystemExit(f"this Python has {chars:,} characters too few; use a smaller window")
    chance = random.Random(0)
    names = chance.sample(list(files), len(files))
    for at, fact in enumerate(facts):
        lines = files[name := names[at % len(names)]].split("\n")
        lines.insert(chance.randrange(len(lines)), "# " + fact.replace("\n", "\n# "))
        files[name] = "\n".join(lines)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return files
