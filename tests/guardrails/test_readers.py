from hypothesis import given
from hypothesis import strategies as st

from chi.guardrails.readers import is_reader
from chi.guardrails.script import Script

READERS = [
    "ls -la",
    "cd src && cat a.py | head -n 5; wc -l *.py\npwd",
    "rg -n 'a|b;c' . 2>/dev/null || true",
    'grep -E "end$" "a\\"b" 2>&1',
    "sed -n '1,20p;$p' a",
    "sed -n /def/,+3p a",
    "git --no-pager -C sub log --oneline -5",
    "git branch -a; git stash list; git diff -- a",
    "find . -name '*.py' | sort -r | uniq -c",
    "cat $HOME/notes",
    "/bin/ls",
    *("find . -name '*.py' | xargs wc -l", "git remote get-url origin", "git config user.name"),
    *("git branch --merged main", "python --version", "wc -l < f", "bash -lc ls", "uniq a"),
    *("awk '{print $1}' a", "awk -F: 'NR>1' a", "sed 's/a/b/' a", "sed -E 's|[a-z]+|b|g;2d' a"),
    "(cd . && ls)",
]
OTHERS = [
    *("", "make", "./ls", "X=1 ls", "sudo ls", "env ls", "sh -c make", "ls &", "(make)"),
    *("ls() (make)", "((ls))", "cat <>f", "cat </dev/tcp/h/1", "ls | xargs sort", "xargs -I{} {}"),
    *("awk '{print >\"f\"}'", "awk 'BEGIN{system(1)}'", "awk -f p", "uniq *", "python a --version"),
    *("sed s/a/b/e a", "sed 's/a/b/w f' a", "sed 's/[/]/g;s/w f/x/' a", "git branch --merged -d x"),
    *(
        "ls > f",
        "ls >> f",
        "ls 2>f",
        "ls >/dev/null2",
        "ls >&2f",
        "cat <<EOF\nx\nEOF",
        "ls | tee f",
    ),
    *("ls; rm f", "ls && rm f", "ls\nrm f", "ls\n\\rm f", "ls 'a", "ls #'\nrm f #'", "l\\\ns"),
    *(
        "ls $(rm f)",
        "ls `rm f`",
        'ls "$(rm f)"',
        'ls "`rm f`"',
        "cat <(rm f)",
        "find $X",
        "ls $[1]",
    ),
    *(
        "sed -i s/a/b/ f",
        "sed -n 'w f' a",
        "sed -n 1p a -i",
        "sed -n -e 1p -e 'w f' a",
        "sed -ni 1p f",
    ),
    *("find . -delete", "find . -exec rm f +", "find . -fprintf f x", "find . {-delete,}"),
    *("sort -ro f a", "sort --out=f a", "sort -T -- -o f", "uniq a f", "rg --pre=x a", "date -s 1"),
    *("git branch x", "git branch -D x", "git tag x", "git stash", "git -c core.pager=x log"),
    *("git diff --output=f", "git grep -Ovi a", "git config a b", "git reflog expire"),
]


def test_readers_are_recognised():
    assert [line for line in READERS if not is_reader(line)] == []


def test_doubt_is_not_proof():
    assert [line for line in OTHERS if is_reader(line)] == []


_PIECES = ["ls", "git", "sh -c", "env", "find -exec", "cd", "x=", "<<E", "E", " ", " ", "\n", "é"]


@given(st.lists(st.sampled_from([*_PIECES, *"'\"\\$`;&|<>(){}#-"]), max_size=25).map("".join))
def test_any_line_can_be_judged(tmp_path, line):
    script = Script(line, tmp_path)
    if is_reader(line):
        assert {part.words[0] for part in script.parts} <= {"ls", "git", "cd"}
        assert not any(part.writes for part in script.parts)
