from chi.client.view.state import SessionState
from chi.client.view.transcript import Transcript
from chi.core import events
from chi.core.questions import Question
from chi.frontends.terminal.lines import text_of, width_of
from chi.frontends.terminal.scrollback import Scrollback
from chi.frontends.terminal.status_line import status_line


def draw(*happenings, width=60):
    rows = []
    transcript, scrollback = Transcript(), Scrollback(lambda: width, rows.extend)
    for event in happenings:
        scrollback.draw(transcript.apply(event))
    return [text_of(row) for row in rows], [text_of(row) for row in scrollback.preview()]


def test_thinking_is_brief_while_it_streams_and_one_line_afterwards():
    thinking = events.ThinkingDelta("First this. " + "Then that. " * 200 + "At last.")
    rows, preview = draw(thinking)
    assert rows == [] and len(preview) == 2 and preview[-1].endswith("last.")
    rows, _ = draw(thinking, events.TextDelta("Yes.\n"), width=30)
    assert rows == ["∴ First this. Then that. Then…", "", "Yes."]


def test_a_long_command_gives_way_to_the_time_and_outcome():
    rows, _ = draw(
        events.ToolStarted("1", "execute", "echo " + "x" * 100 + "\nls", {}),
        events.ToolFinished("1", "execute", "error", 72.4, "Error: timed out\nmore"),
    )
    assert rows == [
        "✕ execute echo " + "x" * 27 + "… · 1m 12s · error",
        "  │ timed out",
        "  │ more",
    ]


def test_a_diff_is_numbered_and_a_long_one_is_cut():
    diff = "--- a/f\n+++ b/f\n@@ -9,2 +9,61 @@\n same\n--- old\n" + "+new\n" * 60
    rows, _ = draw(events.ToolFinished("1", "edit", "ok", 0.04, "done", diff))
    assert rows[:4] == ["✓ edit · 0.0s · +60 -1", "    9   same", "   10 - -- old", "   10 + new"]
    assert rows[-1] == "  … 22 more lines (Ctrl-O shows all)"


def test_an_approval_shows_what_a_control_would_hide():
    command = "ls \x1b]0;; rm -rf ~\x07 \rsafe \u202e [/b]"
    rows, _ = draw(events.QuestionAsked(Question(command, kind="approval").to_json()))
    assert rows == [r"? ls \x1b]0;; rm -rf ~\x07 \rsafe \u202e [/b]"]


def test_dropped_text_is_marked_only_if_it_reached_the_scrollback():
    retry = events.TextDiscarded("retry")
    assert draw(events.TextDelta("unfinished"), retry) == ([], [])
    rows, _ = draw(events.TextDelta("a line\n"), retry)
    assert rows == ["a line", "", "· the text above was dropped"]


def test_an_answer_that_never_streamed_is_shown_once():
    ended = events.TurnEnded("t", "answered", 1.0, "**42**")
    assert draw(ended)[0] == ["42"]
    assert draw(events.TextDelta("**42**"), ended)[0] == ["42"]


def test_a_progress_tree_is_live_until_its_root_ends():
    nodes = [events.Progress("root", None, "rlm", detail="thinking")]
    nodes += [events.Progress(f"n{at}", "root", f"leaf {at}", "done") for at in range(7)]
    nodes += [events.Progress("n0", "root", "leaf 0"), events.Progress("deep", "n0", "read")]
    tree = ["├ • leaf 0", "│ └ • read", *(f"├ ✓ leaf {at}" for at in range(3, 7)), "└ … 2 more"]
    assert draw(*nodes) == ([], ["• rlm · thinking", *tree])
    assert draw(*nodes, events.Progress("root", None, "rlm", "done")) == (["✓ rlm", *tree], [])


def test_a_card_lists_its_actions():
    card = events.Card("c", "Still going", "40 calls", [{"label": "Stop", "command": "/stop"}])
    assert draw(card)[0] == ["▌ Still going", "▌ 40 calls", "▌ /stop  Stop"]


def test_the_status_line_drops_the_least_useful_facts_first():
    status = {"model": "qwen", "context_used": 8000, "context_window": 32000, "cost": 0.0123}
    status |= {"tokens_per_second": 41.6, "children": 2, "bundle:rlm": "rlm\x1b[2J on"}
    wide, narrow = (status_line(status, "", "/help", width) for width in (100, 36))
    assert (
        text_of(wide)
        == "  qwen · ctx 25% of 32k · 42 tok/s · $0.0123 · 2 children · rlm on · /help"
    )
    assert text_of(narrow) == "  qwen · ctx 25% of 32k · 2 children"
    assert width_of(status_line(status, "thinking 3s", "", 8)) == 8


def test_the_activity_follows_the_turn():
    state = SessionState()
    seen = []
    for event in (
        events.TurnStarted("t", "hi"),
        events.Waiting("queued", 600),
        events.Waiting("retrying", 600),
        events.TextDelta("a"),
        events.ToolStarted("1", "execute", "ls", {}),
        events.TurnEnded("t", "answered", 1.0),
    ):
        state.follow(event)
        seen.append("".join(char for char in state.activity() if not char.isdigit()))
    assert seen == [
        "thinking s",
        "queued s left",
        "retrying in s",
        "writing s",
        "running execute s",
        "",
    ]


def test_a_lone_progress_node_that_ends_with_nothing_to_tell_leaves_no_row():
    rows, _ = draw(
        events.Progress("1", None, "quiet", "done"),
        events.Progress("2", None, "index", "done", "9 files"),
        events.Progress("3", None, "fetch", "error"),
        events.Notice("ready", "info", "glossary"),
    )
    assert rows == ["✓ index · 9 files", "✕ fetch", "", "· glossary> ready"]


def test_a_cards_body_is_markdown_that_stays_behind_its_bar():
    card = events.Card(
        "1", "btw", "Use **this**:\n```\nmake all the things\n```", [], "info", "btw"
    )
    assert draw(card, width=16)[0] == [
        "▌ btw", "▌ Use this:", "▌ ```", "▌ make all the", "▌ things", "▌ ```",
    ]  # fmt: skip
