import pytest

from chi.core.encoding import text_encoding
from chi.core.errors import ToolError
from chi.core.files import decode_text
from chi.workspace.document import Document

UTF8 = ("", "é", "€5", "+AGE-b", "~{a~}", "MZ hello", "ID3 tag", "a\x01b", "x" * 300_000 + "é")
SAVED = [
    *((text, "utf-8") for text in UTF8),
    *(("\ufeffhé 😀", f"utf-{form}") for form in ("8", "16-le", "16-be", "32-le", "32-be")),
    ("Le café coûte 5 € – très “cher”.", "cp1252"),
    ("price: £5", "cp1252"),
    ("# настройки\nx=1", "cp1251"),
    ("名前,住所", "shift_jis"),
]


@pytest.mark.parametrize(("text", "codec"), SAVED, ids=lambda value: ascii(value[-12:]))
def test_text_reads_as_it_was_saved_and_an_edit_keeps_the_rest(text, codec):
    data = f"{text}\r\nold\r\n".encode(codec)
    document = Document.parse(data)
    start = document.text.index("old")

    assert decode_text(data) == document.text == text.removeprefix("\ufeff") + "\nold\n"
    assert document.replaced(start, start + 3, "new") == f"{text}\r\nnew\r\n".encode(codec)


def test_a_stray_byte_leaves_the_rest_as_utf8():
    assert decode_text("déjà vu ".encode() + b"\xff") == "déjà vu \ufffd"


def test_a_character_with_two_spellings_keeps_its_own():
    start = "こんにちは、世界。".encode("cp932") + b"\x87\x90"
    document = Document.parse(start + b"a")

    assert document.replaced(10, 11, "b") == start + b"b"


def test_a_character_that_the_encoding_lacks_is_refused():
    with pytest.raises(ToolError, match="in cp1252, which has no '→'"):
        Document.parse("très bien".encode("cp1252")).replaced(0, 1, "→")


@pytest.mark.parametrize(
    "data", [b"a\0b", bytes(99), "hello".encode("utf-16-le"), bytes(range(1, 256))]
)
def test_binary_has_no_encoding(data):
    assert text_encoding(data) is None
