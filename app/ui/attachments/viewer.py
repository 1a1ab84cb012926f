"""A look inside an attachment: what the model gets of it, and its size in tokens."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QDialog, QLayout, QPlainTextEdit, QTabBar, QWidget

from app.engine.events import Excerpt
from app.engine.text.passages import labelled
from app.i18n import _, ngettext
from app.messages import Attachment, File, Image
from app.ui.attachments.chips import left_out
from app.ui.attachments.thumbnail import Thumbnail, picture_size
from app.ui.controls import STRETCH, ElidedLabel, IconButton, Label, button, column, row, styled
from app.ui.theme import Themes, mono_font

PART_CHARS = 100_000  # laying out much more at once would freeze the window
LARGEST_PICTURE = QSize(720, 480)


class AttachmentViewer(QDialog):
    def __init__(
        self, themes: Themes, attachment: Attachment, excerpt: Excerpt | None, parent: QWidget
    ) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle(attachment.name)
        self._attachment, self._excerpt = attachment, excerpt
        self._size = Label(_("Counting tokens…"), "muted", wrap=True)
        self._footer = row(STRETCH, button(_("Close"), self.reject))
        layout = column(ElidedLabel(attachment.name, "title"), self._size, spacing=4, margins=20)
        if told := left_out(attachment, excerpt):
            note = styled(Label("\n".join(told), wrap=True), "notice")
            note.setMargin(10)
            layout.addSpacing(8)
            layout.addWidget(note)
        layout.addSpacing(8)
        if isinstance(attachment, File):
            layout.addLayout(self._document(themes, attachment), 1)
            self.resize(820, 640)
        else:
            layout.addLayout(self._picture(themes, attachment), 1)
            self.setMinimumWidth(max(420, layout.minimumSize().width()))
        layout.addSpacing(8)
        layout.addLayout(self._footer)
        self.setLayout(layout)

    def show_size(self, attachment: Attachment, tokens: int | None, limit: int) -> None:
        """`tokens` is None if no model can say."""
        if attachment != self._attachment:
            return
        if tokens is None:
            text = _("Load a model to see its size in tokens.")
        elif not tokens:
            text = _("This model cannot see pictures.")
        elif self._excerpt:
            text = _("The passages take {part:,} tokens, and the whole about {tokens:,}.")
        elif tokens > limit:
            text = _("About {tokens:,} tokens. The model’s context holds {limit:,}.")
        else:
            text = ngettext("{tokens:,} token", "{tokens:,} tokens", tokens)
        part = self._excerpt.tokens if self._excerpt else 0
        self._size.setText(text.format(tokens=tokens, limit=limit, part=part))

    def _picture(self, themes: Themes, picture: Image) -> QLayout:
        if (size := picture_size(picture)) is None:
            return row(Label(_("This picture is damaged and cannot be shown."), "danger"))
        size.scale(size.boundedTo(LARGEST_PICTURE), Qt.AspectRatioMode.KeepAspectRatio)
        shown = Thumbnail(picture, size.expandedTo(QSize(1, 1)), themes.current.radius)
        shown.setAccessibleName(picture.name)
        return row(STRETCH, shown, STRETCH, spacing=0)

    def _document(self, themes: Themes, file: File) -> QLayout:
        self._texts = [file.text]
        self._tabs = QTabBar(expanding=False)
        self._tabs.setAccessibleName(_("Text to show"))
        if self._excerpt and self._excerpt.spans:
            self._texts.insert(0, labelled(file, self._excerpt.spans))
            self._tabs.addTab(_("Passages"))
        self._tabs.addTab(_("Whole document"))
        self._text = styled(QPlainTextEdit(readOnly=True, tabChangesFocus=True), "field")
        self._text.setAccessibleName(_("Text of the attachment"))
        if not file.pages:  # it may be code or a table
            self._text.setFont(mono_font(themes.current.small_font_size))
        self._place = Label(kind="caption")
        self._back = IconButton(themes, "chevron-left", _("Previous part"))
        self._on = IconButton(themes, "chevron-right", _("Next part"))
        for place, widget in enumerate((self._back, self._place, self._on)):
            self._footer.insertWidget(place, widget)
            widget.setParent(self)
        self._back.clicked.connect(self._show_previous)
        self._on.clicked.connect(self._show_next)
        self._tabs.currentChanged.connect(self._show_first)
        self._show_first()
        return column(row(self._tabs, STRETCH), self._text) if self._texts[1:] else row(self._text)

    def _show_first(self) -> None:
        self._show_part(0)

    def _show_previous(self) -> None:
        self._show_part(self._part - 1)

    def _show_next(self) -> None:
        self._show_part(self._part + 1)

    def _show_part(self, part: int) -> None:
        text = self._texts[self._tabs.currentIndex()]
        self._part, parts = part, -(-len(text) // PART_CHARS)
        self._text.setPlainText(text[part * PART_CHARS : (part + 1) * PART_CHARS])
        self._place.setText(_("Part {part} of {parts}").format(part=part + 1, parts=parts))
        self._back.setEnabled(part > 0)
        self._on.setEnabled(part + 1 < parts)
        for widget in (self._back, self._place, self._on):
            widget.setVisible(parts > 1)
