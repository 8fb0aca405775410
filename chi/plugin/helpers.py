"""Small functions that let a plugin store files and word things as chi does."""

from chi.core.errors import describe, missing_extra
from chi.core.files import (
    decode_text,
    locked,
    make_dir,
    read_json_object,
    read_text,
    write_atomic,
    write_json,
)
from chi.core.proxy import proxy_for
from chi.core.text import nearest, one_line, plural, printable, thousands, well_formed
from chi.engine.tool import in_thread

__all__ = [
    "decode_text",
    "describe",
    "in_thread",
    "locked",
    "make_dir",
    "missing_extra",
    "nearest",
    "one_line",
    "plural",
    "printable",
    "proxy_for",
    "read_json_object",
    "read_text",
    "thousands",
    "well_formed",
    "write_atomic",
    "write_json",
]
