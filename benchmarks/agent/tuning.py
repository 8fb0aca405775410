"""The chores on which prompts and techniques may be tuned."""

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

SERVICE = {
    "README.md": lines(
        "# Parcel tracker",
        "",
        "Tracks parcels for the depot.",
        "",
        "## Running",
        "",
        "Start it with `python app.py`.",
    ),
    "config.yaml": lines(
        "server:",
        "  host: 0.0.0.0",
        "  port: 8417",
        "  workers: 6",
        "database:",
        "  name: parcels_live",
        "  pool_size: 25",
        "log_level: info",
    ),
    "app.py": lines(
        "from src.limits import MAX_UPLOAD_MB",
        "",
        'print("accepting uploads up to", MAX_UPLOAD_MB)',
    ),
    "src/limits.py": lines("MAX_UPLOAD_MB = 48", "MAX_RETRIES = 7", "SESSION_MINUTES = 95"),
    "src/labels.py": lines("def format_label(parcel):", "    return parcel.upper()"),
    "src/routes.py": lines("def nearest_depot(depots):", "    return min(depots)"),
    "requirements.txt": lines(
        "flask==3.0.2", "requests==2.31.0", "redis==5.0.1", "gunicorn==21.2.0"
    ),
}
SITE = {
    "package.json": lines(
        "{",
        '  "name": "fern-gallery",',
        '  "version": "2.7.4",',
        '  "license": "ISC",',
        '  "engines": {',
        '    "node": "20.11.1"',
        "  },",
        '  "private": true',
        "}",
    ),
    ".env.example": lines(
        "API_URL=https://api.fern.example", "CACHE_SECONDS=340", "THEME=moss", "DEBUG=false"
    ),
    ".gitignore": lines("node_modules/", "dist/"),
    "index.html": lines(
        "<html>",
        "<head><title>Fern Galery</title></head>",
        "<body><h1>Welcome</h1></body>",
        "</html>",
    ),
    "docs/deploy.md": lines(
        "# Deploying",
        "",
        "Releases go out on Thursday.",
        "The staging server is called juniper.",
        "The production server is called hawthorn.",
    ),
    "docs/style.md": lines("# Style", "", "Use sentence case in headings."),
    "logo-notes.txt": lines("The logo is a green frond.", "Keep a margin around it."),
}
HOME = {
    "todo.txt": lines(
        "water the plants", "call the dentist", "renew passport", "return library books"
    ),
    "shopping.md": lines("# Shopping", "", "- oats", "- lemons", "- rice"),
    "contacts.csv": lines(
        "name,city,extension",
        "Amara,Lagos,4471",
        "Bruno,Porto,2906",
        "Chen,Taipei,8153",
        "Dalia,Porto,6620",
        "Emil,Oslo,3398",
        "Farah,Porto,7714",
    ),
    "draft.txt": lines("Dear committee,", "Thank you for the invitation."),
    "draft_old.txt": lines("Hello all,", "An early attempt at the letter."),
    "archive/2023.txt": lines("Moved house in the spring."),
    "trips/lisbon.txt": lines("Hotel: Casa Azul", "Booking reference: QX7731"),
    "trips/vienna.txt": lines("Hotel: Pension Linde", "Booking reference: MB2058"),
}
_LOG = [
    f"2024-03-{1 + n // 40:02} INFO job {1000 + n} finished on node-{n % 7}" for n in range(900)
]
_LOG[613] = "2024-03-16 ERROR job 1613 stopped: disk quota exceeded"
OPERATIONS = {
    "jobs.log": lines(*_LOG),
    "stock.csv": lines(
        "sku,shelf,units", *(f"P{2000 + n},S{n % 30},{100 + n * 37 % 811}" for n in range(700))
    ),
    "backup.ini": lines(
        "[daily]",
        "keep = 14",
        "target = /mnt/near",
        "",
        "[weekly]",
        "keep = 52",
        "target = /mnt/far",
    ),
    "checksum.py": lines(
        "import zlib", "", 'print("checksum:", zlib.crc32(b"inventory") % 100000)'
    ),
    "stamp.sh": lines("#!/bin/sh", 'echo "build $((417 * 23))" > stamp.txt'),
    "hosts.txt": lines("alder", "birch", "cedar", "elm", "hazel", "larch", "rowan"),
    "cache1.tmp": lines("first scratch block"),
    "cache2.tmp": lines("second scratch block"),
}
LIBRARY = {
    "billing.py": lines(
        "def calc(items):",
        "    return sum(items)",
        "",
        "",
        "def discount(price):",
        "    return price * 0.9",
    ),
    "main.py": lines("from billing import calc", "", "print(calc([3, 4]))"),
    "VERSION": lines("1.4.0"),
    "setup.cfg": lines("[metadata]", "name = tally", "version = 1.4.0"),
    "CHANGES.md": lines("# Changes", "", "- Added discounts"),
    "active.txt": lines("The profile in use is profiles/coral.json"),
    "profiles/coral.json": lines("{", '  "currency": "NOK",', '  "decimals": 2', "}"),
    "profiles/amber.json": lines("{", '  "currency": "CHF",', '  "decimals": 2', "}"),
}

