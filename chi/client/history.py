"""Reads a session's transcript in pages, without starting a worker."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from chi.client.view.stored import PAGE_MESSAGES, Page, page_of
from chi.core.messages import ImageRef
from chi.sessions import store
from chi.sessions.skim import skim


def read_page(session_id: str, before: int | None = None, limit: int = PAGE_MESSAGES) -> Page:
    """Read one page from disk. The journal holds a running turn, so no worker is needed."""
    return page_of(skim(store.resolve(session_id)), before, limit)


def image_data(session_id: str, image: Mapping[str, Any]) -> str | None:
    """Return one of an item's `images` in base64, or None if its file is gone."""
    from base64 import b64encode

    from chi.sessions.images import load_image

    data = load_image(store.resolve(session_id).path, ImageRef.from_json(image))
    return None if data is None else b64encode(data).decode()
