import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Pillow
from PySide6.QtGui import QColorSpace

from app import pictures
from app.chats.attachments import read_attachment
from app.chats.attachments.reading import convert
from app.errors import UserError
from app.messages import Image
from tests.chats.attachments.samples import FILES
from tests.drawing import flag, saved

KINDS = ("PNG", "JPEG", "WEBP", "GIF", "TIFF", "BMP", "AVIF")
TURN = Pillow.Transpose
# What a camera does to the scene when it notes each EXIF orientation.
STORED = {
    2: TURN.FLIP_LEFT_RIGHT,
    3: TURN.ROTATE_180,
    4: TURN.FLIP_TOP_BOTTOM,
    5: TURN.TRANSPOSE,
    6: TURN.ROTATE_90,
    7: TURN.TRANSVERSE,
    8: TURN.ROTATE_270,
}


def stored(image):
    return Pillow.open(io.BytesIO(image.data))


def assert_is_the_flag(picture):
    assert picture.size == (64, 48)
    assert np.abs(np.asarray(picture, int) - np.asarray(flag())).mean() < 6


@pytest.mark.parametrize("kind", KINDS)
def test_each_format_is_known_by_its_content(kind):
    image = convert("notes.txt", saved(flag(), kind))
    assert image.media_type == stored(image).get_format_mimetype() in ("image/png", "image/jpeg")
    assert_is_the_flag(stored(image))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", STORED)
def test_a_photo_is_turned_once_and_loses_its_metadata(kind, orientation):
    exif = Pillow.Exif()
    exif.update({0x0112: orientation, 0x013B: "Whoever took it"})
    data = saved(flag().transpose(STORED[orientation]), kind, exif=exif)
    raw, image = Image("a", "image/x", data), convert("a", data)
    assert pictures.size_of(raw) == pictures.size_of(image) == (64, 48)
    for picture in (pictures.decoded(raw), pictures.decoded(image), stored(image)):
        assert_is_the_flag(picture)
    assert b"Whoever" not in image.data


def test_an_iphones_heic_comes_upright_from_the_reading_process():
    image = read_attachment(FILES / "turned.heic")
    assert (image.name, image.media_type) == ("turned.heic", "image/jpeg")
    assert_is_the_flag(stored(image))


def test_colours_are_those_that_a_viewer_shows():
    def seen(picture, kind="PNG", **options):
        return stored(convert("a", saved(picture, kind, **options))).getpixel((0, 0))

    assert seen(Pillow.new("RGBA", (4, 4), (0, 0, 0, 0))) == (255, 255, 255)
    assert seen(Pillow.new("P", (4, 4)), "GIF", transparency=0) == (255, 255, 255)
    assert seen(Pillow.new("I;16", (4, 4), 100 * 257)) == (100, 100, 100)
    assert seen(Pillow.new("CMYK", (4, 4), (0, 255, 255, 0)), "TIFF") == (255, 0, 0)
    p3 = QColorSpace(QColorSpace.NamedColorSpace.DisplayP3).iccProfile().data()
    red_in_p3 = Pillow.new("RGB", (4, 4), (234, 51, 35))
    assert seen(red_in_p3, icc_profile=p3) == pytest.approx((255, 0, 0), abs=4)
    assert seen(red_in_p3, icc_profile=b"damaged") == (234, 51, 35)


def test_a_large_picture_is_scaled_down_and_keeps_its_shape(monkeypatch):
    monkeypatch.setattr(pictures, "KEPT_PIXELS", 64 * 48)
    assert_is_the_flag(stored(convert("a", saved(flag().resize((640, 480), 0)))))


def test_an_animation_says_that_only_its_first_frame_is_used():
    data = saved(flag(), "GIF", save_all=True, append_images=[Pillow.new("RGB", (64, 48))])
    image = convert("a.gif", data)
    assert image.notices == ("Only its first frame or page is used.",)
    assert_is_the_flag(stored(image))


@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])  # Pillow passes, warns and raises
def test_too_many_pixels_are_refused_from_the_header(side):
    data = saved(flag())
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(UserError, match=r"a\.png has more than 80 million pixels"):
        convert("a.png", data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def test_refusals_name_their_cause():
    with pytest.raises(UserError, match="larger than 50 MB"):
        convert("a.png", saved(flag()) + bytes(pictures.MOST_BYTES))
    for name, data in (("a.jpg", saved(flag(), "JPEG")[:-90]), ("a.png", bytes(range(9)) * 99)):
        with pytest.raises(UserError, match="is damaged or incomplete"):
            convert(name, data)
    with pytest.raises(UserError, match="is not a PNG, JPEG, HEIC"):
        pictures.normalised("Picture 1", saved(flag(), "EPS"))


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, about damaged metadata
@given(st.sampled_from([*KINDS, "HEIC"]), st.floats(0, 1), st.binary(max_size=4), st.booleans())
def test_damage_gives_a_picture_or_a_refusal(kind, place, junk, is_cut):
    data = (FILES / "turned.heic").read_bytes() if kind == "HEIC" else saved(flag(), kind)
    at = int(place * len(data))
    try:
        image = pictures.normalised("a", data[:at] + junk + (b"" if is_cut else data[at + 4 :]))
    except UserError as refusal:
        assert str(refusal).startswith("a ")
    else:
        assert pictures.decoded(image).size == pictures.size_of(image)
