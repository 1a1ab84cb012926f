"""A centred, scrolling column that has widgets only for the messages near the view."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate, pairwise

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeyEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QAbstractScrollArea, QApplication, QFrame, QWidget

from app.i18n import _
from app.ui.controls import IconButton, styled
from app.ui.transcript.footer import Footer
from app.ui.transcript.message import MARGIN, MessageView
from app.ui.transcript.shared import Shared

TOP, BOTTOM, SIDE = 24, 2, 24
BUTTON_SIZE = 34
KEPT_WIDGETS = 24


class Column(QAbstractScrollArea):
    """Unseen messages have guessed heights. As guesses give way, what is in view holds still."""

    def __init__(self, shared: Shared, build: Callable[[int, QWidget], MessageView]) -> None:
        super().__init__()
        self.messages: dict[int, MessageView] = {}  # by index
        self.following = True
        self._shared, self._build = shared, build
        self._heights: list[int] = []
        self._tops = [TOP]
        self._fitted: set[int] = set()
        self._arranging = False
        self._to_end = IconButton(
            shared.themes, "arrow-down", _("Scroll to the end"), colour="text"
        )
        styled(self._to_end, "floating").setParent(self)
        self._to_end.setFixedSize(BUTTON_SIZE, BUTTON_SIZE)
        self._to_end.hide()
        self._to_end.clicked.connect(self.follow)
        self.setAccessibleName(_("Conversation"))
        self.setViewportMargins(0, 0, 0, 6)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.viewport().setBackgroundRole(self.backgroundRole())
        self.verticalScrollBar().setSingleStep(28)
        shared.resized.connect(self.refit)
        shared.interacted.connect(self._hold)
        shared.reached.connect(self._keep_in_view)
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self._show_focus)

    @property
    def column_width(self) -> int:
        widest = round(self._shared.themes.current.column_width * max(self._shared.themes.zoom, 1))
        return max(min(widest, self.width() - 2 * SIDE), 120)

    @property
    def first_in_view(self) -> int:
        above = bisect_right(self._tops, self.verticalScrollBar().value())
        return max(min(above, len(self._heights)) - 1, 0)

    def replace_from(self, start: int, guessed_heights: list[int]) -> None:
        for index in [index for index in self.messages if index >= start]:
            self._drop(index)
        self._heights[start:] = guessed_heights
        self._tops = list(accumulate(self._heights, initial=TOP))

    def refit(self, index: int | None = None) -> None:
        """Lays one message out again, or all of them."""
        self._fitted = set() if index is None else self._fitted - {index}
        self.arrange()

    def follow(self) -> None:
        self.following = True
        self.arrange()

    def message(self, index: int) -> MessageView:
        if index not in self.messages:
            self.messages[index] = self._build(index, self.viewport())
            self.messages[index].move(-2 * self.width(), 0)  # unseen until it is placed
            self.messages[index].show()
        if index not in self._fitted:
            self._heights[index] = self.messages[index].fit(self.column_width)
            self._fitted.add(index)
        return self.messages[index]

    def show_part(self, index: int, y: int) -> None:
        """Scrolls so that a height within a message is a third of the way down."""
        self.following = False
        self._arrange_around(index, y - self.viewport().height() // 3)

    def arrange(self) -> None:
        if not self.isVisible() or self._arranging:
            return
        last = len(self._heights) - 1
        if self.following and last >= 0:
            below = self.message(last).height() + BOTTOM
            self._arrange_around(last, below - self.viewport().height())
        else:
            value = self.verticalScrollBar().value()
            index = self._anchor(value)
            self._arrange_around(index, value - self._tops[index])

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        if not self._arranging:
            bar = self.verticalScrollBar()
            self.following = bar.value() >= bar.maximum()
            self.arrange()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._to_end.move((self.width() - BUTTON_SIZE) // 2, self.height() - BUTTON_SIZE - 16)
        self.refit()

    def showEvent(self, event: QShowEvent) -> None:
        self.refit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_End:
            self.follow()
        elif event.key() == Qt.Key.Key_Home:
            self.verticalScrollBar().setValue(0)
        else:
            super().keyPressEvent(event)

    def _anchor(self, value: int) -> int:
        """The first message in view whose height is known, since it must not jump."""
        first = max(min(bisect_right(self._tops, value), len(self._heights)) - 1, 0)
        end = bisect_right(self._tops, value + self.viewport().height())
        known = (index for index in range(first, end) if index in self.messages)
        return first if value == 0 else next(known, first)

    def _arrange_around(self, anchor: int, offset: int) -> None:
        """Puts the top of the view `offset` below the top of a message."""
        self._arranging = True
        shown = self._fill(anchor, offset)
        self._tops = list(accumulate(self._heights, initial=TOP))
        bar, height = self.verticalScrollBar(), self.viewport().height()
        bar.setRange(0, max(self._tops[-1] + BOTTOM - height, 0))
        bar.setPageStep(height)
        bar.setEnabled(bar.maximum() > 0)
        bar.setValue(self._tops[anchor] + offset)
        self._move_messages(shown, anchor)
        self._to_end.setVisible(bar.maximum() - bar.value() > 40)
        self._drop_distant(shown)
        self._arranging = False

    def _move_messages(self, shown: range, anchor: int) -> None:
        value, height = self.verticalScrollBar().value(), self.viewport().height()
        if anchor in self.messages:
            shift = self._tops[anchor] - value - self.messages[anchor].y()
            if abs(shift) < height:
                self.viewport().scroll(0, shift)  # reuses the pixels that stay in view
        x = (self.width() - self.column_width) // 2 - MARGIN
        for index, message in self.messages.items():
            # The rest wait above the view, where their stale sizes overlap nothing.
            parked = -message.height() - 2 * height
            message.move(x, self._tops[index] - value if index in shown else parked)

    def _fill(self, anchor: int, offset: int) -> range:
        """Fits a view's height of messages around the anchor."""
        height, first, end = self.viewport().height(), anchor, anchor
        below = -offset
        while end < len(self._heights) and below < height:
            below += self.message(end).height()
            end += 1
        above = -offset + max(height - below, 0)
        while first > 0 and above > 0:
            first -= 1
            above -= self.message(first).height()
        while end < len(self._heights) and below - max(above, 0) < height:
            below += self.message(end).height()
            end += 1
        return range(first, end)

    def _drop_distant(self, shown: range) -> None:
        if len(self.messages) > KEPT_WIDGETS + len(shown):
            by_distance = sorted(self.messages, key=lambda index: abs(index - shown.start))
            for index in by_distance[KEPT_WIDGETS + len(shown) :]:
                if not self.messages[index].in_use:
                    self._drop(index)

    def _drop(self, index: int) -> None:
        message = self.messages.pop(index)
        self._fitted.discard(index)
        if message.holds_focus:
            self.setFocus()
        message.leave()
        message.hide()
        message.deleteLater()

    def focusNextPrevChild(self, forward: bool) -> bool:
        """Tab reads on through the chat, whichever order the widgets were made in."""
        focus = self.window().focusWidget()
        for index, message in list(self.messages.items()):
            beside = index + (1 if forward else -1)
            if focus and message.isAncestorOf(focus) and 0 <= beside < len(self._heights):
                self.message(beside)
        self.arrange()
        self.order_tab_stops()
        return super().focusNextPrevChild(forward)

    def order_tab_stops(self) -> None:
        stops = [stop for _, message in sorted(self.messages.items()) for stop in _stops(message)]
        for before, after in pairwise([self, *stops, self._to_end]):
            self.setTabOrder(before, after)

    def _hold(self) -> None:
        self.following = False

    def _keep_in_view(self, widget: QWidget, y: int) -> None:
        for index, message in list(self.messages.items()):
            if message is widget or message.isAncestorOf(widget):
                inside = widget.mapTo(message, QPoint(0, y)).y()
                at = self._tops[index] + inside - self.verticalScrollBar().value()
                wanted = min(max(at, 0), self.viewport().height() - 32)
                if wanted != at:
                    self.following = False
                    self._arrange_around(index, inside - wanted)

    def _show_focus(self, old: QWidget | None, new: QWidget | None) -> None:
        if new and self.viewport().isAncestorOf(new) and new.visibleRegion().isEmpty():
            self._keep_in_view(new, 0)


def _stops(message: MessageView) -> list[QWidget]:
    """Its focusable widgets, in reading order."""
    stops = [
        widget
        for widget in message.findChildren(QWidget)
        if widget.focusPolicy() & Qt.FocusPolicy.TabFocus and not widget.focusProxy()
    ]
    return sorted(stops, key=lambda stop: _reading_order(stop, message))


def _reading_order(stop: QWidget, message: MessageView) -> tuple[int, int]:
    corner = stop.mapTo(message, QPoint())
    in_footer = isinstance(stop.parentWidget(), Footer)  # whose buttons differ in height
    return message.height() if in_footer else corner.y(), corner.x()
