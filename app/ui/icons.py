"""The line icons of assets/icons, drawn in any colour."""

from functools import cache, lru_cache

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from app import paths


@cache
def _source(name: str) -> bytes:
    return paths.asset(f"icons/{name}.svg").read_bytes()


@lru_cache(maxsize=512)
def pixmap(name: str, colour: str, size: int = 18, pixel_ratio: float = 2.0) -> QPixmap:
    side = round(size * pixel_ratio)
    image = QPixmap(side, side)
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        QSvgRenderer(_source(name)).render(painter, QRectF(image.rect()))
        painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_SourceIn)
        painter.fillRect(image.rect(), QColor(colour))
    image.setDevicePixelRatio(pixel_ratio)
    return image


def icon(name: str, colour: str, size: int = 18, disabled_colour: str | None = None) -> QIcon:
    result = QIcon()
    for ratio in (1.0, 2.0):
        result.addPixmap(pixmap(name, colour, size, ratio))
        if disabled_colour:
            result.addPixmap(pixmap(name, disabled_colour, size, ratio), QIcon.Mode.Disabled)
    return result


def app_icon() -> QIcon:
    return QIcon(str(paths.asset("icon.svg")))
