"""A picture with round corners, decoded off the UI thread."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache

from PySide6.QtCore import QRectF, QSize, Qt, QTimer
from PySide6.QtGui import QBrush, QImage, QPainter, QPaintEvent, QTransform
from PySide6.QtWidgets import QWidget

from app.errors import UserError
from app.messages import Image

_decoder = ThreadPoolExecutor(1, "thumbnails")


def picture_size(picture: Image) -> QSize | None:
    """None if it cannot be read, as can happen to one in an imported chat."""
    from app import pictures  # the window's first paint does not wait for Pillow

    try:
        return QSize(*pictures.size_of(picture))
    except UserError:
        return None


@lru_cache(maxsize=32)
def _scaled(picture: Image, width: int, height: int) -> Future[QImage]:
    def decode() -> QImage:
        from PIL import ImageOps

        from app import pictures

        pixels = ImageOps.fit(pictures.decoded(picture), (width, height)).tobytes()
        return QImage(pixels, width, height, 3 * width, QImage.Format.Format_RGB888).copy()

    return _decoder.submit(decode)


class Thumbnail(QWidget):
    """The picture fills it, and is cropped if its shape differs."""

    def __init__(self, picture: Image, size: QSize, radius: int) -> None:
        super().__init__()
        self._picture, self._radius = picture, radius
        self.setFixedSize(size)
        self._look_again = QTimer(self, singleShot=True, interval=30)
        self._look_again.timeout.connect(self.update)

    def paintEvent(self, event: QPaintEvent) -> None:
        ratio = self.devicePixelRatioF()
        pixels = self.size() * ratio
        scaled = _scaled(self._picture, pixels.width(), pixels.height())
        if not scaled.done():
            self._look_again.start()
        elif scaled.exception() is None:
            brush = QBrush(scaled.result())
            brush.setTransform(QTransform.fromScale(1 / ratio, 1 / ratio))
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(brush)
                painter.drawRoundedRect(QRectF(self.rect()), self._radius, self._radius)
