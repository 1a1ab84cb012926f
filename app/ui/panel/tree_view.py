"""A round's tree of guesses. Its boxes keep one size and one grid, whatever the round holds."""

from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QMouseEvent, QPen

from app.engine.events import HIDDEN_TOKEN, Round
from app.i18n import _
from app.ui.panel import words
from app.ui.panel.drawing import CENTRE, MEDIUM, SMALL, Drawn, Sketch, Style, pen, width_of
from app.ui.panel.player import Step
from app.ui.panel.tree_layout import GAP, Cell, lay_out, lay_out_whole, own_row
from app.ui.theme import Theme, Themes

BOX_HEIGHT = 36
LANE = BOX_HEIGHT + 8
_TOP = 4
_GUTTER = 14  # holds the line that comes down from the reply's text
_COLUMN_GAP = 10
_NARROWEST_COLUMN = 72 + _COLUMN_GAP
_DIMMED = 0.3


class NodeLook(NamedTuple):
    """Each state has its own words and outline, as well as its colours."""

    note: str
    fill: str | None
    outline: QPen | None
    ink: str
    note_ink: str
    edge: QPen


class TreeView(Drawn):
    handled = Signal()  # the user is looking into this round, so it should stay

    def __init__(self, themes: Themes) -> None:
        super().__init__(themes, _("Tree of guesses"))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.boxes: dict[int, QRectF] = {}  # by row
        self.folded = 0  # how many guesses have no box
        self._cells: dict[int, Cell] = {}
        self._round: Round | None = None
        self._step = Step.KEEP
        self._whole = False
        self._room = QSize()
        self._lit: int | None = None

    def show_round(self, round_: Round | None, step: Step, whole: bool, room: QSize) -> None:
        """`whole`: nothing is folded, and the view grows beyond `room` instead."""
        if (round_, whole, room) != (self._round, self._whole, self._room):
            self._round, self._whole, self._room = round_, whole, room
            self._lay_out()
            if self._lit is not None:
                self._lit = None
                self.show_tip("", QPointF())
        self._step = step
        self.redraw()

    def compose(self, sketch: Sketch, theme: Theme) -> None:
        if (round_ := self._round) is None:
            return
        own, lit = own_row(round_) if self.boxes else 0, self._lit_rows()
        # The model's own token appears with the last step, unless it had been guessed.
        rows = [r for r in self.boxes if r < len(round_.nodes) or self._step is Step.KEEP]
        looks = {row: self._look(round_, row, own, theme) for row in rows}
        for row in sorted(rows, key=lambda row: looks[row].edge.widthF()):
            sketch.opacity = 1.0 if row in lit else _DIMMED
            sketch.line(self._edge(row), looks[row].edge, radius=5)
        for row, look in looks.items():
            sketch.opacity = 1.0 if row in lit else _DIMMED
            box = self.boxes[row]
            sketch.box(box.adjusted(0.5, 0.5, -0.5, -0.5), look.fill, look.outline, 7)
            (name, style), x, room = self._name(round_, row), box.center().x(), box.width() - 4
            sketch.text(name, x, box.top() + 11, look.ink, style, CENTRE, room)
            sketch.text(look.note, x, box.top() + 25, look.note_ink, SMALL, CENTRE, room)
        if self._step is Step.KEEP and round_.rows <= own < len(round_.nodes) and not self._whole:
            self._point_out_missed(sketch, theme, self.boxes[own])
        sketch.opacity = 1.0
        if self.hasFocus() and self._lit is not None:
            sketch.box(self.boxes[self._lit].adjusted(-2, -2, 2, 2), None, pen(theme.text), 9)

    def explain(self, pointer: QPointF | None) -> str:
        under = (row for row, box in self.boxes.items() if pointer and box.contains(pointer))
        return self._light(next(under, None))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.handled.emit()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._light(None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        way = {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}.get(Qt.Key(event.key()))
        if way is None or not self.boxes:
            event.ignore()
            return
        self.handled.emit()
        rows = sorted(self.boxes)
        row = rows[0 if self._lit is None else (rows.index(self._lit) + way) % len(rows)]
        self.show_tip(self._light(row), self.boxes[row].center())

    def _lay_out(self) -> None:
        round_, width = self._round, self._room.width() - _GUTTER + _COLUMN_GAP - 6
        columns = max(2, width // _NARROWEST_COLUMN)
        lanes, pitch = max(2, (self._room.height() - _TOP + 6) // LANE), width // columns
        self._cells, self.folded = {}, 0
        if round_ is not None and round_.nodes:
            self._cells = lay_out_whole(round_) if self._whole else lay_out(round_, columns, lanes)
            self.folded = sum(row not in self._cells for row in range(1, len(round_.nodes)))
        self.boxes = {
            row: QRectF(
                _GUTTER + pitch * cell.column,
                _TOP + LANE * cell.lane,
                pitch - _COLUMN_GAP,
                BOX_HEIGHT,
            )
            for row, cell in self._cells.items()
        }
        right = max((box.right() for box in self.boxes.values()), default=0)
        bottom = max((box.bottom() for box in self.boxes.values()), default=0)
        self.setMinimumSize(QSize(int(right) + 4, int(bottom) + 4) if self._whole else QSize(0, 0))

    def _name(self, round_: Round, row: int) -> tuple[str, Style]:
        aside = Style(italic=True)
        if row == GAP:
            folded = sum(each not in self._cells for each in round_.path[1:])
            return _("{count} more").format(count=folded), aside
        if row == len(round_.nodes):
            is_end = round_.written > len(round_.tokens)
            return (_("the end"), aside) if is_end else (words.as_word(round_.own_label), MEDIUM)
        if round_.nodes[row].token == HIDDEN_TOKEN:
            return _("hidden"), aside
        return words.as_word(round_.nodes[row].label), MEDIUM

    def _look(self, round_: Round, row: int, own: int, theme: Theme) -> NodeLook:
        text, muted, accent = theme.text, theme.muted, theme.accent
        thin, thick = pen(theme.border_strong), pen(accent, 2)
        dashed = pen(theme.faint, dashed=True)
        if self._step is Step.GUESS:
            chance = "" if row == GAP else _("{chance} likely")
            chance = chance.format(chance=words.percent(round_.nodes[row].path_p))
            return NodeLook(chance, None, thin, text, muted, thin)
        if self._step is Step.KEEP and row == own:
            outline = pen(accent, 1.4, dashed=round_.rows <= row < len(round_.nodes))
            return NodeLook(_("+ its own"), theme.accent_soft, outline, text, text, thick)
        if row >= round_.rows:
            return NodeLook(_("unchecked"), None, dashed, muted, muted, dashed)
        if self._step is Step.CHECK:
            return NodeLook(_("checking"), None, pen(accent, 1.4), text, accent, pen(accent, 1.2))
        if row == GAP or row in round_.path:
            return NodeLook(_("✓ right"), accent, None, theme.on_accent, theme.on_accent, thick)
        return NodeLook(_("× wrong"), theme.bubble, None, muted, muted, thin)

    def _edge(self, row: int) -> list[tuple[float, float]]:
        box, cell = self.boxes[row], self._cells[row]
        end = box.left(), box.center().y()
        trunk = box.left() - (_COLUMN_GAP / 2 if cell.column else _GUTTER - 5)
        if cell.parent == 0:
            return [(trunk, 0), (trunk, end[1]), end]
        parent = self.boxes[cell.parent]
        start = parent.right(), parent.center().y()
        if cell.column:
            return [start, (trunk, start[1]), (trunk, end[1]), end]
        # Back to the start of the next line, under all of this one.
        siblings = (self.boxes[r] for r, each in self._cells.items() if each.parent == cell.parent)
        under, turn = min(each.top() for each in siblings) - 4, start[0] + 5
        return [start, (turn, start[1]), (turn, under), (trunk, under), (trunk, end[1]), end]

    def _point_out_missed(self, sketch: Sketch, theme: Theme, box: QRectF) -> None:
        """Beside it, where there is room. The step's story says the same."""
        lines = _("right, but\nnot checked").splitlines()
        if box.right() + 7 + max(map(width_of, lines)) <= self._room.width():
            for line, y in zip(lines, (11, 25), strict=False):
                sketch.text(line, box.right() + 7, box.top() + y, theme.muted)

    def _lit_rows(self) -> set[int]:
        """A row attends only to itself and its ancestors."""
        if (row := self._lit) is None:
            return set(self._cells)
        rows = set()
        while row:
            rows.add(row)
            row = self._cells[row].parent
        return rows

    def _light(self, row: int | None) -> str:
        details = "" if row is None or self._round is None else _details(self._round, row)
        if row != self._lit:
            self._lit = row
            self.setAccessibleDescription(details)
            self.redraw()
        return details


def _details(round_: Round, row: int) -> str:
    if row == GAP:
        return _("More right guesses than there is room for. Unfold the tree to see them.")
    if row == len(round_.nodes):
        return _("“{token}”: the model’s own token, at position {position}.").format(
            token=words.readable(round_.own_label), position=round_.position + len(round_.path)
        )
    node = round_.nodes[row]
    if node.token == HIDDEN_TOKEN:
        verdict = _("A wrong guess from another chat’s text, so its words are hidden.")
    elif row in round_.path or (row == own_row(round_) and row < round_.rows):
        verdict = _("“{token}”: checked, and right.")
    elif row < round_.rows:
        verdict = _("“{token}”: checked, and wrong.")
    elif row == own_row(round_):
        verdict = _("“{token}”: right, but not checked.")
    else:
        verdict = _("“{token}”: not checked.")
    lines = (
        verdict,
        _("Guessed from: {sources}"),
        _("Chance of being kept: {path_p}"),
        _("Chance if the token before it is right, p: {p}"),
        _("The source’s own confidence, q: {q}"),
        _("Row {row}, position {position} (P+{depth})"),
    )
    return "\n".join(lines).format(
        token=words.readable(node.label),
        sources=", ".join(words.source(code).name for code in (node.source, *node.agreeing)),
        path_p=words.percent(node.path_p),
        p=words.percent(node.p),
        q=words.percent(node.q),
        row=row,
        position=round_.position + node.depth,
        depth=node.depth,
    )
