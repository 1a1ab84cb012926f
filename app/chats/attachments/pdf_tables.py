"""Keeping the columns of a PDF's table where it has empty cells.

A PDF holds placed words and no tables, so PDFium gives a row as its words with spaces between.
That is enough for a full row, but "Rent 700" does not say which column 700 is in. Lines whose
words stand in columns, with some cell empty, are therefore written as a Markdown table.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

_GAP = 0.9  # the least room between two cells, as a share of the text's height
_LINE = re.compile(r"(?<![^\r\n])[^\r\n]*\S")  # with its indentation
_BREAK = re.compile(r"[\r\n]+")
_WORD = re.compile(r"\S+")


class CharBox(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float


class _Cell(NamedTuple):
    left: float
    right: float
    text: str


_Column = tuple[float, float]  # left and right


def with_tables(text: str, box_of: Callable[[int], CharBox]) -> str:
    """`box_of` gives the place on the page of the character at an index of `text`."""
    spans = _lines(text, box_of)
    rows = [_cells(_WORD.finditer(text, *span), box_of) for span in spans]
    lines: list[str] = []
    at = 0
    while at < len(rows):
        end, columns = _aligned_rows(rows, at)
        table = rows[at:end]
        if _needs_columns(table, columns):
            header, *body = (_markdown_row(row, columns) for row in table)
            lines += [header, "|" + " --- |" * len(columns), *body]
        else:
            lines += [_BREAK.sub(" ", text[slice(*span)]) for span in spans[at:end]]
        at = end
    return "\n".join(lines)


def _lines(text: str, box_of: Callable[[int], CharBox]) -> list[tuple[int, int]]:
    """Where each begins and ends. PDFium can break a row before a cell of one character."""
    spans: list[tuple[int, int]] = []
    for line in _LINE.finditer(text):
        start = line.start()
        if spans:
            before, first = box_of(spans[-1][1] - 1), box_of(start)
            if abs(first.bottom - before.bottom) < 0.1 and first.left > before.right:
                start = spans.pop()[0]
        spans.append((start, line.end()))
    return spans


def _cells(words: Iterable[re.Match[str]], box_of: Callable[[int], CharBox]) -> list[_Cell]:
    cells: list[_Cell] = []
    for word in words:
        first, right = box_of(word.start()), box_of(word.end() - 1).right
        if cells and first.left - cells[-1].right <= _GAP * (first.top - first.bottom):
            left, widest, before = cells[-1]
            cells[-1] = _Cell(left, max(widest, right), f"{before} {word[0]}")
        else:
            cells.append(_Cell(first.left, max(first.left, right), word[0]))
    return cells


def _aligned_rows(rows: Sequence[list[_Cell]], start: int) -> tuple[int, list[_Column]]:
    """The end of the run of rows from `start` that share columns, and those columns."""
    columns = [(cell.left, cell.right) for cell in rows[start]]
    result = start + 1, columns
    if not _may_be_header(rows[start], rows[start + 1] if start + 1 < len(rows) else []):
        return result
    for index in range(start + 1, len(rows)):
        if (widened := _with_row(columns, rows[index])) is None:
            break
        columns = widened
        if len(rows[index]) > 1:  # a lone cell at the end is more likely a heading
            result = index + 1, columns
    return result


def _may_be_header(row: list[_Cell], below: list[_Cell]) -> bool:
    """It has three columns or more, of which the first may have no title."""
    return len(row) >= 3 or (len(row) == 2 and len(below) > 1 and below[0].right < row[0].left)


def _with_row(columns: list[_Column], row: list[_Cell]) -> list[_Column] | None:
    """None if a cell reaches into two columns, or two cells share one."""
    untouched, widened = set(columns), []
    for cell in row:
        over = [
            (left, right) for left, right in columns if left <= cell.right and cell.left <= right
        ]
        if len(over) > 1 or not untouched.issuperset(over):
            return None
        untouched.difference_update(over)
        left, right = over[0] if over else (cell.left, cell.right)
        widened.append((min(left, cell.left), max(right, cell.right)))
    return sorted([*untouched, *widened])


def _needs_columns(table: Sequence[list[_Cell]], columns: list[_Column]) -> bool:
    """Scattered words, as in a formula or a figure, fill too few of their cells to be a table."""
    filled, cells = sum(map(len, table)), len(table) * len(columns)
    return sum(len(row) > 1 for row in table) >= 3 and cells * 0.4 < filled < cells


def _markdown_row(row: list[_Cell], columns: list[_Column]) -> str:
    texts = (" ".join(c.text for c in row if left <= c.left <= right) for left, right in columns)
    return "| " + " | ".join(text.replace("|", "\\|") for text in texts) + " |"
