import io
import random
import subprocess
import sys

import pytest
from PIL import Image

from chi.config.load import Config
from chi.core.errors import ChiError
from chi.core.messages import ImageRef
from chi.sessions.images import MAX_SOURCE_BYTES, check_image, load_image, store_image


def encoded(picture, kind="PNG", **options):
    data = io.BytesIO()
    picture.save(data, kind, **options)
    return data.getvalue()


def stored(folder, data, **limits):
    ref = store_image(folder, data, Config({"image": limits}), "shot")
    with Image.open(folder / ref.file) as picture:
        assert picture.size == (ref.extra["width"], ref.extra["height"])
        assert picture.get_format_mimetype() == ref.mime
    return ref


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_a_small_image_is_stored_once_as_it_is(tmp_path, kind):
    data = encoded(Image.new("RGB", (8, 4), "red"), kind)

    assert stored(tmp_path, data) == (ref := stored(tmp_path, data))
    assert load_image(tmp_path, ref) == data
    assert len(list((tmp_path / "images").iterdir())) == 1


def test_a_large_one_is_scaled_to_the_side_and_the_bytes(tmp_path):
    noise = Image.frombytes("RGBA", (400, 200), random.Random(1).randbytes(320_000))

    assert stored(tmp_path, encoded(noise), max_side=100).extra["height"] == 50
    assert stored(tmp_path, encoded(noise), max_bytes=5000).extra["bytes"] <= 5000


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_largest_takes_under_400_mb(tmp_path):
    Image.new("RGBA", (8900, 8900), "red").save(tmp_path / "a.png", compress_level=1)
    program = (
        "from pathlib import Path\n"
        "from chi.config.load import Config\n"
        "from chi.sessions.images import store_image\n"
        f"store_image(folder := Path({str(tmp_path)!r}), folder / 'a.png', Config({{}}))\n"
        "print(Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])"
    )
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 400 * 1024


def test_sixteen_bit_grey_keeps_its_shade(tmp_path):
    ref = stored(tmp_path, encoded(Image.new("I;16", (8, 4), 100 * 257)), max_side=4)

    with Image.open(tmp_path / ref.file) as picture:
        assert picture.getpixel((0, 0)) == (100, 100, 100)


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6

    assert (
        stored(tmp_path, encoded(Image.new("RGB", (8, 4)), "JPEG", exif=exif)).extra["width"] == 4
    )


def test_bad_files_are_refused_by_name(tmp_path):
    (tmp_path / "text.png").write_text("not an image")
    (tmp_path / "cut.png").write_bytes(encoded(Image.effect_noise((64, 64), 50))[:500])
    (tmp_path / "vast.png").write_bytes(encoded(Image.new("1", (9000, 9000))))
    (tmp_path / "folder.png").mkdir()
    with (tmp_path / "huge.png").open("wb") as file:
        file.truncate(MAX_SOURCE_BYTES + 1)
    complaints = {"text": "not a PNG", "cut": "damaged", "vast": "pixels", "huge": "50 MiB"}

    for name, complaint in (complaints | {"folder": "not a file", "gone": "No such"}).items():
        with pytest.raises(ChiError, match=f"{name}.png.*{complaint}"):
            check_image(tmp_path / f"{name}.png")


def test_a_reference_reads_nothing_outside_the_images_folder(tmp_path):
    (tmp_path / "secret").write_text("x")
    (tmp_path / "images").mkdir()
    (tmp_path / f"images/{'a' * 16}.png").symlink_to(tmp_path / "secret")

    for file in ("secret", "images/../secret", f"images/{'a' * 16}.png", f"images/{'b' * 16}.png"):
        assert load_image(tmp_path, ImageRef(file)) is None
