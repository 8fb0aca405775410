"""The images that were uploaded for a session."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from chi.core.errors import UsageError
from chi.core.messages import ImageRef
from chi.frontends.web.stores.reading import NotThereError
from chi.sessions.images import MAX_PER_MESSAGE, load_image
from chi.sessions.sidecar import Sidecar


def content(sidecar: Sidecar, name: str) -> bytes:
    if (data := load_image(sidecar.path, ImageRef(f"images/{name}"))) is None:
        raise NotThereError(f"the session has no image {name[:60]}")
    return data


def checked_references(sidecar: Sidecar, given: object) -> list[dict[str, Any]]:
    """Validate image references, each of which must name an image that the session has."""
    if not isinstance(given, list) or len(given) > MAX_PER_MESSAGE:
        raise UsageError(f"images is a list of at most {MAX_PER_MESSAGE} uploaded images")
    found = []
    for one in given:
        file = str(one.get("file")) if isinstance(one, Mapping) else ""
        if load_image(sidecar.path, ImageRef(file)) is None:
            raise UsageError(f"the session has no image {file[:60]!r}; upload it first")
        sizes = {key: one[key] for key in ("width", "height", "bytes") if type(one.get(key)) is int}
        name = str(one.get("name") or "")[:200]
        found.append(ImageRef(file, name, media_type(file), sizes).to_json())
    return found


def media_type(file: str) -> str:
    return "image/" + file.rpartition(".")[2].replace("jpg", "jpeg")
