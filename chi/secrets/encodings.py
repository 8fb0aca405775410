"""Finding a known value where a command has encoded it: in base64, hex, a URL or a dump."""

from __future__ import annotations

import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterator
from urllib.parse import quote

# A shorter value's encodings would turn up by chance.
_MIN_VALUE_LENGTH = 9
# A text is sampled at this stride. Every form is long enough to hold a whole sampled piece.
_STRIDE, _PIECE_CHARS = 7, 5

# A row of `xxd`, `hexdump -C` or `od`: an offset, then up to 16 bytes in hex or as characters.
_DUMP_ROW = re.compile(r"(?m)^[0-9a-f]{6,8}:?( .*)")
_HEX_COLUMNS = re.compile(
    r"(?: {1,2}[0-9a-f]{2}){1,16}(?= |$)|(?: (?:[0-9a-f]{2}){1,2}){1,8}(?= |$)"
)


class EncodedValues:
    """A search takes the same time however many values are known."""

    def __init__(self) -> None:
        # By each of a form's first few pieces: the form, and the value that it stands for.
        self._by_piece: dict[str, set[tuple[str, str]]] = {}
        self._values: set[str] = set()

    def add(self, value: str) -> None:
        if len(value) < _MIN_VALUE_LENGTH:
            return
        self._values.add(value)
        for form in _encoded_forms(value):
            for at in range(_STRIDE):
                self._by_piece.setdefault(form[at : at + _PIECE_CHARS], set()).add((form, value))

    def find(self, text: str) -> Iterator[tuple[str, tuple[int, int]]]:
        """Each value that `text` holds in an encoding, with a span that it takes up."""
        if not self._by_piece:
            return
        unspaced = text.replace("\n", "").replace("\r", "").replace(" ", "")
        pieces = {unspaced[at : at + _PIECE_CHARS] for at in range(0, len(unspaced), _STRIDE)}
        hits = (self._by_piece[piece] for piece in pieces & self._by_piece.keys())
        for form, value in set().union(*hits):
            if form in unspaced:
                yield from ((value, span) for span in _spans_of(form, text))
        if "000" in text:
            yield from self._in_dump(text)

    def _in_dump(self, text: str) -> Iterator[tuple[str, tuple[int, int]]]:
        """Whole rows, as a row shows its bytes twice."""
        rows = [(_bytes_of_row(row[1]), row.span(1)) for row in _DUMP_ROW.finditer(text)]
        dumped = b"".join(data for data, _ in rows)
        span_of_byte = [(start + 1, stop) for data, (start, stop) in rows for _ in data]
        for value in self._values if dumped else ():
            for found in re.finditer(re.escape(value.encode(errors="replace")), dumped):
                yield from ((value, span) for span in {*span_of_byte[slice(*found.span())]})


def _bytes_of_row(columns: str) -> bytes:
    if columns.startswith(("   ", "  \\")):  # `od -c` has a character in each four columns.
        return columns[3::4].encode(errors="replace")
    in_hex = _HEX_COLUMNS.match(columns)
    return bytes.fromhex(in_hex[0]) if in_hex else b""


def _encoded_forms(value: str) -> set[str]:
    """Texts of which one is in any such encoding of a text that holds `value`."""
    data = value.encode(errors="replace")
    forms = {data.hex(), data.hex().upper(), quote(data, safe="")}
    # base64 takes three bytes at a time, so there is a form for each place among the three. The
    # characters at either end that share bits with the neighbouring bytes are left off.
    for before in range(3):
        start, stop = -(-before * 8 // 6), (before + len(data)) * 8 // 6
        for encode in (b64encode, urlsafe_b64encode):
            forms.add(encode(bytes(before) + data)[start:stop].decode())
    return forms - {value}


def _spans_of(form: str, text: str) -> Iterator[tuple[int, int]]:
    """Where `form` stands, even if wrapped or spaced out. No span crosses the end of a line."""
    for found in re.finditer(r"\s*".join(map(re.escape, form)), text):
        for line in re.finditer(r"\S(?:[^\r\n]*\S)?", found[0]):
            yield found.start() + line.start(), found.start() + line.end()
