"""A tool call in a reply: the card that asks for permission, and the folded card that records it.

Names, arguments and results come from a model or a server, so they are only ever shown as text.
"""

import json
from functools import partial

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QWidget

from app.assistant.turn import Asking, arguments_of
from app.i18n import _
from app.messages import ToolCall, ToolResult, fenced
from app.ui.background import delayed
from app.ui.controls import STRETCH, ElidedLabel, IconLabel, Label, button, menu_text, row, styled
from app.ui.transcript.parts import Disclosure
from app.ui.transcript.prose import Prose
from app.ui.transcript.shared import Shared

PADDING = 14
NAME_CHARS, PREVIEW_CHARS = 48, 200
# The second click of a double click must not answer the next card, which opens in the same place.
ARMING_MS = 400


def shown_arguments(call: ToolCall, indent: int | None = 2) -> str:
    """As they would be sent, with every invisible or reordering character written as an escape."""
    arguments = arguments_of(call)
    if arguments is None:
        return call.arguments
    return _visible(json.dumps(arguments, indent=indent, ensure_ascii=False))


def _visible(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)


def _one_line(text: str, most: int) -> str:
    return _visible(" ".join(text[:most].split())) + ("…" if len(text) > most else "")


class _Section:
    """A caption, and below it text that can be selected."""

    def __init__(self, shared: Shared, name: str, parent: QWidget) -> None:
        self._caption = Label(name, "caption")
        self._caption.setParent(parent)
        self._prose = Prose(shared, name, parent, verbatim=True)

    def show_text(self, text: str) -> None:
        # Even verbatim prose takes a fence for markup, and would hide that line.
        has_fence = any(line.lstrip().startswith(("```", "~~~")) for line in text.splitlines())
        self._prose.set_text(fenced(text) if has_fence else text)
        self._prose.setAccessibleDescription(text)
        for widget in (self._caption, self._prose):
            widget.setVisible(bool(text))

    def fit(self, y: int, width: int) -> int:
        if self._prose.isHidden():
            return y
        self._caption.setGeometry(PADDING, y, width - 2 * PADDING, 18)
        self._prose.move(PADDING, y + 20)
        return y + 20 + self._prose.fit(width - 2 * PADDING) + 10


class CallCard(QWidget):
    def __init__(self, shared: Shared, parent: QWidget) -> None:
        super().__init__(parent)
        styled(self, "card")
        self._shared = shared
        self._shown: tuple[ToolCall, ToolResult | None, bool] | None = None
        self._header = QWidget(self)
        self._fold = Disclosure(shared.themes, self._header)
        self._warning = IconLabel(shared.themes, "warning", "warning", 15)
        self._preview = ElidedLabel(kind="caption")
        layout = row(self._fold, self._warning, self._preview, margins=(8, 6, PADDING, 6))
        layout.setStretchFactor(self._preview, 1)
        self._header.setLayout(layout)
        self._arguments = _Section(shared, _("Arguments"), self)
        self._result = _Section(shared, _("Result"), self)
        self._fold.clicked.connect(self._toggle)

    def show_call(self, call: ToolCall, result: ToolResult | None, is_live: bool) -> None:
        if (call, result, is_live) != self._shown:
            self._shown = call, result, is_live
            self._show(self._fold.unfolded)

    def fit(self, width: int) -> int:
        y = self._header.sizeHint().height()
        self._header.resize(width, y)
        if self._fold.unfolded:
            y = self._result.fit(self._arguments.fit(y + 2, width), width) + 2
        self.resize(width, y)
        return y

    def _show(self, unfolded: bool) -> None:
        assert self._shown
        call, result, is_live = self._shown
        problem = result.text if result and result.failed else ""
        if result:
            label = _("Tried {tool}") if result.failed else _("Used {tool}")
        elif is_live:
            label = _("Calling {tool}")
        else:
            label, problem = _("Tried {tool}"), _("The reply was interrupted before a result came.")
        label = label.format(tool=_one_line(call.name, NAME_CHARS))
        self._fold.set_state(menu_text(label), unfolded)
        self._warning.setVisible(bool(problem))
        preview = "" if unfolded and result else problem or shown_arguments(call, indent=None)
        self._preview.setText(_one_line(preview, PREVIEW_CHARS))
        self._arguments.show_text(shown_arguments(call) if unfolded else "")
        self._result.show_text((result.text or _("(empty)")) if unfolded and result else "")

    def _toggle(self) -> None:
        self._show(not self._fold.unfolded)
        self._shared.interacted.emit()
        self._shared.resized.emit()


class PermissionCard(QWidget):
    """It never takes the focus, so a key that was meant for the composer cannot answer it."""

    def __init__(self, shared: Shared, asking: Asking, parent: QWidget) -> None:
        super().__init__(parent)
        styled(self, "info")
        self.asking = asking
        question = _("Run “{tool}” from {server}?").format(
            tool=_one_line(asking.tool.name, 200), server=asking.tool.server.config.name
        )
        self.setAccessibleName(question)
        self._icon = IconLabel(shared.themes, "tool", "accent")
        self._question = Label(question, "strong", wrap=True)
        self._arguments = _Section(shared, _("Arguments"), self)
        self._arguments.show_text(shown_arguments(asking.call))
        decide = partial(shared.call_decided.emit, asking)
        self._buttons = QWidget(enabled=False)
        self._buttons.setLayout(
            row(
                button(_("Allow once"), lambda: decide("once"), "primary"),
                button(_("Always allow this tool"), lambda: decide("always")),
                button(_("Deny"), lambda: decide("deny")),
                STRETCH,
            )
        )
        for widget in (self._icon, self._question, self._buttons):
            widget.setParent(self)
        self._icon.move(PADDING, PADDING)
        delayed(self, ARMING_MS, self._arm).start()

    def fit(self, width: int) -> int:
        left = PADDING + self._icon.width() + 8
        across = width - left - PADDING
        height = max(self._question.heightForWidth(across), self._icon.height())
        self._question.setGeometry(left, PADDING, across, height)
        y = self._arguments.fit(PADDING + height + 10, width)
        self._buttons.move(PADDING, y + 2)
        self._buttons.resize(QSize(width - 2 * PADDING, self._buttons.sizeHint().height()))
        self.resize(width, y + 2 + self._buttons.height() + PADDING)
        return self.height()

    def _arm(self) -> None:
        self._buttons.setEnabled(True)
