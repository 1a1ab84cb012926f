"""The app's icon as macOS wants it."""

import struct
from pathlib import Path

from PySide6.QtCore import QBuffer, Qt
from PySide6.QtGui import QGuiApplication, QImage, QPainter
from PySide6.QtSvg import QSvgRenderer

ICNS_SIZES = {b"ic11": 32, b"ic12": 64, b"ic07": 128, b"ic08": 256, b"ic09": 512, b"ic10": 1024}


def write_icns(svg: Path, out: Path) -> None:
    """An .icns file is a list of tagged PNG images, each length counting its own header."""
    _application = QGuiApplication.instance() or QGuiApplication(["", "-platform", "offscreen"])
    images = b"".join(_chunk(tag, _png(svg, size)) for tag, size in ICNS_SIZES.items())
    out.write_bytes(_chunk(b"icns", images))


def _chunk(tag: bytes, data: bytes) -> bytes:
    return struct.pack(">4sI", tag, len(data) + 8) + data


def _png(svg: Path, size: int) -> bytes:
    image = QImage(size, size, QImage.Format.Format_ARGB32_Premultiplied)
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        QSvgRenderer(str(svg)).render(painter)
    buffer = QBuffer()
    image.save(buffer, "PNG")
    return bytes(buffer.data().data())