ONE_STEP = [
    ask("lookup", SERVICE, "What port is set in config.yaml?", "8417", "25", "parcels_live"),
    ask(
        "lookup",
        HOME,
        "look in contacts.csv and tell me Chen's extension",
        "8153",
        "4471",
        "2906",
        "6620",
    ),
    ask(
        "lookup",
        SITE,
        "Check docs/deploy.md: what's the name of the staging server?",
        "juniper",
        "hawthorn",
    ),
    ask("find", SITE, "Which version is this package at?", "2.7.4", "20.11.1"),
    ask("find", SERVICE, "What is MAX_RETRIES set to in this project?", "7", "48", "95"),
    ask(
        "long",
        OPERATIONS,
        "There is one ERROR line in jobs.log. Which job number does it mention?",
        "1613",
        "1612",
        "1614",
        "1000",
    ),
    count("count", OPERATIONS, "How many lines does hosts.txt have?", 7),
    ask("run", OPERATIONS, "Run checksum.py and tell me the number it prints.", "35350", "100000"),
    do(
        "change",
        SERVICE,
        "In config.yaml, set log_level to debug.",
        swap("config.yaml", "level: info", "level: debug"),
    ),
    do(
        "change",
        SITE,
        "There's a typo in the title of index.html: Galery should be Gallery. Please fix it.",
        swap("index.html", "Galery", "Gallery"),
    ),
    do(
        "change",
        OPERATIONS,
        "backup.ini keeps 52 weekly backups. Make that 26.",
        swap("backup.ini", "52", "26"),
    ),
    do(
        "change",
        SERVICE,
        "Raise MAX_UPLOAD_MB to 64 in limits.py",
        swap("src/limits.py", "48", "64"),
    ),
    do(
        "add",
        HOME,
        'Add "book a haircut" to the end of todo.txt.',
        append("todo.txt", "book a haircut"),
    ),
    do(
        "add",
        SITE,
        "Put a new line LOCALE=en right after the THEME line in .env.example",
        swap(".env.example", "moss\n", "moss\nLOCALE=en\n"),
    ),
    do(
        "remove",
        SERVICE,
        "We no longer use redis. Take its line out of requirements.txt.",
        swap("requirements.txt", "redis==5.0.1\n", ""),
    ),
    do(
        "create",
        HOME,
        "Create a file called reminder.txt containing: Bins go out on Monday",
        create("reminder.txt", "Bins go out on Monday\n"),
    ),
    do("rename", HOME, "rename draft.txt to letter.txt", move("draft.txt", "letter.txt")),
    do(
        "move",
        SITE,
        "Could you move logo-notes.txt into the docs folder?",
        move("logo-notes.txt", "docs/logo-notes.txt"),
    ),
    do(
        "copy",
        SERVICE,
        "Make a copy of config.yaml named config.backup.yaml.",
        copy("config.yaml", "config.backup.yaml"),
    ),
    do("delete", HOME, "Delete draft_old.txt, I don't need it any more.", delete("draft_old.txt")),
]

