import pytest

from chi.client.lines import UnknownCommandError, read_line, refuse_if_mistyped


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("/restrat", "did you mean /restart"),
        ("/restore app.py", "chi restore FILE"),
        ("/Skills", "under templates"),
    ],
)
def test_an_unknown_command_points_to_the_right_one(typed, advice):
    with pytest.raises(UnknownCommandError, match=advice):
        refuse_if_mistyped(read_line(typed), ["/restart"])
