"""Decoding pictures, within limits and the way up that a viewer shows them."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePath

from PIL import ExifTags, ImageCms, ImageOps, UnidentifiedImageError
from PIL import Image as Pillow

from app.errors import UserError
from app.i18n import _
from app.messages import Image

MOST_BYTES = 50_000_000
MOST_PIXELS = 80_000_000  # an iPhone's largest panorama has 63 million
KEPT_PIXELS = 2048 * 2048  # more than any model here is shown
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".heic", ".heif", ".avif"),
    *(".webp", ".gif", ".tif", ".tiff", ".bmp"),
)

# Only these are tried: Pillow would hand some others, such as EPS, to another program.
_FORMATS = ("PNG", "JPEG", "AVIF", "WEBP", "GIF", "TIFF", "BMP")
_LOSSY = ("JPEG", "MPO", "HEIF", "AVIF")
_SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height


def normalised(name: str, data: bytes) -> Image:
    """The picture as it is stored: a PNG or JPEG, upright, in sRGB, and without its metadata.

    Raises UserError with the reason if it cannot be read.
    """
    with _opened(name, data) as source:
        # A photo's further frames are depth maps and previews.
        has_more = source.format not in _LOSSY and getattr(source, "is_animated", False)
        kind = "JPEG" if source.format in _LOSSY else "PNG"
        picture = _as_seen(source, KEPT_PIXELS)
        picture.info = {}
        picture.save(out := io.BytesIO(), kind, quality=92, subsampling=0)
    notices = (_("Only its first frame or page is used."),) if has_more else ()
    return Image(name, Pillow.MIME[kind], out.getvalue(), notices)


def decoded(image: Image, most_pixels: int = KEPT_PIXELS) -> Pillow.Image:
    """Upright and in RGB, on white where it was transparent."""
    with _opened(image.name, image.data) as source:
        return _as_seen(source, most_pixels)


def size_of(image: Image) -> tuple[int, int]:
    """Its width and height once it is upright. Reads only the header."""
    with _opened(image.name, image.data) as source:
        # Pillow would decode a whole PNG to look for EXIF data behind the pixels.
        exif = Pillow.Image.getexif(source)
        sideways = source.format != "TIFF" and exif.get(ExifTags.Base.Orientation) in _SIDEWAYS
        return (source.height, source.width) if sideways else source.size


@contextmanager
def _opened(name: str, data: bytes) -> Iterator[Pillow.Image]:
    if len(data) > MOST_BYTES:
        text = _("{name} is larger than {limit} MB, the limit for a picture. Use a smaller copy.")
        raise UserError(text.format(name=name, limit=MOST_BYTES // 10**6))
    formats: tuple[str, ...] = _FORMATS
    if data[4:8] == b"ftyp":
        from pi_heif import register_heif_opener

        register_heif_opener()
        formats += ("HEIF",)
    try:
        with Pillow.open(io.BytesIO(data), formats=formats) as source:
            if source.width * source.height > MOST_PIXELS:
                raise Pillow.DecompressionBombError
            yield source
    except (Pillow.DecompressionBombError, Pillow.DecompressionBombWarning) as error:
        text = _("{name} has more than {limit} million pixels, the limit. Use a smaller copy.")
        raise UserError(text.format(name=name, limit=MOST_PIXELS // 10**6)) from error
    except MemoryError:
        raise
    except Exception as error:  # each of Pillow's decoders has its own kinds of error
        raise _unreadable(name, error) from error


def _unreadable(name: str, error: Exception) -> UserError:
    if isinstance(error, UnidentifiedImageError) and PurePath(name).suffix.lower() not in SUFFIXES:
        text = _("{name} is not a PNG, JPEG, HEIC, AVIF, WebP, GIF, TIFF or BMP picture.")
    else:
        text = _("{name} is damaged or incomplete. Save or download it again.")
    return UserError(text.format(name=name))


def _as_seen(picture: Pillow.Image, most_pixels: int) -> Pillow.Image:
    profile = picture.info.get("icc_profile")
    if picture.mode.startswith("I"):  # 16 bits of grey, which a conversion would clip
        picture = picture.convert("I").point(lambda value: value / 257).convert("L")
    if picture.has_transparency_data:
        picture = picture if picture.mode == "RGBA" else picture.convert("RGBA")
    elif picture.mode not in ("RGB", "L", "CMYK"):
        picture = picture.convert("RGB")
    scale = math.sqrt(most_pixels / (picture.width * picture.height))
    width, height = (max(1, int(side * scale)) for side in picture.size)
    picture.thumbnail((width, height), Pillow.Resampling.LANCZOS)
    picture = ImageOps.exif_transpose(picture)
    if picture.mode == "RGBA":
        picture = Pillow.alpha_composite(Pillow.new("RGBA", picture.size, "white"), picture)
        picture = picture.convert("RGB")
    if profile:  # iPhones and Macs save in Display P3
        with suppress(ImageCms.PyCMSError):  # a viewer ignores a damaged profile too
            srgb = ImageCms.createProfile("sRGB")
            converted = ImageCms.profileToProfile(
                picture, io.BytesIO(profile), srgb, outputMode="RGB"
            )
            picture = converted or picture
    return picture.convert("RGB")
