"""LaTeX as vector pictures, typeset by ziamath away from the UI thread."""

import logging
import re
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple
from xml.etree import ElementTree

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtSvg import QSvgRenderer

from app.ui.transcript.markdown.spans import Span

EM = 100  # the font size of every picture
KEPT = 2000
# ziamath's time doubles with each level of nesting. This many units take about a second.
WORK_LIMIT = 2000
_NOT_IN_THE_FONT = re.compile(r"[\u0530-\u1cff\u2e80-\U0001d3ff\U0001d800-\U0010ffff]")

_log = logging.getLogger(__name__)
_Key = tuple[str, bool, str]


class Picture(NamedTuple):
    renderer: QSvgRenderer
    width: float  # all three in ems
    ascent: float
    descent: float


class Formulas(QObject):
    """A formula is shown as its source until it is typeset, and for good if it cannot be."""

    typeset = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._pictures: dict[_Key, Picture | None] = {}
        self._jobs: dict[_Key, Future[str | None]] = {}
        pool = self._pool = ThreadPoolExecutor(1, "formulas")
        self.destroyed.connect(lambda: pool.shutdown(wait=False, cancel_futures=True))
        self._timer = QTimer(self, interval=40)
        self._timer.timeout.connect(self._collect)

    def picture(self, span: Span, colour: str) -> Picture | None:
        key = _key(span, colour)
        if key not in self._pictures and key not in self._jobs:
            self._jobs[key] = self._pool.submit(_to_svg, *key)
            if not self._timer.isActive():
                self._timer.start()
        return self._pictures.get(key)

    def is_pending(self, span: Span, colour: str) -> bool:
        return _key(span, colour) in self._jobs

    def _collect(self) -> None:
        done = [key for key, job in self._jobs.items() if job.done()]
        for key in done:
            svg = self._jobs.pop(key).result()
            self._pictures[key] = _picture(svg) if svg else None
        if done:
            self.typeset.emit()
        if not self._jobs:
            self._timer.stop()
            for key in list(self._pictures)[:-KEPT]:
                del self._pictures[key]


def _key(span: Span, colour: str) -> _Key:
    return span.tex, span.kind == "display_maths", colour


def _to_svg(tex: str, display: bool, colour: str) -> str | None:
    from ziamath.config import config
    from ziamath.tex import tex2mml
    from ziamath.zmath import Latex

    if _NOT_IN_THE_FONT.search(tex):
        return None
    config.svg2 = False  # Qt draws no <symbol>
    tex = re.sub(r"(?<!\\)%", r"\\%", tex)  # in a reply it is a percentage, not a comment
    try:
        if _work(ElementTree.fromstring(tex2mml(tex))) > WORK_LIMIT:
            return None
        return str(Latex(tex, size=EM, inline=not display, color=colour).svg())
    except Exception:  # noqa: BLE001  (bad LaTeX raises anything from IndexError to AssertionError)
        _log.debug("A formula could not be typeset", exc_info=True)
        return None


def _work(element: ElementTree.Element) -> int:
    fenced = any(child.get("fence") for child in element)
    grouping = element.tag.endswith(("math", "mrow", "mtr", "mtd")) and not fenced
    return max(sum(map(_work, element)) * (1 if grouping else 2), 1)


def _picture(svg: str) -> Picture | None:
    renderer = QSvgRenderer(svg.encode())
    box = renderer.viewBoxF()  # the baseline is at y = 0
    if "<path" not in svg or not renderer.isValid() or box.isEmpty():
        return None
    return Picture(renderer, box.width() / EM, -box.top() / EM, box.bottom() / EM)
