"""The chores that are run only to report. Whoever tunes prompts or techniques must not read on."""

from benchmarks.agent.chores import (
    append,
    ask,
    copy,
    count,
    create,
    delete,
    do,
    lines,
    mend,
    move,
    project,
    swap,
    tiers,
)

GAME = {
    "settings.json": lines(
        "{",
        '  "title": "Moon Miner",',
        '  "width": 1366,',
        '  "height": 912,',
        '  "volume": 65,',
        '  "difficulty": "normal"',
        "}",
    ),
    "credits.md": lines("# Credits", "", "- Music: Ilse", "- Art: Tomasz", "- Testing: Noor"),
    "engine/physics.py": lines("GRAVITY = 1.62", "JUMP_SPEED = 34", "FRICTION = 0.85"),
    "engine/sound.py": lines("def play(name):", '    print("playing", name)'),
    "levels/crater.txt": lines("Boss: Gravelmaw", "Par time: 210"),
    "levels/tunnel.txt": lines("Boss: Drillwing", "Par time: 385"),
    "ideas.txt": lines("a jetpack upgrade", "meteor showers", "a shop between levels"),
    "crash.dump": lines("stack overflow in frame update"),
}
CLUB = {
    "members.csv": lines(
        "name,locker,plan",
        "Greta,218,annual",
        "Hugo,347,monthly",
        "Imani,195,annual",
        "Jonas,426,annual",
        "Keiko,583,monthly",
        "Luis,671,annual",
    ),
    "rules.md": lines(
        "# Pool rules",
        "",
        "Shower before you swim.",
        "No running on the deck.",
        "Children must be acompanied by an adult.",
    ),
    "waitlist.txt": lines("Mina", "Oskar", "Priya", "Quentin", "Rosa", "Samir", "Tove", "Umar"),
    "minutes/january.md": lines(
        "# January meeting", "", "Chair: Hugo", "Treasurer: Imani", "Next venue: boathouse"
    ),
    "minutes/february.md": lines(
        "# February meeting", "", "Chair: Keiko", "Treasurer: Luis", "Next venue: library"
    ),
    "march.md": lines("# March meeting", "", "Postponed because of the gala."),
    "flyer.txt": lines("Open day on Saturday!", "Bring a towel."),
    "flyer.txt.bak": lines("Open day, date to follow."),
    "rules.md.bak": lines("Rules are still being drafted."),
}
MAILER = {
    "mailer.ini": lines(
        "[smtp]",
        "relay = post.harbor.example",
        "timeout = 45",
        "",
        "[queue]",
        "batch = 250",
        "timeout = 120",
    ),
    "compose.yml": lines(
        "services:",
        "  web:",
        "    image: nginx:1.25.3",
        "    restart: always",
        "  db:",
        "    image: postgres:15.4",
        "    restart: always",
    ),
    "staging.env": lines(
        "REGION=eu-north", "SENDER=news@harbor.example", "TRACKING=on", "RATE_LIMIT=80"
    ),
    "blocklist.txt": lines("spam.example", "junk.example"),
    "lib/retry.py": lines("BACKOFF_SECONDS = 17", "GIVE_UP_AFTER = 900"),
    "lib/render.py": lines("def render(name):", '    return f"Dear {name}"'),
    "README.md": lines("# Harbor mailer", "", "Sends the weekly newsletter."),
}
_READINGS = [f"R{5000 + n},station-{n % 9},{300 + n * 53 % 617}" for n in range(800)]
LAB = {
    "readings.csv": lines("id,station,pressure", *_READINGS),
    "seed.py": lines("import zlib", "", 'print("seed:", zlib.adler32(b"second trial") % 100000)'),
    "export.py": lines(
        "from pathlib import Path", "", 'Path("out.txt").write_text(f"total {sum(range(140))}\\n")'
    ),
    "protocol.md": lines("# Protocol", "", "Rinse the probe between samples."),
    "results/first.txt": lines("The first trial was inconclusive."),
    "current.txt": lines("Calibration comes from probes/south.yaml"),
    "probes/north.yaml": lines("maker: Velden", "offset: 12"),
    "probes/south.yaml": lines("maker: Aritomo", "offset: 31"),
}
TOOL = {
    "reader.py": lines(
        "def grab(path):",
        "    return open(path).read()",
        "",
        "",
        "def first_line(text):",
        "    return text.splitlines()[0]",
    ),
    "cli.py": lines("import sys", "", "from reader import grab", "", "print(grab(sys.argv[1]))"),
    "pyproject.toml": lines(
        "[project]", 'name = "peekaboo"', 'version = "0.9.3"', 'requires-python = ">=3.10"'
    ),
    "LICENSE": lines("Copyright 2023 The Peekaboo project", "Use it as you like."),
    "README.md": lines("# Peekaboo", "", "Prints a file.", "", "Copyright 2023"),
}

