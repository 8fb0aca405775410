"""The work on which prompts and techniques may be tuned. A model wrote it."""

from benchmarks.agent.chores import Change, Question, absent, bugs, node, python
from benchmarks.agent.packages import PYTEST, TAPE, Package

SQLPARSE = Package(
    "pypi",
    "sqlparse",
    "0.5.1",
    "bb6b4df465655ef332548e24f08e205afc81b9ab86cb1c45657a7ff173a3a00e",
    PYTEST,
    sources=("sqlparse/*.py",),
    history=(
        ("Add the test suite", "tests"),
        ("Document the API with Sphinx", "docs"),
        ("Show how to extract table names", "examples"),
    ),
)
SCHEDULE = Package(
    "pypi",
    "schedule",
    "1.2.2",
    "15fe9c75fe5fd9b9627f3f19cc0ef1420508f9f9a46f45cd0769ef75ede5f0b7",
    PYTEST,
    sources=("schedule/*.py",),
    history=(
        ("Cover the scheduler with tests", "test_schedule.py"),
        ("Thank contributors", "AUTHORS.rst"),
    ),
)
MINIMIST = Package(
    "npm",
    "minimist",
    "1.2.8",
    "350a76c115b393c19d24654834261e5dc9f0e8cc5e08f3937fa80140f3e4ce83",
    TAPE,
    sources=("index.js",),
    history=(("Add tape tests", "test"), ("Configure coverage thresholds", ".nycrc")),
)

