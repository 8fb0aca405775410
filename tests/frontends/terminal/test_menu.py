import pytest

from chi.client.view.answers import typed_answer
from chi.core.errors import UsageError
from chi.core.questions import Answer, Question
from chi.frontends.terminal.lines import text_of
from chi.frontends.terminal.menu import Menu

APPROVAL = Question("rm?", ("Allow once", "Allow for the session", "Deny"), kind="approval")
LIMIT = Question("Go on?", ("Continue", "Stop"), kind="continue")
COLOURS = Question("Which?", ("red", "green", "blue"), multi_select=True, allow_freeform=True)


@pytest.mark.parametrize(
    ("question", "typed", "answer"),
    [
        (APPROVAL, "y", Answer(("Allow once",))),
        (APPROVAL, "2", Answer(("Allow for the session",))),
        (APPROVAL, "deny", Answer(("Deny",))),
        (APPROVAL, "N; use git clean; later", Answer(("Deny",), "use git clean; later")),
        (APPROVAL, "", Answer()),
        (LIMIT, "", Answer(("Stop",))),
        (COLOURS, "1, Blue", Answer(("red", "blue"))),
        (COLOURS, "mauve; or teal", Answer(text="mauve; or teal")),
    ],
)
def test_typed_answers(question, typed, answer):
    assert typed_answer(question, typed) == answer


def test_an_unknown_option_is_refused_with_the_list():
    with pytest.raises(UsageError, match=r"1\. Allow once"):
        typed_answer(APPROVAL, "9")


def test_enter_alone_never_approves():
    assert Menu(APPROVAL).answer("") == Answer(("Deny",))


def test_space_ticks_several_options():
    menu = Menu(COLOURS)
    menu.toggle()
    menu.move(-1)
    menu.toggle()
    rows = [text_of(row) for row in menu.rows("", 40, 10)]
    assert rows == ["  1. [x] red", "  2. [ ] green", "❯ 3. [x] blue"]
    assert menu.answer("") == Answer(("red", "blue"))


def test_a_menu_taller_than_the_window_scrolls():
    menu = Menu(Question("Which?", tuple("abcdefgh")))
    menu.move(6)
    assert [text_of(row) for row in menu.rows("", 40, 3)] == ["  6. f", "❯ 7. g", "  8. h"]
