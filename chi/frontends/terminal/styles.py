"""The palette. It uses the terminal's own colours, and none that fades on white or on black."""

PLAIN = ""
DIM = "dim"
BOLD = "bold"
ITALIC = "italic"
STRUCK = "strike"
LINK = "underline"
SELECTED = "reverse"
ACCENT = "ansicyan"
PROMPT = "ansicyan bold"
GOOD = "ansigreen"
BAD = "ansired"
WARNING = "ansimagenta"
THINKING = "dim italic"

KEYWORD = "ansimagenta"
STRING = "ansigreen"
NUMBER = "ansicyan"
NAME = "ansiblue bold"
COMMENT = "dim italic"

# These styles replace the fixed greys of the widgets that prompt-toolkit draws itself.
WIDGETS = {
    "search": "noinherit reverse",
    "search.current": "noinherit reverse",
    "incsearch": "noinherit underline",
    "incsearch.current": "noinherit reverse",
    "search-toolbar": "noinherit",
    "search-toolbar.prompt": DIM,
    "control-character": WARNING,
    "nbsp": "noinherit",
}
