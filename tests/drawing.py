"""Pictures for tests."""

import io

from PIL import Image as Pillow
from PIL import ImageDraw

from app.messages import Image


def saved(picture, kind="PNG", **options):
    picture.save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def circle(colour, size=(320, 240)):
    picture = Pillow.new("RGB", size, "white")
    ImageDraw.Draw(picture).circle((size[0] / 2, size[1] / 2), min(size) / 3, colour)
    return Image(f"{colour}.png", "image/png", saved(picture))


def flag():
    """64 wide and 48 high: red at the top left, and blue elsewhere."""
    picture = Pillow.new("RGB", (64, 48), "blue")
    picture.paste("red", (0, 0, 32, 24))
    return picture