FEW_STEPS = [
    ask(
        "follow",
        LIBRARY,
        "active.txt says which profile is in use. What currency does that profile have?",
        "NOK",
        "CHF",
    ),
    ask(
        "follow",
        HOME,
        "What's the booking reference for my stay at Pension Linde?",
        "MB2058",
        "QX7731",
    ),
    count("tally", HOME, "How many of the people in contacts.csv live in Porto?", 3),
    do(
        "edits",
        SERVICE,
        "In config.yaml change the port to 9000 and the number of workers to 2.",
        swap("config.yaml", "8417", "9000"),
        swap("config.yaml", "workers: 6", "workers: 2"),
    ),
    do(
        "edits",
        LIBRARY,
        "Bump the version from 1.4.0 to 1.5.0 in both VERSION and setup.cfg.",
        swap("VERSION", "1.4.0", "1.5.0"),
        swap("setup.cfg", "1.4.0", "1.5.0"),
    ),
    do(
        "refactor",
        LIBRARY,
        "Rename the function calc to total everywhere it is used.",
        swap("billing.py", "calc", "total"),
        swap("main.py", "calc", "total"),
    ),
    do(
        "locate",
        SERVICE,
        "Sessions should last 30 minutes. Find where SESSION_MINUTES is defined and change it.",
        swap("src/limits.py", "95", "30"),
    ),
    do(
        "carry",
        SITE,
        "Write package.json's version number, and nothing else, into a new file version.txt.",
        create("version.txt", "2.7.4\n"),
    ),
    do(
        "tidy",
        OPERATIONS,
        "Get rid of all the .tmp files in this folder.",
        delete("cache1.tmp"),
        delete("cache2.tmp"),
    ),
    do(
        "chain",
        OPERATIONS,
        "Run stamp.sh, then rename the stamp.txt that it makes to release.txt.",
        create("release.txt", "build 9591\n"),
    ),
]


MENDS = [
    mend(
        project(
            "shapes",
            [
                "def area(width, height):",
                "    return width + height",
                "",
                "",
                "def perimeter(width, height):",
                "    return 2 * (width + height)",
            ],
            "area, perimeter",
            "area(3, 4) == 12",
            "perimeter(3, 4) == 14",
        ),
        "test_shapes.py fails. Fix the bug in shapes.py.",
        "shapes.py",
        "return width + height",
        "return width * height",
        "assert area(5, 7) == 35",
    ),
    mend(
        project(
            "ages",
            [
                "def is_adult(age):",
                '    """Adults are 18 or older."""',
                "    return age > 18",
                "",
                "",
                "def is_child(age):",
                "    return age < 13",
            ],
            "is_adult, is_child",
            "is_adult(18)",
            "not is_adult(17)",
            "is_child(5)",
        ),
        "Run python test_ages.py and fix whatever is wrong in the code. Don't change the test.",
        "ages.py",
        "age > 18",
        "age >= 18",
        "assert is_adult(40) and not is_adult(3)",
    ),
    mend(
        project(
            "greet",
            [
                "def greeting(name):",
                '    return "Hello, " + nmae + "!"',
                "",
                "",
                "def farewell(name):",
                '    return "Bye, " + name',
            ],
            "farewell, greeting",
            'greeting("Ada") == "Hello, Ada!"',
            'farewell("Ada") == "Bye, Ada"',
        ),
        "I get a NameError when I run test_greet.py, can you sort it out?",
        "greet.py",
        "nmae",
        "name",
        "assert greeting('Bo') == 'Hello, Bo!'",
    ),
    mend(
        project(
            "series",
            [
                "def sum_to(n):",
                '    """The sum of 1, 2, ... n."""',
                "    return sum(range(n))",
                "",
                "",
                "def squares(n):",
                "    return [k * k for k in range(n)]",
            ],
            "squares, sum_to",
            "sum_to(4) == 10",
            "squares(3) == [0, 1, 4]",
        ),
        "The tests are failing. Make them pass without editing them.",
        "series.py",
        "sum(range(n))",
        "sum(range(n + 1))",
        "assert sum_to(10) == 55",
    ),
    mend(
        project(
            "util/words",
            [
                "def shout(text):",
                "    return text.upper()",
                "",
                "",
                "def tidy(text):",
                "    text.strip().lower()",
            ],
            "shout, tidy",
            'tidy("  Hi ") == "hi"',
            'shout("a") == "A"',
        ),
        "tidy() returns None, so test_words.py fails. Please fix it.",
        "util/words.py",
        "    text.strip()",
        "    return text.strip()",
        "assert tidy('YO ') == 'yo'",
    ),
    mend(
        project(
            "stats",
            [
                "def mean(values):",
                "    return sum(values) // len(values)",
                "",
                "",
                "def spread(values):",
                "    return max(values) - min(values)",
            ],
            "mean, spread",
            "mean([1, 2]) == 1.5",
            "spread([1, 5]) == 4",
        ),
        "pytest reports a failure here. Find the cause and mend it.",
        "stats.py",
        "//",
        "/",
        "assert mean([1, 2, 4, 4]) == 2.75",
    ),
]

CHORES = tiers(ONE_STEP, FEW_STEPS, MENDS)
