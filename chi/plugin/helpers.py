"""Small functions that let a plugin store files and word things as chi does."""

from chi.config.load import setting_value
from chi.core.encoding import text_encoding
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
from chi.core.html_text import html_text
from chi.core.markdown import inline_code, markdown_parser, markdown_spans, with_links
from chi.core.patterns import LimitedPattern
from chi.core.proxy import proxy_for
from chi.core.refusals import declines
from chi.core.repetition import repeated_passage
from chi.core.text import (
    estimate_tokens,
    nearest,
    one_line,
    plural,
    printable,
    thousands,
    well_formed,
)
from chi.core.threads import in_thread
from chi.guardrails.links import private_link
from chi.secrets.names import is_secret_file
from chi.workspace.cloning import git_clone, without_login
from chi.workspace.conversion.converter import Converter, is_document
from chi.workspace.git_output import git_output
from chi.workspace.kernel.support import has_landlock, kernel_package
from chi.workspace.listing import list_files

__all__ = [
    "Converter",
    "LimitedPattern",
    "declines",
    "decode_text",
    "describe",
    "estimate_tokens",
    "git_clone",
    "git_output",
    "has_landlock",
    "html_text",
    "in_thread",
    "inline_code",
    "is_document",
    "is_secret_file",
    "kernel_package",
    "list_files",
    "locked",
    "make_dir",
    "markdown_parser",
    "markdown_spans",
    "missing_extra",
    "nearest",
    "one_line",
    "plural",
    "printable",
    "private_link",
    "proxy_for",
    "read_json_object",
    "read_text",
    "repeated_passage",
    "setting_value",
    "text_encoding",
    "thousands",
    "well_formed",
    "with_links",
    "without_login",
    "write_atomic",
    "write_json",
]
