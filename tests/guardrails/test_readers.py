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
]
OTHERS = [
    *("", "make", "./ls", "X=1 ls", "sudo ls", "env ls", "sh -c ls", "ls &", "(ls)"),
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
    *("git diff --output=f", "git grep -Ovi a", "git config a b", "git reflog expire", "awk 1 f"),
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
