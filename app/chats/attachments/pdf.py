"""A PDF's text, form values and notes, through PDFium. Only the child process imports this."""

import ctypes
import re
from collections.abc import Callable, Iterator
from itertools import accumulate, groupby

import pypdfium2 as pdfium
from pypdfium2 import raw

from app.chats import limits
from app.chats.attachments import refusals
from app.chats.attachments.pdf_tables import CharBox, with_tables
from app.chats.text import one_line, well_formed
from app.i18n import _, ngettext
from app.messages import File

# PDFium's mark for a hyphen at the end of a line. Before a small letter it only split a word.
_LINE_END_HYPHEN = re.compile("\ufffe(.?)")
_UNREADABLE = re.compile("[\x00-\x08\x0b-\x1f\ufffd]")  # from a font that names no characters
_NOT_NOTES = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)  # a pop-up repeats its parent's text


def read_pdf(name: str, data: bytes) -> File:
    # PDFium would repair a file that is cut off, and give what is left without a word.
    if data.rfind(b" 0 obj") > max(data.rfind(b"startxref"), data.rfind(b"%%EOF")):
        raise refusals.damaged(name)
    try:
        with pdfium.PdfDocument(data) as pdf:
            return _read(name, pdf)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise refusals.encrypted(name) from error
        raise refusals.damaged(name) from error


def _read(name: str, pdf: pdfium.PdfDocument) -> File:
    if len(pdf) > limits.PDF_PAGES:
        raise refusals.too_many_pages(name)
    pdf.init_forms()
    texts, pictured, size = [], [], 0
    for number, page in enumerate(pdf, 1):
        texts.append(_page_text(pdf, page))
        if texts[-1] and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
            pictured.append(number)
        page.close()
        size += len(texts[-1])
        if size > limits.ATTACHMENT_CHARS:
            raise refusals.too_long(name)
    if not size:
        raise refusals.scanned(name)
    spaced = [f"{text}\n\n" if text else "" for text in texts]
    text = "".join(spaced).removesuffix("\n\n")
    starts = accumulate(map(len, spaced[:-1]), initial=0)
    pages = tuple(min(start, len(text)) for start in starts)
    return File(name, text, tuple(_notices(pdf, texts, pictured)), pages)


def _page_text(pdf: pdfium.PdfDocument, page: pdfium.PdfPage) -> str:
    layer = page.get_textpage()
    rectangle = raw.FS_RECTF()

    def box_of(index: int) -> CharBox:
        raw.FPDFText_GetLooseCharBox(layer.raw, index, rectangle)
        return CharBox(rectangle.left, rectangle.right, rectangle.bottom, rectangle.top)

    body = with_tables(_characters(layer), box_of)
    body = _LINE_END_HYPHEN.sub(lambda end: end[1] if end[1].islower() else f"-{end[1]}", body)
    text = "\n".join([body.rstrip(), *_annotations(pdf, page, layer)])
    return _UNREADABLE.sub("\ufffd", re.sub("\r\n?", "\n", well_formed(text))).strip()


def _characters(layer: pdfium.PdfTextPage) -> str:
    """One character for each of PDFium's, so that an index into the text finds its box."""
    count = layer.count_chars()
    text: str = layer.get_text_range()
    if len(text) == count:
        return text
    # That call drops control characters, and joins or drops those beyond 16 bits, such as 𝑥.
    codes = (
        0xFFFE if raw.FPDFText_IsHyphen(layer, index) else raw.FPDFText_GetUnicode(layer, index)
        for index in range(count)
    )
    return "".join(chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes)


def _annotations(
    pdf: pdfium.PdfDocument, page: pdfium.PdfPage, layer: pdfium.PdfTextPage
) -> Iterator[str]:
    """A line for each filled field, and for each note or piece of text typed onto the page."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN or kind in _NOT_NOTES:
            pass
        elif kind != raw.FPDF_ANNOT_WIDGET:
            if note := _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"):
                yield f"[{note}]"
        elif pdf.formenv and (value := _field_value(pdf.formenv, annotation)):
            yield f"{_field_label(pdf.formenv, annotation, layer)}: {value}"
        raw.FPDFPage_CloseAnnot(annotation)


def _field_value(form: object, field: object) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, field)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        if not raw.FPDFAnnot_IsChecked(form, field):
            return "[ ]" if kind == raw.FPDF_FORMFIELD_CHECKBOX else ""
        return f"[x] {_string(raw.FPDFAnnot_GetFormFieldExportValue, form, field)}"
    chosen = [
        _string(raw.FPDFAnnot_GetOptionLabel, form, field, option)
        for option in range(raw.FPDFAnnot_GetOptionCount(form, field))
        if raw.FPDFAnnot_IsOptionSelected(form, field, option)
    ]
    return ", ".join(chosen) or _string(raw.FPDFAnnot_GetFormFieldValue, form, field)


def _field_label(form: object, field: object, layer: pdfium.PdfTextPage) -> str:
    """Its tool tip; else its name, which may be just "Text1", with the words printed before it."""
    if tool_tip := _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, field):
        return one_line(tool_tip).rstrip(":")
    name = one_line(_string(raw.FPDFAnnot_GetFormFieldName, form, field))
    if raw.FPDFAnnot_GetFormFieldType(form, field) != raw.FPDF_FORMFIELD_TEXTFIELD:
        return name
    place = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(field, place)
    line = layer.get_text_bounded(bottom=place.bottom, right=place.left, top=place.top)
    printed = re.split("[:_]", one_line(line).rstrip(":_. "))[-1].strip()
    return f"{printed} ({name})" if printed and printed.lower() != name.lower() else name


def _string(getter: Callable[..., int], *arguments: object) -> str:
    """Calls a function of PDFium once for the size of its UTF-16 answer, and again to get it."""
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return bytes(buffer).decode("utf-16-le", "replace").rstrip("\0").strip()


def _notices(pdf: pdfium.PdfDocument, texts: list[str], pictured: list[int]) -> Iterator[str]:
    if blank := [number for number, text in enumerate(texts, 1) if not text]:
        yield ngettext(
            "Page {pages} has no text. It may be scanned or blank.",
            "Pages {pages} have no text. They may be scanned or blank.",
            len(blank),
        ).format(pages=_as_ranges(blank))
    if pictured:
        yield ngettext(
            "Pictures on page {pages} were left out.",
            "Pictures on pages {pages} were left out.",
            len(pictured),
        ).format(pages=_as_ranges(pictured))
    if garbled := [number for number, text in enumerate(texts, 1) if "\ufffd" in text]:
        yield ngettext(
            "Some characters on page {pages} could not be read, and show as \ufffd.",
            "Some characters on pages {pages} could not be read, and show as \ufffd.",
            len(garbled),
        ).format(pages=_as_ranges(garbled))
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        yield _("The form is in Adobe's XFA format, and was left out. Print it to a PDF first.")
    if pdf.count_attachments():
        yield _("Embedded files were left out.")


def _as_ranges(numbers: list[int]) -> str:
    """As in "2, 5–9, 12"."""
    runs = [
        [number for _place, number in run]
        for _offset, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ]
    spans = [f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in runs]
    if len(spans) > 12:
        spans[10:-1] = ["…"]
    return ", ".join(spans)