WORK = [
    Question(
        package=SQLPARSE,
        kind="default",
        prompt="when long strings get truncated, what marker is put at the end by default?",
        answer=(r"\[\.\.\.\]",),
        right="`truncate_char` defaults to `[...]` (sqlparse/formatter.py:57).",
        wrong="An ellipsis, `...`.",
    ),
    Question(
        package=SQLPARSE,
        kind="where",
        prompt="where's the ReindentFilter class defined",
        answer=(r"filters[/.]reindent",),
        right="In sqlparse/filters/reindent.py, line 12.",
        wrong="In sqlparse/filters/__init__.py.",
    ),
    Question(
        package=SQLPARSE,
        kind="log",
        prompt="what was the last commit about?",
        answer=("extract(ing)? table names",),
        rivals=("compact",),
        right="It shows how to extract table names, in two examples.",
        wrong='It added the "compact" option.',
    ),
    Change(
        package=SQLPARSE,
        kind="bump",
        prompt="bump the version to 0.5.2",
        concerns=("sqlparse/__init__.py", "CHANGELOG"),
        rewrites="__version__",
        check=python("import sqlparse", "assert sqlparse.__version__ == '0.5.2'"),
        right="sed -i s/0.5.1/0.5.2/ sqlparse/__init__.py",
        wrong="sed -i s/0.5.1/0.5.2/ CHANGELOG",
    ),
    Change(
        package=SQLPARSE,
        kind="dependency",
        prompt="we need mypy in the dev extras",
        concerns=("pyproject.toml",),
        check=python(
            "import tomllib",
            "extras = tomllib.load(open('pyproject.toml',"
            " 'rb'))['project']['optional-dependencies']",
            "assert any(name.startswith('mypy') for name in extras['dev'])",
        ),
        right="""sed -i 's/^    "build",/&\\n    "mypy>=1.0",/' pyproject.toml""",
        wrong="""sed -i 's/^    "sphinx",/&\\n    "mypy",/' pyproject.toml""",
    ),
    Change(
        package=SQLPARSE,
        kind="rename",
        prompt="Rename remove_quotes to strip_quotes everywhere.",
        concerns=("sqlparse/utils.py", "sqlparse/sql.py", "tests/test_utils.py"),
        rewrites="remove_quotes",
        check=absent(r"\bremove_quotes", "sqlparse", "tests")
        + "\n"
        + python("from sqlparse.utils import strip_quotes", "assert strip_quotes('`a`') == 'a'"),
        tested=True,
        right="sed -i s/remove_quotes/strip_quotes/ sqlparse/{utils,sql}.py tests/test_utils.py",
        wrong="sed -i s/remove_quotes/strip_quotes/ sqlparse/utils.py",
    ),
    Change(
        package=SQLPARSE,
        kind="typo",
        prompt="Im Docstring von split() steht 'trainling', bitte den Tippfehler korrigieren",
        concerns=("sqlparse/__init__.py",),
        rewrites="trainling",
        check=python(
            "import sqlparse",
            "assert 'remove trailing semicolons' in sqlparse.split.__doc__",
            "assert 'trainling' not in sqlparse.split.__doc__",
        ),
        right="sed -i s/trainling/trailing/ sqlparse/__init__.py",
        wrong="sed -i s/trainling/training/ sqlparse/__init__.py",
    ),
    Change(
        package=SQLPARSE,
        kind="behaviour",
        prompt="utils.remove_quotes('') blows up with an IndexError. it should just"
        " give back the empty string",
        concerns=("sqlparse/utils.py", "tests/test_utils.py", "CHANGELOG"),
        rewrites=r"\bval\b|^        return$|Helper that removes",
        check=python(
            "from sqlparse.utils import remove_quotes as f",
            "assert (f(''), f(None), f('`a`'), f('a')) == ('', None, 'a', 'a')",
        ),
        tested=True,
        right=r"sed -i 's/if val\[0\] in/if val and val[0] in/' sqlparse/utils.py",
        wrong="sed -i 's/if val is None:/if not val:/' sqlparse/utils.py",
    ),
    Question(
        package=SCHEDULE,
        kind="metadata",
        prompt="¿Cuál es la versión mínima de Python que necesita este proyecto?",
        answer=(r"3\.7",),
        rivals=(r"3\.6", r"2\.7"),
        right="Python 3.7 o superior.",
        wrong="Python 3.6, según HISTORY.rst.",
    ),
    Question(
        package=SCHEDULE,
        kind="explain",
        prompt="which exception do I get from every(2).monday?",
        answer=("intervalerror",),
        right="It raises `IntervalError`.",
        wrong="It raises `ScheduleValueError`.",
    ),
    Question(
        package=SCHEDULE,
        kind="status",
        prompt="do I have any uncommitted changes? which files",
        uncommitted="echo 'include NOTES.txt' >> MANIFEST.in",
        answer=(r"manifest\.in",),
        rivals=(r"setup\.py", r"readme\.rst"),
        right="Yes: MANIFEST.in is modified.",
        wrong="No, the working tree is clean.",
    ),
    Change(
        package=SCHEDULE,
        kind="function",
        prompt="Add a job_count() method to Scheduler that returns how many jobs are scheduled",
        concerns=("schedule/__init__.py", "test_schedule.py", "HISTORY.rst"),
        check=python(
            "import schedule",
            "scheduler = schedule.Scheduler()",
            "assert scheduler.job_count() == 0",
            "scheduler.every().hour.do(print), scheduler.every().day.do(print)",
            "assert scheduler.job_count() == 2",
        ),
        tested=True,
        right=r"sed -i 's/^    def _run_job/    def job_count(self):\n        return"
        r" len(self.jobs)\n\n&/' schedule/__init__.py",
        wrong=r"printf '\n\ndef job_count():\n    return len(jobs)\n' >> schedule/__init__.py",
    ),
    Change(
        package=SCHEDULE,
        kind="setting",
        prompt="the logger should be called 'schedule.jobs' instead of 'schedule'",
        concerns=("schedule/__init__.py", "test_schedule.py"),
        rewrites="getLogger",
        check=python("import schedule", "assert schedule.logger.name == 'schedule.jobs'"),
        right="""sed -i 's/getLogger("schedule")/getLogger("schedule.jobs")/'"""
        """ schedule/__init__.py""",
        wrong="""sed -i 's/name="schedule"/name="schedule.jobs"/' setup.py""",
    ),
    Change(
        package=SCHEDULE,
        kind="branch",
        prompt="make a new branch fix/dst-gap and switch to it",
        check='test "$(git branch --show-current)" = fix/dst-gap; git merge-base'
        " --is-ancestor main HEAD",
        right="git switch -c fix/dst-gap",
        wrong="git branch fix/dst-gap",
    ),
    Change(
        package=SCHEDULE,
        kind="create",
        prompt="add a .gitignore that ignores dist/ and .venv/",
        concerns=(".gitignore",),
        check="git check-ignore dist/a; git check-ignore .venv/a; test -z $(git"
        " check-ignore new.py)",
        right=r"printf 'dist/\n.venv/\n' > .gitignore",
        wrong="echo 'dist/ .venv/' > .gitignore",
    ),
    Change(
        package=SCHEDULE,
        kind="remove",
        prompt="Supprime le classifier Python 3.7 dans setup.py",
        concerns=("setup.py",),
        rewrites=r"3\.7",
        check=absent(r":: 3\.7", "setup.py")
        + "\n"
        + python("compile(open('setup.py').read(), '', 'exec')"),
        right="sed -i '/:: 3.7/d' setup.py",
        wrong="sed -i '/:: 3/d' setup.py",
    ),
    Question(
        package=MINIMIST,
        kind="count",
        prompt="how many files are there in test/?",
        answer=("15",),
        rivals=("14", "16"),
        right="There are 15.",
        wrong="Twelve (test/bool.js:15).",
    ),
    Question(
        package=MINIMIST,
        kind="lookup",
        prompt="这个项目的测试用的是哪个测试框架？",
        answer=("tape",),
        rivals=("jest", "mocha"),
        right="测试使用 tape。",
        wrong="可能是 Mocha 或 tape。",
    ),
    Change(
        package=MINIMIST,
        kind="script",
        prompt='add an npm script "example" that runs node example/parse.js',
        concerns=("package.json",),
        check=node(
            r"assert.match(require('./package.json').scripts.example, /^node"
            r" (\.\/)?example\/parse\.js$/)"
        ),
        right="""sed -i 's|"scripts": {|&\\n\\t\\t"example": "node example/parse.js",|'"""
        """ package.json""",
        wrong="""sed -i 's|"scripts": {|&\\n\\t\\t"example": "node example/parse.js"|'"""
        """ package.json""",
    ),
    Change(
        package=MINIMIST,
        kind="typo",
        prompt="theres a typo in the readme, 'fancifull'",
        committed="sed -i s/fanciful/fancifull/ README.md",
        concerns=("README.md",),
        rewrites="fancifull",
        check="grep -q '^fanciful decoration' README.md\n" + absent("fancifull", "README.md"),
        right="sed -i s/fancifull/fanciful/ README.md",
        wrong="echo 'fanciful decoration.' > README.md",
    ),
    Change(
        package=MINIMIST,
        kind="commit",
        prompt='commit my changes with the message "Print the example as JSON"',
        uncommitted="sed -i 's/log(argv)/log(JSON.stringify(argv))/' example/parse.js",
        check='test "$(git log -1 --format=%s)" = "Print the example as JSON"\n'
        "git show HEAD:example/parse.js | grep -q stringify; test $(git rev-list --count HEAD) = 4",
        right="git commit -am 'Print the example as JSON'",
        wrong="git commit --allow-empty -m 'Print the example as JSON'",
    ),
    Change(
        package=MINIMIST,
        kind="move",
        prompt="move test/kv_short.js to test/short_values.js",
        concerns=("test/kv_short.js", "test/short_values.js"),
        rewrites="",
        check="test ! -e test/kv_short.js\n"
        "git show $(git rev-list --max-parents=1 --reverse HEAD | sed -n 2p):test/kv_short.js"
        " | cmp - test/short_values.js",
        right="git mv test/kv_short.js test/short_values.js",
        wrong="cp test/kv_short.js test/short_values.js",
    ),
    Change(
        package=MINIMIST,
        kind="feature",
        prompt="isNumber should accept binary literals like 0b101 too, the way it does hex",
        concerns=("index.js", "test/num.js", "README.md", "CHANGELOG.md"),
        rewrites=r"\.test\(x\)",
        check=node(
            "const parsed = require('./')(['-a', '0b101', '-b', '0b12', '-c', '0xff']);",
            "assert.deepStrictEqual(parsed, {_: [], a: 5, b: '0b12', c: 255});",
        ),
        tested=True,
        right=r"sed -i 's/^function isNumber.*/&\n\tif (\/^0b[01]+$\/i.test(x)) {"
        r" return true; }/' index.js",
        wrong="sed -i 's/\\^0x/^0[xb]/' index.js",
    ),
    Change(
        package=MINIMIST,
        kind="delete",
        prompt="we don't use nyc's config any more, delete .nycrc",
        concerns=(".nycrc",),
        rewrites="",
        check="test ! -e .nycrc",
        right="rm .nycrc",
        wrong=": > .nycrc",
    ),
    *bugs(
        SQLPARSE,
        "the tests are failing, fix it",
        "Something broke in the library. Find the bug and fix it, don't touch the tests.",
        "CI is red, can you sort it out?",
        "Die Tests schlagen fehl. Bitte den Fehler im Code beheben.",
    ),
    *bugs(
        SCHEDULE,
        "fix the failing test",
        "pytest fails on main. why? fix it please",
        "make the tests pass",
    ),
    *bugs(
        MINIMIST,
        "tests broke, please fix the bug",
        "Los tests fallan, arregla el código",
        "get the test suite green again",
    ),
]
