"""Notices of what an office document holds and anydoc leaves out without saying so."""

import io
import posixpath
import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring, iterparse

import anydoc

from app.chats.text import one_line
from app.i18n import _, ngettext

Parts = Mapping[str, bytes]  # the files of an archive, by name

_PICTURE_PART = r"(?!docProps/|Thumbnails/).*\.(png|jpe?g|gif|svg|tiff?|bmp|webp|[ew]mf|heic)"
_EMBEDDED_PART = r".*/embeddings/(?!Microsoft_Excel_\w*\d*\.xlsx).*"  # not a chart's own data
_COMMENT_PART = re.compile(r"(word|xl|ppt)/(threaded)?comments?(\d*|/[^/]*)\.xml", re.IGNORECASE)
_CONTENT_PART = re.compile(
    r"content\.xml|word/(document\d*|footnotes|endnotes)\.xml|ppt/(slides|notesSlides)/[^/]*\.xml"
    r"|xl/(sharedStrings|worksheets/[^/]*)\.xml"
)
_HIDDEN_OR_FORMULA = re.compile(rb"hidden=.[1t]|[<:]f[\s/>]")  # far quicker than parsing a sheet
_TRUE = ("1", "true")


def is_content_xml(part: str) -> bool:
    """Whether the document's own text is in this part."""
    return _CONTENT_PART.fullmatch(part) is not None


def is_locked(parts: Parts) -> bool:
    """By an OpenDocument password, or by an e-book's DRM. Many e-books encrypt only their fonts."""
    if b"encryption-data" in parts.get("META-INF/manifest.xml", b""):
        return True
    return bool(re.search(rb"URI=.[^>]*\.x?html?\b", parts.get("META-INF/encryption.xml", b"")))


def in_older_format(kind: anydoc.Format, data: bytes) -> tuple[str, ...]:
    if kind == "rtf" and not re.search(rb"\\(header|footer|annotation)[lrf]?\b", data):
        notices = []
    else:
        notices = [_uninspected(kind)]
    if kind != "xlsx" and anydoc.to_document(data, kind).assets:
        notices.append(_("Pictures were left out."))
    return tuple(notices)


def in_archive(kind: anydoc.Format, parts: Parts) -> tuple[str, ...]:
    notices = []
    if any(part not in parts for part in _listed_parts(parts)):
        notices.append(_("Parts of the document are missing from the file, and were left out."))
    if kind == "xlsx":
        notices += _in_workbook(parts)
    elif kind == "docx" and _has_text(parts, r"word/(header|footer)\d*\.xml"):
        notices.append(_("Page headers and footers were left out."))
    elif kind in ("odt", "ods", "odp"):
        notices += _in_open_document(kind, parts)
    for pattern, notice in (
        (_PICTURE_PART, _("Pictures were left out.")),
        (r"xl/charts/.*", _("Charts were left out.")),
        (_EMBEDDED_PART, _("Embedded files were left out.")),
    ):
        if any(re.fullmatch(pattern, part, re.IGNORECASE) for part in parts):
            notices.append(notice)
    # Some programs write this part with no comment in it.
    if any(len(fromstring(parts[part])) for part in parts if _COMMENT_PART.fullmatch(part)):
        notices.append(_("Comments were left out."))
    return tuple(dict.fromkeys(notices))


def _uninspected(kind: anydoc.Format) -> str:
    """What these formats hold cannot be seen without a second parser, so the notice says "any"."""
    if kind == "ppt":
        return _("Any charts and comments were left out, and tables lose their columns.")
    if kind == "xlsx":
        return _(
            "Any hidden sheets, rows and columns, pictures, charts and comments were left out."
        )
    return _("Any comments, page headers and footers were left out.")


def _unsaved_formulas() -> str:
    return _(
        "Formulas with no saved value show as empty cells. "
        "Open the file in a spreadsheet program and save it again."
    )


