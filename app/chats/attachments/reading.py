"""From a path to an attachment: the file's format, its reader, and the checks that all share."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from app.chats import limits
from app.chats.attachments import child, refusals
from app.chats.attachments.decoding import decode_text
from app.chats.attachments.notebook import read_notebook
from app.chats.text import one_line, well_formed
from app.errors import UserError
from app.i18n import _
from app.messages import Attachment, File

FileKind = Literal["pdf", "office", "notebook", "picture", "text"]

# Text up to this size is decoded in a few milliseconds, less than a process takes to start.
_SMALL_TEXT_BYTES = 1_000_000

_PDF = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,1024}%PDF-")
_OFFICE_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")  # zip, Office 97, RTF
_PICTURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0"
    rb"|....ftyp(?:hei[cxms]|hev[cx]|mif1|msf1|avi[fs])",
    re.DOTALL,
)
_NOTEBOOK = re.compile(rb'\s{0,100}\{\s{0,100}"(?:cells"\s*:\s*\[\s*\{\s*"cell_type|nbformat)"')


def read_attachment(path: Path, cancelled: Callable[[], bool] = lambda: False) -> Attachment:
    """Raises UserError with the reason if the file cannot be attached.

    It may be called from any thread, and leaves the interpreter to the others while it waits.
    If `cancelled` turns true meanwhile, it raises CancelledError.
    """
    name = one_line(path.name)
    data = _read(path, name)
    if _kind(name, data) == "text" and len(data) <= _SMALL_TEXT_BYTES:
        return convert(name, data)
    return child.convert(name, data, cancelled)


def convert(name: str, data: bytes) -> Attachment:
    """Reads in this process, with no bound on time or memory."""
    match _kind(name, data):
        case "pdf":
            from app.chats.attachments.pdf import read_pdf

            attachment = read_pdf(name, data)
        case "office":
            from app.chats.attachments.office import read_office

            attachment = read_office(name, data)
        case "picture":
            from app.pictures import normalised

            return normalised(name, data)
        case "notebook":
            attachment = read_notebook(_as_text(name, data))
        case "text":
            attachment = _as_text(name, data)
    if len(attachment.text) > limits.ATTACHMENT_CHARS:
        raise refusals.too_long(name)
    if not attachment.text.strip():
        raise refusals.empty(name, attachment.notices)
    return replace(attachment, text=well_formed(attachment.text))


def _as_text(name: str, data: bytes) -> File:
    if (decoded := decode_text(data)) is None:
        raise refusals.unrecognised(name)
    return File(name, decoded.text, decoded.notices)


def _kind(name: str, data: bytes) -> FileKind:
    """By content first: many programs save text or HTML under a name such as report.xls."""
    suffix = Path(name).suffix.lower()
    if _PDF.match(data) or (suffix == ".pdf" and b"%PDF-" in data[:1024]):
        return "pdf"
    if data.startswith(_OFFICE_SIGNATURES):
        return "office"
    if _PICTURE.match(data):
        return "picture"
    if suffix == ".ipynb" or _NOTEBOOK.match(data[:1024]):
        return "notebook"
    return "text"


def _read(path: Path, name: str) -> bytes:
    try:
        if path.is_dir():
            text = _("{name} is a folder. Attach the files in it instead.")
            raise UserError(text.format(name=name or path))
        if (size := path.stat().st_size) > limits.ATTACHMENT_BYTES:
            raise refusals.too_large(name)
        with path.open("rb") as file:
            data = file.read(size if size and path.is_file() else limits.ATTACHMENT_BYTES + 1)
    except OSError as error:
        text = _("Could not read {path}: {cause}. Check the path.")
        raise UserError(text.format(path=path, cause=error.strerror)) from error
    if len(data) > limits.ATTACHMENT_BYTES:
        raise refusals.too_large(name)
    return data
