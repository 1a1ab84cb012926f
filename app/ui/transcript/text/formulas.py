"""Typesets LaTeX with mathra, as vector pictures and as speech."""

import re
from functools import cache, lru_cache
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mathra
from PySide6.QtCore import QLocale
from PySide6.QtGui import QColor, QFont, QFontMetricsF
from PySide6.QtSvg import QSvgRenderer

from app.ui.transcript.text.latex import with_known_commands, with_styled_letters

EM = 1000  # mathra's units
LARGEST_EMS = 400  # of width or height
SYSTEM_TEXT_SIZE = 900  # system fonts look larger than the maths font
AXIS_HEIGHT, BAR_WIDTH = 258, 40  # arrays are centred on the axis

# mathra cannot use another font for letters that its own lacks. Each run of them is typeset as
# one marker and enough fillers to make up its width, and these glyphs are then replaced by text.
_FILLER = "ʃ"  # narrow and tall
_MARKERS = [letter for letter in map(chr, range(0x250, 0x2A9)) if letter != _FILLER]
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+(?:[ 0-9,.:]+[^\x00-\x7f]+)*")
_HAS_BARS = re.compile(r"\\begin\{(?:array|tabular)\}[^{]*\{(?:[^{}]|\{[^{}]*\})*\|")
_PLACE = re.compile(r"translate\((\S+) (\S+)\) scale\((\S+)\)")


class Picture(NamedTuple):
    renderer: QSvgRenderer
    width: float  # all three in ems
    ascent: float
    descent: float


class _Run(NamedTuple):
    text: str
    bold: bool
    centre: float  # from the marker's origin


class _Rectangle(NamedTuple):
    element: Element
    x: float
    y: float  # of its bottom
    width: float
    height: float


def typeset(tex: str, display: bool, ink: str, font: QFont) -> Picture | None:
    """None if it is not valid LaTeX. `font` draws the letters that mathra's font lacks."""
    runs: dict[str, _Run] = {}  # by the glyph of their marker
    try:
        tex = with_styled_letters(
            with_known_commands(tex), lambda bold: _with_stand_ins(bold, font, True, runs)
        )
        tex = _with_stand_ins(tex, font, False, runs)
        svg = _parse(mathra.tex_to_svg(tex, display=display, strict=True))
    except ValueError:
        return None
    _, top, width, height = (float(number) / EM for number in svg.attrib["viewBox"].split())
    drawing = svg.find("g")
    if drawing is None or not len(drawing) or not all(0 < n < LARGEST_EMS for n in (width, height)):
        return None
    if _HAS_BARS.search(tex):
        _move_column_bars(drawing)
    if runs:
        _write_runs(drawing, runs, font)
    _colour(drawing, ink)
    svg[:] = [*svg.findall("defs"), drawing]  # without the title and the invisible text
    renderer = QSvgRenderer(ElementTree.tostring(svg))
    return Picture(renderer, width, -top, height + top) if renderer.isValid() else None


@lru_cache(maxsize=2000)
def speech(tex: str) -> str | None:
    """What a screen reader should say, such as "a over b", in the system's language."""
    system = QLocale().name().partition("_")[0]
    codes = (language["code"] for language in mathra.locales())
    locale = next((code for code in codes if code.partition("-")[0] == system), "en")
    try:
        result = mathra.render(with_known_commands(tex), locale)
    except ValueError:
        return None
    # Strict mode would also refuse letters that the font lacks, which is rule E-REC-8.
    valid = all(warning["rule"] == "E-REC-8" for warning in result["warnings"])
    return result["speech"] if valid else None


def _parse(svg: str) -> Element:
    svg = re.sub(r"<metadata>.*</metadata>", "", svg, flags=re.DOTALL)
    try:
        return ElementTree.fromstring(re.sub(r' xmlns="[^"]*"', "", svg, count=1))
    except ElementTree.ParseError as error:
        raise ValueError(error) from error


