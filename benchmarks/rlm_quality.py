"""How often a model answers right through `chi rlm`: seeded tasks with exact graders.

    python -m benchmarks.rlm_quality --model HOST:MODEL [--leaf-model HOST:MODEL]

It uses your config.yml, and spends real tokens. The inputs are generated from the seed, so no
model has seen them, and the answers are known by construction.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

PLACES = ("harbour", "orchard", "foundry", "library", "quarry", "observatory", "mill", "depot")
ROUTINE = (
    "The {place} crew logged {n} crates before noon.",
    "A delivery of {n} planks reached the {place}.",
    "Inspection {n} at the {place} found nothing of note.",
    "The old code for the {place} vault, {n}, no longer works.",
)
# No wording holds its topic's name, so a count takes reading and not only a search for that name.
TOPICS = {
    "billing": ("I was charged twice.", "My refund has not come.", "The invoice total is wrong."),
    "shipping": ("The parcel never came.", "It went to my old address.", "The courier lost it."),
    "login": ("My password is refused.", "The reset link has expired.", "I am locked out."),
}


class Case(NamedTuple):
    name: str
    question: str
    text: str
    expected: tuple[str, ...]


def needles(chance, lines, count):
    """Facts among look-alikes that say they are out of date."""
    rows = [
        chance.choice(ROUTINE).format(place=chance.choice(PLACES), n=chance.randrange(10**5, 10**6))
        for _ in range(lines)
    ]
    codes = {place: str(chance.randrange(10**5, 10**6)) for place in chance.sample(PLACES, count)}
    for at, (place, code) in zip(chance.sample(range(lines), count), codes.items(), strict=True):
        rows[at] = f"From today, the {place} strongroom opens with {code}."
    asked = ", then the ".join(codes)
    question = f"Which code now opens the vault of the {asked}? Give only the codes, in that order."
    return Case(f"needles-{count}", question, "\n".join(rows), tuple(codes.values()))


def aggregation(chance, lines):
    """Every line counts, and its topic is never written out."""
    tickets = [(chance.randrange(1, 21), chance.choice(list(TOPICS))) for _ in range(lines)]
    rows = [f"customer {who}: {chance.choice(TOPICS[topic])}" for who, topic in tickets]
    customer = tickets[0][0]
    totals = Counter(topic for _, topic in tickets)
    question = (
        f"Each line is a support ticket about one of: {', '.join(TOPICS)}. How many tickets are"
        f" about each, and how many of customer {customer}'s are about billing? Give only those"
        " four numbers, in that order."
    )
    counts = (*(totals[topic] for topic in TOPICS), tickets.count((customer, "billing")))
    return Case("aggregation", question, "\n".join(rows), tuple(map(str, counts)))


def cases(seed, lines):
    chance = random.Random(seed)
    return [needles(chance, lines, 1), needles(chance, lines, 3), aggregation(chance, lines // 10)]


def is_right(case, outcome):
    """The answer's numbers are the expected ones, in order, and it has no others."""
    numbers = tuple(re.findall(r"\d+", outcome["text"]))
    return outcome["status"] == "answered" and numbers == case.expected


def attempt(case, flags):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "input.txt").write_text(case.text)
        command = [Path(sys.executable).with_name("chi"), "rlm", "-m", case.question, "input.txt"]
        command += ["--format=json", "--set=enable_memory=false", *flags]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    if not done.stdout:
        sys.exit(done.returncode)
    return json.loads(done.stdout)


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__.partition("\n")[0], epilog="Other flags go to `chi rlm`."
    )
    parser.add_argument("--model", required=True)
    parser.add_argument("--seeds", type=int, default=3, help="how many sets of three tasks")
    parser.add_argument("--lines", type=int, default=20_000, help="about 14 tokens each")
    options, flags = parser.parse_known_args(arguments)
    if options.seeds < 1 or options.lines < 10:
        parser.error("it takes at least 1 seed and 10 lines")
    right = Counter()
    for seed in range(options.seeds):
        for case in cases(seed, options.lines):
            outcome = attempt(case, ["--model", options.model, *flags])
            right[case.name] += (passed := is_right(case, outcome))
            spent = "{status}, {turns} turns, {tokens:,} tokens, {seconds:.0f} s".format(**outcome)
            print(f"{case.name:<12} seed {seed}  {'right' if passed else 'WRONG'}  {spent}")
    for name, count in right.items():
        print(f"{name}: {count} of {options.seeds}")


if __name__ == "__main__":
    main()
