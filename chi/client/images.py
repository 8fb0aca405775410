"""Checks a message's images and stores them beside the session."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chi.config.load import load_config
from chi.core.errors import SessionError, UsageError
from chi.sessions.images import MAX_PER_MESSAGE, check_image, store_image
from chi.sessions.sidecar import Sidecar

# An image is a file, or a reference to one that the session has already stored.
Image = Path | Mapping[str, Any]


def check_images(images: Sequence[Image]) -> None:
    if len(images) > MAX_PER_MESSAGE:
        raise UsageError(f"a message takes at most {MAX_PER_MESSAGE} images, not {len(images)}")
    for image in images:
        if isinstance(image, Path):
            check_image(image)


def check_vision(sidecar: Sidecar) -> None:
    """Refuse a session whose model is known not to take images."""
    from chi.config.hosts import resolve_stored
    from chi.models.faults import no_vision
    from chi.models.setup.probe import probe
    from chi.sessions.store import load

    config, record = load_config(), load(sidecar)
    ref = resolve_stored(config, *record.stored_model)
    if probe(config, ref).info.vision is False:
        raise SessionError(str(no_vision(ref)))


def stored(sidecar: Sidecar, images: Sequence[Image]) -> list[Mapping[str, Any]]:
    """Store the images and return their references, without adding the same file twice."""
    check_images(images)
    check_vision(sidecar)
    given = {image["file"] for image in images if not isinstance(image, Path)}
    references: list[Mapping[str, Any]] = []
    for image in images:
        if not isinstance(image, Path):
            references.append(image)
        elif (made := store_image(sidecar.path, image, load_config())).file not in given:
            references.append(made.to_json())
    return references
