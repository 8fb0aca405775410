"""Which encoding bytes are in, and whether they are text at all."""

from __future__ import annotations

SAMPLE_BYTES = 1 << 20
# With more to choose from, a line of Windows-1252 is often taken for one of its neighbours.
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
    """Even if damaged, so long as it has a whole non-ASCII character for each stray byte.

    chardet is slow to load, and calls "MZ …" a program and UTF-8 with one bad byte Cyrillic.
    """
    if b"\0" in data:
        return False
    text = data.decode(errors="ignore")
    stray = len(data) - len(text.encode())
    return not stray or stray <= len(text) - len(text.encode("ascii", "ignore"))
