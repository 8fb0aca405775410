"""What is masked and what isn't. Keys are put together here, so that no scanner finds one."""

import re
import shutil
import subprocess
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chi.config.load import Config
from chi.secrets.masking import Masker
from chi.secrets.names import is_secret_file, is_secret_name
from chi.secrets.stream import MaskedStream

RANDOM = "q7Zt2LmX9vB4nK1sD8fH3jW6cR0yPe5uGa7Zi2Qo"
KEY_LINES = [(RANDOM * 3)[at : at + 64] for at in (0, 7, 19)]
PRIVATE_KEY = "\n".join(
    ["-----BEGIN RSA PRIVATE" + " KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----\n"]
)


def plain(text):
    return re.sub(r"\[secret:[0-9a-f]{6}\]", "#", text)


@pytest.fixture
def mask(workspace):
    config = Config()
    return Masker(lambda: config, workspace)


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        (".env", "PAY_KEY=abc123xyz\nPORT=3000\nDEBUG=true", "PAY_KEY=#\nPORT=3000\nDEBUG=true"),
        (
            ".env.local",
            "export PW='two words' # why\r\nA=tiger\r\n",
            "export PW='#' # why\r\nA=#\r\n",
        ),
        ("prod.env", "DB=postgres://app:app@db/app", "DB=postgres://app:#@db/app"),
        (".envrc", 'export TOKEN="a\\"b c#d1"\nB=${TOKEN}', 'export TOKEN="#"\nB=${TOKEN}'),
        (".env", "PIN_PASSWORD=1234\nPASS=pässwörd1", "PIN_PASSWORD=#\nPASS=#"),
        (".env", "CS=Server=db;Password=s3cr3t;", "CS=Server=db;Password=#;"),
        ("secrets.yml", "prod:\n  stripe: tiger\n  db: |\n    l0ngvalue", None),
        ("credentials.json", '{"client_secret":"tiger","type":"x"}', None),
        ("terraform.tfstate", '{"type": "aws_db", "password": "tiger", "value": "tiger"}', None),
        (".npmrc", "//r.example/:_authToken=tiger\nfund=x", "//r.example/:_authToken=#\nfund=x"),
        ("appsettings.Dev.json", '{"ApiKey": "l0ngvalue"}', '{"ApiKey": "#"}'),
        (".netrc", "machine m login me password tiger", "machine m login me password #"),
        (".pgpass", "db:5432:*:me:tiger\n", "db:5432:*:me:#\n"),
        ("secrets.yaml", "keys:\n  - l0ngvalue\n  - word\n# see oauth2client", None),
        ("secrets.json", '{"keys": ["l0ngvalue", "word"]}', None),
        ("credentials.csv", "User,Password\nme,l0ngvalue", None),
        ("db_password.txt", "l0ngvalue\n", None),
        ("secrets/db", "l0ngvalue\n", None),
        ("master.key", "0a1b2c3d4e5f\n", "#\n"),
        (".env.example", "PAY_KEY=abc123xyz", "PAY_KEY=abc123xyz"),
    ],
)
def test_a_secret_file_keeps_its_names(mask, workspace, name, text, shown):
    (workspace / name).parent.mkdir(exist_ok=True)
    (workspace / name).write_bytes(text.encode())
    mask.look_around(deep=True)
    assert plain(mask(text)) == (shown or re.sub("tiger|l0ngvalue", "#", text))


def test_a_word_is_masked_only_after_its_name_and_a_key_anywhere(mask, workspace):
    (workspace / ".env").write_text(f"DB_PASSWORD=postgres\nANYTHING={RANDOM}")
    text = f"image: postgres; DB_PASSWORD: postgres; x{RANDOM}x; {RANDOM[:20]}… …{RANDOM[-18:]}"
    assert plain(mask(text)) == "image: postgres; DB_PASSWORD: #; x#x; #… …#"


def test_variables_keep_their_names(mask, monkeypatch):
    variables = {
        "GITHUB_TOKEN": ("t0ken-value", "#"),
        "PGPASSWORD": ("tiger", "#"),
        "DATABASE_URL": ("mysql://me:tiger@db/x", "mysql://me:#@db/x"),
        "SSH_AUTH_SOCK": ("/tmp/agent.1",) * 2,
        "MAX_TOKENS": ("4096",) * 2,
        "GIT_AUTHOR_NAME": ("Someone",) * 2,
    }
    for name, (value, _) in variables.items():
        monkeypatch.setenv(name, value)
    for name, (value, shown) in variables.items():
        assert plain(mask(f"{name}={value}\n")) == f"{name}={shown}\n"


