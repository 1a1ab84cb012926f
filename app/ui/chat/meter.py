"""The context meter: a ring, the tokens used of the limit, and what is left out to fit."""

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from app import wording
from app.i18n import _, ngettext
from app.ui.controls import ElidedLabel, Label, plain_tip, row
from app.ui.state.context import Usage
from app.ui.theme import Themes

NEARLY_FULL = 0.85


def _brief(tokens: int) -> str:
    if tokens < 1000:
        return str(tokens)
    return f"{tokens / 1000:.1f}k" if tokens < 10_000 else f"{tokens / 1000:,.0f}k"


def _left_out(usage: Usage) -> str:
    """In a few words, to stand beside the ring."""
    count = len(usage.excerpts)
    documents = ngettext("{count} document read in part", "{count} documents read in part", count)
    messages = ngettext("{count} message left out", "{count} messages left out", usage.dropped)
    pictures = ngettext("{count} picture not seen", "{count} pictures not seen", usage.unseen)
    told = (documents, count), (pictures, usage.unseen), (messages, usage.dropped)
    return "".join(f"{text.format(count=count)}  ·  " for text, count in told if count)


def _explain(usage: Usage) -> str:
    if usage.tokens > usage.limit:
        text = _("Too long: this message needs {tokens:,} of the model’s {limit:,} tokens.")
    elif usage.dropped:
        text = ngettext(
            "This chat uses {tokens:,} of the model’s {limit:,} tokens of context, with its oldest "
            "message left out.",
            "This chat uses {tokens:,} of the model’s {limit:,} tokens of context, with its oldest "
            "{dropped} messages left out.",
            usage.dropped,
        )
    else:
        text = _("This chat uses {tokens:,} of the model’s {limit:,} tokens of context.")
    cut = (wording.only_part(file.name, excerpt) for file, excerpt in usage.excerpts)
    unseen = [_("This model cannot see the chat’s pictures.")] if usage.unseen else []
    return "\n".join([text.format(**usage._asdict()), *cut, *unseen])


class _Ring(QWidget):
    def __init__(self, themes: Themes) -> None:
        super().__init__()
        self._themes = themes
        self.share = 0.0
        self.setFixedSize(QSize(16, 16))

    def paintEvent(self, event: QPaintEvent) -> None:
        theme = self._themes.current
        colour = theme.accent if self.share < NEARLY_FULL else theme.warning
        ring = QRectF(2, 2, 12, 12)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(theme.border_strong), 2.2))
            painter.drawEllipse(ring)
            pen = QPen(QColor(theme.danger if self.share > 1 else colour), 2.2)
            pen.setCapStyle(Qt.PenCapStyle.RoundCap)
            painter.setPen(pen)
            painter.drawArc(ring, 90 * 16, -round(min(self.share, 1) * 360 * 16))


class ContextMeter(QWidget):
    def __init__(self, themes: Themes) -> None:
        super().__init__()
        self._ring = _Ring(themes)
        self._label = Label(kind="caption")
        self._left_out = ElidedLabel(kind="caption")
        self.setAccessibleName(_("Context used"))
        self.setLayout(row(self._left_out, self._label, 6, self._ring, spacing=0))
        self.hide()

    def show_usage(self, usage: Usage | None) -> None:
        self.setVisible(usage is not None)
        if usage:
            fits = usage.tokens <= usage.limit
            text = "{tokens} / {limit}" if fits else _("Too long: {tokens} / {limit}")
            self._label.setText(text.format(tokens=_brief(usage.tokens), limit=_brief(usage.limit)))
            self._left_out.setText(_left_out(usage) if fits else "")
            self._ring.share = usage.tokens / usage.limit
            self._ring.update()
            self.setToolTip(plain_tip(_explain(usage)))
            self.setAccessibleDescription(_explain(usage))