def _listed_parts(parts: Parts) -> Iterator[str]:
    """The sheets, slides or chapters that the document says it has."""
    for part, content in parts.items():
        if part in ("xl/_rels/workbook.xml.rels", "ppt/_rels/presentation.xml.rels"):
            folder = part.partition("/")[0]
            kinds = ("/worksheet", "/slide")
            links = [
                e.get("Target") for e in fromstring(content) if e.get("Type", "").endswith(kinds)
            ]
        elif part.endswith(".opf"):
            folder = posixpath.dirname(part)
            package = fromstring(content)
            spine = {entry.get("idref") for entry in package.iterfind(".//{*}itemref")}
            links = [e.get("href") for e in package.iterfind(".//{*}item") if e.get("id") in spine]
        else:
            continue
        for link in filter(None, links):
            yield posixpath.normpath(posixpath.join(folder, unquote(link))).lstrip("/")


def _has_text(parts: Parts, pattern: str) -> bool:
    """In any part whose name matches. A page number alone does not count."""
    roots = (fromstring(parts[part]) for part in parts if re.fullmatch(pattern, part))
    return any(_has_letters(text) for root in roots for text in root.iterfind(".//{*}t"))


def _has_letters(element: Element) -> bool:
    return any(map(str.isalpha, "".join(element.itertext())))


def _in_workbook(parts: Parts) -> Iterator[str]:
    if "xl/workbook.xml" not in parts:  # an .xlsb file
        yield _uninspected("xlsx")
        return
    sheets = fromstring(parts["xl/workbook.xml"]).iterfind(".//{*}sheet")
    hidden = [s.get("name", "") for s in sheets if s.get("state") in ("hidden", "veryHidden")]
    if hidden:
        names = one_line(", ".join(hidden[:10] + ["…"] * (len(hidden) > 10)))
        yield ngettext(
            "A hidden sheet was left out: {names}.",
            "Hidden sheets were left out: {names}.",
            len(hidden),
        ).format(names=names)
    for part, content in parts.items():
        if re.fullmatch(r"xl/worksheets/[^/]*\.xml", part) and _HIDDEN_OR_FORMULA.search(content):
            yield from _in_sheet(content)
    if _has_text(parts, r"xl/drawings/[^/]*\.xml"):
        yield _("Text boxes were left out.")


def _in_sheet(content: bytes) -> list[str]:
    notices = set()
    for tag, element in _elements(content, clear="row"):
        if tag == "col" and element.get("hidden") in _TRUE:
            notices.add(_("Hidden columns were left out."))
        elif tag == "row" and element.get("hidden") in _TRUE and len(element):
            notices.add(_("Hidden or filtered rows were left out."))
        elif tag == "c" and len(element) and element[0].tag.endswith("}f"):
            value = element.findtext("{*}v")
            # A formula may give empty text, which is saved as an empty value of type "str".
            if value is None or (not value and element.get("t") != "str"):
                notices.add(_unsaved_formulas())
    return sorted(notices)


def _in_open_document(kind: anydoc.Format, parts: Parts) -> Iterator[str]:
    content = parts.get("content.xml", b"")
    if kind == "ods":
        for tag, cell in _elements(content, clear="table-row"):
            unsaved = tag == "table-cell" and not len(cell)
            if unsaved and {"formula"} == _names(cell) & {"formula", "value-type"}:
                yield _unsaved_formulas()
    if kind == "odt" and "styles.xml" in parts:
        pages = fromstring(parts["styles.xml"]).iterfind(".//{*}master-page")
        if any(map(_has_letters, pages)):
            yield _("Page headers and footers were left out.")
    if b"opendocument.chart" in parts.get("META-INF/manifest.xml", b""):
        yield _("Charts were left out.")
    if re.search(rb"<\w+:annotation[\s>]", content):
        yield _("Comments were left out.")


def _elements(content: bytes, clear: str) -> Iterator[tuple[str, Element]]:
    """Each element with its plain tag. Those named `clear` are then emptied, to save memory."""
    for _event, element in iterparse(io.BytesIO(content)):
        tag = element.tag.rpartition("}")[2]
        yield tag, element
        if tag == clear:
            element.clear()


def _names(element: Element) -> set[str]:
    return {name.rpartition("}")[2] for name in element.attrib}
