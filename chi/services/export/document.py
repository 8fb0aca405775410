"""Exporting a stored session, as text or to a file."""

from __future__ import annotations

import os
import re
from itertools import count
from pathlib import Path

from chi.client.view.stored import all_items
from chi.core.errors import ChiError, UsageError
from chi.core.files import storing
from chi.core.text import printable
from chi.services.export.as_markdown import markdown
from chi.services.export.parts import parts_of
from chi.sessions.record import Record
from chi.sessions.sidecar import Sidecar
from chi.sessions.titles import title_of


def exported(record: Record, *, html: bool, calls: bool) -> str:
    parts = list(parts_of(all_items(record), calls=calls))
    if not parts:
        raise ChiError("nothing has been said in this session yet")
    title, facts = title_of(record) or "Session", f"{record.model_name} · {record.created_at[:10]}"
    if not html:
        return printable(markdown(title, facts, parts))
    from chi.services.export import as_html

    return printable(as_html.html(title, facts, parts, Sidecar(record.id).path))


def save_export(record: Record, path: Path, *, html: bool | None, calls: bool) -> None:
    """Write an export, never over an existing file. With `html` None, the suffix decides."""
    html = path.suffix.lower() in (".html", ".htm") if html is None else html
    text = exported(record, html=html, calls=calls)
    if os.path.lexists(path):
        raise UsageError(f"{path} exists; remove it, or name another file")
    with storing(path), path.open("x", encoding="utf-8") as file:
        file.write(text)


def file_name(record: Record) -> str:
    """Return a file name for a session, without a suffix."""
    return "-".join(["chi", *re.findall(r"\w+", title_of(record).lower())[:6]])[:60]


def free_name(record: Record, folder: Path, *, html: bool) -> Path:
    """Return an unused path in `folder`, named after the session."""
    names = (file_name(record) + (f"-{number}" if number > 1 else "") for number in count(1))
    paths = (folder / f"{name}.{'html' if html else 'md'}" for name in names)
    return next(path for path in paths if not os.path.lexists(path))