@pytest.mark.parametrize(
    "key",
    [
        *(prefix + RANDOM for prefix in ("ghp_", "sk-ant-api03-", "sk_live_", "glpat-", "hf_")),
        "AKIA" + RANDOM[:16].upper(),
        "AIza" + RANDOM[:35],
        "xoxb-123456-" + RANDOM,
        f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}",
    ],
)
def test_a_key_is_known_by_its_form(mask, key):
    assert plain(mask(f'key = "{key}"\\n{key}')) == 'key = "#"\\n#'


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\\n", "\n12\t", "\nkey.txt:3:"])
def test_a_private_key_keeps_its_lines(mask, line_end):
    masked = mask(PRIVATE_KEY.replace("\n", line_end))
    assert plain(masked).split(line_end)[1:4] == ["#"] * 3


@pytest.mark.parametrize(
    "code",
    [
        'password = os.environ["PASSWORD"]\nAPI_KEY=$API_KEY\nTOKEN=your-token-goes-here',
        ".sk-folding-cube-transition-delay-long {} risk-assessment-for-the-year-2024-q3-final",
        "postgres://user:password@localhost https://${USER}:${PASS1234}@host",
        "AKIA" + "IOSFODNN7EXAMPLE",
        'if line == "-----BEGIN RSA PRIVATE KEY-----":\n    return deserializeprivatekey',
        f"integrity sha512-{RANDOM}== commit 9cd8b42a9cd8b42a9cd8b42a9cd8b42a9cd8b42a",
    ],
    ids=range(6),  # pytest puts a test's name in the environment.
)
def test_ordinary_code_stays(mask, code):
    assert mask(code) == code


def test_names():
    files = "a/.env.production x.tfvars config/secrets.prod.json .ssh/config server.pem .git/config"
    assert all(map(is_secret_file, files.split()))
    files = "secrets.py env.d.ts .env.sample id_rsa.pub token.js .github/workflows/secrets.yml"
    assert not any(map(is_secret_file, files.split()))
    assert not any(map(is_secret_file, ["secrets/names.py", "secrets/README", "secrets/Makefile"]))
    assert all(map(is_secret_name, ["dbPassword", "SECRET_KEY_BASE", "api-key", "SENTRY_DSN"]))
    assert not any(map(is_secret_name, ["KEYBOARD", "TOKEN_URL", "PUBLIC_KEY", "PWD", "bypass"]))


@given(st.lists(st.integers(0, 400), max_size=8))
def test_a_stream_is_masked_wherever_it_is_cut(cuts):
    data = b"\xff a ghp_" + f"{RANDOM}\n{PRIVATE_KEY}end".encode()
    config = Config()
    stream, cuts = MaskedStream(Masker(lambda: config)), [0, *sorted(cuts), len(data)]
    out = b"".join(stream.feed(data[a:b]) for a, b in pairwise(cuts))
    lines = plain((out + stream.finish()).decode("latin-1")).split("\n")
    assert [lines[0], *lines[2:5], lines[-1]] == ["\xff a #", "#", "#", "#", "end"]


@pytest.mark.parametrize(
    "encode", ["base64", "base64 -w 20", "base64 | tr +/ -_", "od -An -v -tx1", "od -An -tx1 -w99"]
)
@pytest.mark.parametrize("name", ["A", "AB", "ABC"])
def test_a_known_value_is_masked_in_base64_and_hex(mask, workspace, encode, name):
    (workspace / ".env").write_text(f"{name}_KEY=?>{RANDOM[:20]}\n")
    mask.look_around()
    ordinary, secret = (
        subprocess.check_output(encode, shell=True, text=True, input=text)
        for text in (f"{name}_KEY={RANDOM[20:]}\n", (workspace / ".env").read_text())
    )
    assert mask(ordinary) == ordinary
    left = re.sub(r"[\s#]", "", plain(mask(secret)))
    assert len(left) <= len("".join(secret.split())) - 28
    assert mask(secret).count("\n") == secret.count("\n")


@pytest.mark.parametrize("dump", ["od -c", "od -Ax -tx1z", "xxd", "hexdump -C"])
def test_a_known_value_is_masked_in_a_dump(mask, workspace, dump):
    if not shutil.which(dump.split()[0]):
        pytest.skip("that program is not installed")
    (workspace / ".env").write_text(f"# sixteen bytes\nA_KEY={RANDOM[:20]}\n")
    mask.look_around()
    rows = subprocess.check_output(f"{dump} .env", shell=True, text=True, cwd=workspace)
    first, *others = plain(mask(rows)).splitlines()
    assert first == rows.splitlines()[0] and [row.split()[1:] for row in others[:2]] == [["#"]] * 2