def _with_stand_ins(tex: str, font: QFont, bold: bool, runs: dict[str, _Run]) -> str:
    font = QFont(font)
    font.setPixelSize(100)
    font.setBold(bold)
    metrics = QFontMetricsF(font)

    def stand_in(text: str) -> str:
        marker = next((m for m in _MARKERS if m not in tex and _glyph(m)[0] not in runs), None)
        if marker is None:
            raise ValueError("There are more runs of text than markers")
        (glyph, marker_width), filler_width = _glyph(marker), _glyph(_FILLER)[1]
        width = metrics.horizontalAdvance(text) * SYSTEM_TEXT_SIZE / 100
        fillers = max(round((width - marker_width) / filler_width + 0.3), 1)
        runs[glyph] = _Run(text, bold, (marker_width + fillers * filler_width) / 2)
        return marker + _FILLER * fillers

    def replace(match: re.Match[str]) -> str:
        """Spaces and digits between two foreign letters join their run, to keep its direction."""
        text = match[0]
        foreign = [n for n, letter in enumerate(text) if _is_foreign(letter)]
        if not foreign:
            return text
        first, last = foreign[0], foreign[-1] + 1
        if first == 0 and tex.endswith(("_", "^"), 0, match.start()):
            return f"{{{stand_in(text[:last])}}}{text[last:]}"
        return text[:first] + stand_in(text[first:last]) + text[last:]

    return _NOT_ASCII.sub(replace, tex)


@cache
def _is_foreign(letter: str) -> bool:
    if "\u2e80" <= letter <= "\ud7ff":  # the font has a few of these, which would not match
        return True
    try:
        mathra.tex_to_svg(f"\\text{{{letter}}}", strict=True)
    except ValueError:
        return not letter.isascii()
    return False


@cache
def _glyph(letter: str) -> tuple[str, float]:
    """Its name in mathra's SVG, and its width."""
    svg = _parse(mathra.tex_to_svg(letter))
    return _glyph_name(svg.findall("g/use")[0]), float(svg.attrib["viewBox"].split()[2])


def _glyph_name(element: Element) -> str:
    return element.get("href", "").rpartition("-")[2]


def _write_runs(drawing: Element, runs: dict[str, _Run], font: QFont) -> None:
    kept, in_run = [], False
    for element in drawing:
        name = _glyph_name(element)
        if in_run and name == _glyph(_FILLER)[0]:
            continue
        in_run = name in runs
        kept.append(_text(element, runs[name], font) if in_run else element)
    drawing[:] = kept


def _text(marker: Element, run: _Run, font: QFont) -> Element:
    place = _PLACE.match(marker.get("transform", ""))
    x, y, scale = place.groups() if place else (marker.get("x"), marker.get("y"), "1")
    attributes = {
        "transform": f"translate({x} {y}) scale({scale} -{scale})",  # the drawing's y points up
        "x": str(run.centre),
        "text-anchor": "middle",
        "font-family": font.family(),
        "font-size": str(SYSTEM_TEXT_SIZE),
        "font-weight": "bold" if run.bold else "normal",
        "fill": marker.get("fill", "currentColor"),
    }
    text = Element("text", attributes)
    text.text = run.text
    return text


def _move_column_bars(drawing: Element) -> None:
    """mathra 1.5.0 misplaces the bar between an array's columns.

    It draws one rectangle a row. Their heights are right, but they start from the array's baseline
    instead of its top, and each is lowered twice by the rows above it.
    """
    rectangles = [
        _Rectangle(each, *(float(each.attrib[key]) for key in ("x", "y", "width", "height")))
        for each in drawing.findall("rect")
    ]
    level = [each for each in rectangles if each.width > each.height]
    upright = [each for each in rectangles if 0 < each.width <= BAR_WIDTH < each.height]
    bars: list[list[_Rectangle]] = []
    for part in upright:
        if any(part.y == line.y and line.x - 1 < part.x < line.x + line.width for line in level):
            continue  # a side of a \boxed
        last = bars[-1][-1] if bars else None
        if last and last.x == part.x and abs(last.y - last.height - part.height - part.y) < 1:
            bars[-1].append(part)
        else:
            bars.append([part])
    for first, *rest in bars:
        height = first.height + sum(part.height for part in rest)
        axis = first.y + first.height + AXIS_HEIGHT * first.width / BAR_WIDTH
        first.element.attrib.update(y=str(axis - height / 2), height=str(height))
        for part in rest:
            drawing.remove(part.element)


def _colour(drawing: Element, ink: str) -> None:
    r"""Colours from \color keep their hue, and are made readable on the theme's background."""
    light_ink = QColor(ink).lightnessF() > 0.5
    for element in drawing.iter():
        for key in ("fill", "stroke"):
            name = element.get(key, "none")
            if name == "none":
                continue
            colour = QColor(name)
            if not colour.isValid() or name.lower() in ("black", "white"):
                colour = QColor(ink)
            elif light_ink:
                lightness = max(colour.lightnessF(), 0.7)
                colour.setHslF(colour.hslHueF(), colour.hslSaturationF(), lightness)
            element.set(key, colour.name())
            size = (float(element.get(side, 0)) for side in ("width", "height"))
            if min(size) > EM / 4 and name != "currentColor":  # the ground of a \colorbox
                element.set("fill-opacity", "0.25")
