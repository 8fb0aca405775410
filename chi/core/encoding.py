"""Which encoding bytes are in, and whether they are text at all."""

from __future__ import annotations

SAMPLE_BYTES = 1 << 20
# The list is short because, with more candidates, chardet often mistakes Windows-1252 for a similar
# encoding.
_CANDIDATES = "utf-8 utf-8-sig utf-16 utf-32 cp1252 cp1251 cp932 euc-jp gb18030 big5 cp949"


def text_encoding(data: bytes) -> str | None:
    """The codec that reads `data` and drops its BOM, going by the first MiB. None for binary."""
    sample = data[:SAMPLE_BYTES]
    if _is_utf8(sample):
        return "utf-8-sig"
    import chardet

    return chardet.detect(
        sample, max_bytes=SAMPLE_BYTES, compat_names=False, include_encodings=_CANDIDATES.split()
    )["encoding"]


def _is_utf8(data: bytes) -> bool:
    """Whether `data` is UTF-8, allowing one invalid byte for each valid non-ASCII character.

    This runs before chardet, which is slow to load, takes text that starts with "MZ" for a program,
    and takes UTF-8 with one bad byte for Cyrillic.
    """
    if b"\0" in data:
        return False
    text = data.decode(errors="ignore")
    stray = len(data) - len(text.encode())
    return not stray or stray <= len(text) - len(text.encode("ascii", "ignore"))
