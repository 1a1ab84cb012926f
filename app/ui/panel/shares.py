"""How a pass's rows were shared among the replies in it."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.engine.events import Round, Share
from app.ui.panel import words
from app.ui.panel.chart import LABEL_PIXELS
from app.ui.theme import Theme, ui_font

_GAP = 3
_NARROWEST = 22


class SharesBar(QWidget):
    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self._theme = theme
        self._font = ui_font(LABEL_PIXELS + 1)
        self._job = -1
        self._shares: tuple[Share, ...] = ()
        self.setFixedHeight(20)
        self.setAccessibleName("Rows shared among replies")

    def show_round(self, round_: Round) -> None:
        self._job = round_.job
        self._shares = tuple(sorted(round_.shares, key=lambda share: share.job != round_.job))
        self.setVisible(bool(self._shares))
        if self._shares:
            own, *others = (share.rows for share in self._shares)
            summary = (
                f"{len(self._shares)} replies shared this pass: {words.counted(own, 'row')} "
                f"for this one, {' + '.join(map(str, others))} for the rest."
            )
            self.setToolTip(summary)
            self.setAccessibleDescription(summary)
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        theme, total = self._theme, sum(share.rows for share in self._shares)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(self._font)
            metrics = painter.fontMetrics()
            title = f"{total} rows, {len(self._shares)} replies"
            painter.setPen(QColor(theme.muted))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, title)
            x = metrics.horizontalAdvance(title) + 10.0
            spare = self.width() - x - len(self._shares) * (_NARROWEST + _GAP) + _GAP
            for share in self._shares:
                own = share.job == self._job
                box = QRectF(x, 1, _NARROWEST + spare * share.rows / total, self.height() - 2)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(theme.accent if own else theme.selected))
                painter.drawRoundedRect(box, 5, 5)
                text = f"this: {share.rows}" if own else str(share.rows)
                fits = metrics.horizontalAdvance(text) < box.width()
                painter.setPen(QColor(theme.on_accent if own else theme.text))
                painter.drawText(
                    box, Qt.AlignmentFlag.AlignCenter, text if fits else str(share.rows)
                )
                x = box.right() + _GAP
