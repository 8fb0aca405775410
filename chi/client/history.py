"""Paging back through a session's transcript. It wakes no worker."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from chi.client.view.stored import PAGE_MESSAGES, Page, page_of
from chi.core.messages import ImageRef
from chi.sessions import store
from chi.sessions.skim import skim


def read_page(session_id: str, before: int | None = None, limit: int = PAGE_MESSAGES) -> Page:
    """As `page_of`. A running turn is in the journal, so no worker need be asked."""
    return page_of(skim(store.resolve(session_id)), before, limit)


def image_data(session_id: str, image: Mapping[str, Any]) -> str | None:
    """One of an item's `images`, in base64. None if its file is gone."""
    from base64 import b64encode

    from chi.sessions.images import load_image

    data = load_image(store.resolve(session_id).path, ImageRef.from_json(image))
    return None if data is None else b64encode(data).decode()