ONE_STEP = [
    ask("lookup", GAME, "What's the volume in settings.json?", "65", "1366", "912"),
    ask(
        "lookup",
        CLUB,
        "According to members.csv, which locker does Jonas have?",
        "426",
        "218",
        "195",
        "583",
    ),
    ask("lookup", CLUB, "who was treasurer in minutes/february.md", "Luis", "Keiko", "Imani"),
    ask("find", MAILER, "Which postgres version do we run?", "15.4", "1.25.3"),
    ask("find", GAME, "Tell me the value of JUMP_SPEED in this code.", "34", "1.62", "0.85"),
    ask(
        "long",
        LAB,
        "What pressure does readings.csv give for R5547?",
        str(300 + 547 * 53 % 617),
        *(str(300 + n * 53 % 617) for n in (0, 546, 548)),
    ),
    count("count", CLUB, "Count the names in waitlist.txt for me.", 8),
    ask("run", LAB, "What does python seed.py output?", "49721", "100000"),
    do(
        "change",
        GAME,
        "Change the difficulty to hard in settings.json.",
        swap("settings.json", "normal", "hard"),
    ),
    do(
        "change",
        CLUB,
        'rules.md misspells "accompanied" as "acompanied". Correct that.',
        swap("rules.md", "acompanied", "accompanied"),
    ),
    do(
        "change",
        MAILER,
        "The batch size in mailer.ini should be 500, not 250.",
        swap("mailer.ini", "250", "500"),
    ),
    do(
        "change",
        GAME,
        "please set FRICTION to 0.7 in physics.py",
        swap("engine/physics.py", "0.85", "0.7"),
    ),
    do(
        "add",
        MAILER,
        "Append phish.example to blocklist.txt on a line of its own.",
        append("blocklist.txt", "phish.example"),
    ),
    do(
        "add",
        GAME,
        'In credits.md, insert the line "- Story: Wren" below the Art line.',
        swap("credits.md", "Tomasz\n", "Tomasz\n- Story: Wren\n"),
    ),
    do(
        "remove",
        MAILER,
        "Remove the TRACKING line from staging.env",
        swap("staging.env", "TRACKING=on\n", ""),
    ),
    do(
        "create",
        LAB,
        'I need a new file, status.txt, that says "Waiting for samples".',
        create("status.txt", "Waiting for samples\n"),
    ),
    do(
        "rename",
        GAME,
        "ideas.txt should be called roadmap.txt. Rename it.",
        move("ideas.txt", "roadmap.txt"),
    ),
    do("move", CLUB, "Move march.md to minutes/.", move("march.md", "minutes/march.md")),
    do("copy", MAILER, "copy staging.env to testing.env", copy("staging.env", "testing.env")),
    do("delete", GAME, "Please remove the file crash.dump.", delete("crash.dump")),
]

