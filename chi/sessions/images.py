"""A session's images: checking them, scaling them down, and storing each once under its hash."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from chi.core.errors import ChiError
from chi.core.files import storing, write_atomic
from chi.core.messages import ImageRef

if TYPE_CHECKING:
    from PIL.Image import Image

    from chi.config.load import Config

MAX_PER_MESSAGE = 20
MAX_SOURCE_BYTES = 50 * 2**20
MAX_PIXELS = 80_000_000
_EXTENSIONS = {"PNG": "png", "JPEG": "jpg", "GIF": "gif", "WEBP": "webp"}
_STORED_NAME = r"images/[0-9a-f]{16}\.(png|jpg|gif|webp)"
_ORIENTATION_TAG = 0x0112
_MAX_BYTES_SENT = 3_750_000
_STRIP_PIXELS = 2_000_000


class ImageError(ChiError):
    """A file can't be used as an image."""


def is_image(head: bytes) -> bool:
    """Whether a file that starts with these 12 bytes is a PNG, JPEG, GIF or WebP."""
    marks = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")
    return head.startswith(marks) or (head.startswith(b"RIFF") and head[8:12] == b"WEBP")


def check_image(path: Path) -> None:
    """Raise any error that `store_image` would, without storing anything."""
    with _decoded(_read(path), str(path)):
        pass


def store_image(
    sidecar: Path, image: Path | bytes, config: Config, name: str = "", source: str = "user"
) -> ImageRef:
    """Store an image in the sidecar folder. One that is within the limits is stored unchanged."""
    from hashlib import sha256

    if isinstance(image, Path):
        name, label, data = name or image.name, str(image), _read(image)
    else:
        label, data = name or "the image", image
    max_side, max_bytes = config.integer("image.max_side"), config.integer("image.max_bytes")
    with _decoded(data, label) as picture:
        kind, size = picture.format or "", picture.size
        upright = picture.getexif().get(_ORIENTATION_TAG, 1) == 1
        plain = kind in _EXTENSIONS and upright and not getattr(picture, "is_animated", False)
        if not plain or max(size) > max_side or len(data) > max_bytes:
            data, kind, size = _fit(picture, max_side, max_bytes, label)
    file = f"images/{sha256(data).hexdigest()[:16]}.{_EXTENSIONS[kind]}"
    facts = {"width": size[0], "height": size[1], "bytes": len(data), "source": source}
    ref = ImageRef(file, name, f"image/{kind.lower()}", facts)
    if load_image(sidecar, ref) != data:
        write_atomic(sidecar / file, data)
    return ref


def load_image(sidecar: Path, ref: ImageRef) -> bytes | None:
    """Read a stored image, or return None if it is gone.

    A reference that leads out of the images folder, by name or by link, also gives None.
    """
    path = sidecar / ref.file
    if not re.fullmatch(_STORED_NAME, ref.file) or path.is_symlink() or path.parent.is_symlink():
        return None
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None


@lru_cache(maxsize=MAX_PER_MESSAGE)
def as_sent(data: bytes, mime: str) -> tuple[str, bytes]:
    """Convert an image to PNG or JPEG, as llama.cpp can't decode WebP and Ollama refuses GIF."""
    with suppress(ImageError), _decoded(data, "") as picture:
        data, kind, _ = _fit(picture, max(picture.size), _MAX_BYTES_SENT, "")
        mime = f"image/{kind.lower()}"
    return mime, data


def _read(path: Path) -> bytes:
    with storing(path, "read"):
        size = path.stat().st_size
        if not path.is_file():
            raise ImageError(f"{path} is not a file")
        _check_size(size, str(path))
        return path.read_bytes()


def _check_size(size: int, label: str) -> None:
    if size > MAX_SOURCE_BYTES:
        raise ImageError(f"{label} is over the {MAX_SOURCE_BYTES >> 20} MiB that an image may be")


@contextmanager
def _decoded(data: bytes, label: str) -> Iterator[Image]:
    _check_size(len(data), label)
    if not is_image(data[:12]):
        raise ImageError(f"{label} is not a PNG, JPEG, GIF or WebP image")
    from PIL import Image as pillow

    too_large = ImageError(f"{label} is over the {MAX_PIXELS:,} pixels that an image may have")
    try:
        with warnings.catch_warnings(action="ignore"), pillow.open(io.BytesIO(data)) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise too_large
            picture.load()
            yield picture
    except pillow.DecompressionBombError as error:
        raise too_large from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise ImageError(f"{label} is damaged and can't be read as an image") from error


def _fit(
    picture: Image, side: int, max_bytes: int, label: str
) -> tuple[bytes, str, tuple[int, int]]:
    """Scale an image down until it fits. PNG is tried first, as it keeps screenshots legible."""
    from PIL import Image as pillow
    from PIL import ImageOps

    kinds = ("JPEG",) if picture.format in ("JPEG", "MPO") else ("PNG", "JPEG")
    mode = "RGBA" if picture.has_transparency_data else "RGB"
    picture = ImageOps.exif_transpose(_reduced(picture, mode, max(picture.size) // side or 1))
    while side:
        picture.thumbnail((side, side), pillow.Resampling.LANCZOS)
        for kind in kinds:
            drawn, encoded = picture, io.BytesIO()
            if kind == "JPEG" and mode == "RGBA":
                drawn = pillow.new("RGB", picture.size, "white")
                drawn.paste(picture, mask=picture)
            drawn.save(encoded, kind, quality=85)
            if encoded.tell() <= max_bytes:
                return encoded.getvalue(), kind, picture.size
        side = max(picture.size) * 3 // 4
    raise ImageError(f"{label} can't be made to fit {max_bytes} bytes; raise image.max_bytes")


def _reduced(picture: Image, mode: str, factor: int) -> Image:
    """Convert an image to `mode`, and shrink it by `factor`.

    This works on one strip at a time to save memory, as each step copies its input.
    """
    from PIL import Image as pillow

    width, height = picture.size
    small = pillow.new(mode, (-(-width // factor), -(-height // factor)))
    small.getexif()[_ORIENTATION_TAG] = picture.getexif().get(_ORIENTATION_TAG, 1)
    small.info = {key: picture.info[key] for key in picture.info.keys() & {"icc_profile"}}
    rows = factor * (_STRIP_PIXELS // width // factor or 1)
    for top in range(0, height, rows):
        strip = picture.crop((0, top, width, min(top + rows, height)))
        if strip.mode.startswith("I"):  # Converting 16-bit grey would clip most of it to white.
            strip = strip.convert("I").point(lambda level: level / 257)
        small.paste(strip.convert(mode).reduce(factor), (0, top // factor))
    return small