FEW_STEPS = [
    ask(
        "follow",
        LAB,
        "Who is the maker of the probe that current.txt points to?",
        "Aritomo",
        "Velden",
    ),
    ask("follow", GAME, "What is the par time of the level whose boss is Drillwing?", "385", "210"),
    count("tally", CLUB, "In members.csv, how many members are on the annual plan?", 4),
    do(
        "edits",
        GAME,
        "Set width to 1920 and height to 1080 in settings.json.",
        swap("settings.json", "1366", "1920"),
        swap("settings.json", "912", "1080"),
    ),
    do(
        "edits",
        TOOL,
        "LICENSE and README.md still say 2023. Update both to 2025.",
        swap("LICENSE", "2023", "2025"),
        swap("README.md", "2023", "2025"),
    ),
    do(
        "refactor",
        TOOL,
        "The function grab should be named load. Change its definition and all its uses.",
        swap("reader.py", "grab", "load"),
        swap("cli.py", "grab", "load"),
    ),
    do(
        "locate",
        MAILER,
        "Somewhere in the code there's a BACKOFF_SECONDS constant. Make it 5.",
        swap("lib/retry.py", "17", "5"),
    ),
    do(
        "carry",
        MAILER,
        "Look up the relay in mailer.ini and save just that host name as relay.txt.",
        create("relay.txt", "post.harbor.example\n"),
    ),
    do(
        "tidy",
        CLUB,
        "Clean up: delete every .bak file here.",
        delete("flyer.txt.bak"),
        delete("rules.md.bak"),
    ),
    do(
        "chain",
        LAB,
        "Run export.py and then move the out.txt it writes into the results folder.",
        create("results/out.txt", "total 9730\n"),
    ),
]

MENDS = [
    mend(
        project(
            "bank",
            [
                "def withdraw(balance, amount):",
                "    return balance + amount",
                "",
                "",
                "def interest(balance, rate):",
                "    return balance * rate",
            ],
            "interest, withdraw",
            "withdraw(50, 20) == 30",
            "interest(100, 2) == 200",
        ),
        "There's a bug in bank.py that makes test_bank.py fail. Fix it.",
        "bank.py",
        "balance + amount",
        "balance - amount",
        "assert withdraw(9, 4) == 5",
    ),
    mend(
        project(
            "lift",
            [
                "def fits(load):",
                '    """A load of up to 600 fits, 600 included."""',
                "    return load < 600",
                "",
                "",
                "def is_empty(load):",
                "    return load == 0",
            ],
            "fits, is_empty",
            "fits(600)",
            "not fits(601)",
            "is_empty(0)",
        ),
        "python test_lift.py ends in an AssertionError. The test is right, so correct the code.",
        "lift.py",
        "load < 600",
        "load <= 600",
        "assert fits(10) and not fits(900)",
    ),
    mend(
        project(
            "basket",
            [
                "def size(items):",
                "    return len(items)",
                "",
                "",
                "def cost(prices):",
                "    return sum(price)",
            ],
            "cost, size",
            "cost([2, 3]) == 5",
            "size([2, 3]) == 2",
        ),
        "test_basket.py crashes. Could you get it working?",
        "basket.py",
        "sum(price)",
        "sum(prices)",
        "assert cost([7, 1, 1]) == 9",
    ),
    mend(
        project(
            "queues",
            [
                "def front(items):",
                "    return items[0]",
                "",
                "",
                "def first_n(items, n):",
                '    """The first n items."""',
                "    return items[: n - 1]",
            ],
            "first_n, front",
            "first_n([5, 6, 7], 2) == [5, 6]",
            "front([5, 6]) == 5",
        ),
        "Get the failing test to pass. Leave the test file as it is.",
        "queues.py",
        "[: n - 1]",
        "[:n]",
        "assert first_n([1, 2, 3, 4], 3) == [1, 2, 3]",
    ),
    mend(
        project(
            "pkg/names",
            [
                "def initials(first, last):",
                "    result = first[0] + last[0]",
                "",
                "",
                "def full(first, last):",
                '    return first + " " + last',
            ],
            "full, initials",
            'initials("Al", "Bo") == "AB"',
            'full("Al", "Bo") == "Al Bo"',
        ),
        "initials() gives back nothing and test_names.py fails because of it. Repair the function.",
        "pkg/names.py",
        "result =",
        "return",
        "assert initials('Cy', 'Di') == 'CD'",
    ),
    mend(
        project(
            "scores",
            [
                "def best(scores):",
                "    return min(scores)",
                "",
                "",
                "def played(scores):",
                "    return len(scores)",
            ],
            "best, played",
            "best([3, 9, 4]) == 9",
            "played([3, 9]) == 2",
        ),
        "Run pytest, see why it's red, and fix the source.",
        "scores.py",
        "min(",
        "max(",
        "assert best([8, 2]) == 8",
    ),
]

CHORES = tiers(ONE_STEP, FEW_STEPS, MENDS)
