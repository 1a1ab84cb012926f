"""The text of a PDF."""

import io
import time

from pypdf import PageObject, PasswordType, PdfReader
from pypdf.errors import DependencyError, LimitReachedError

from app.chats.limits import ATTACHMENT_CHARS, PDF_PAGE_BYTES, PDF_PAGES, PDF_SECONDS
from app.errors import UserError

_ENCRYPTED = "is encrypted. Save a copy without the password, and attach that."
_TOO_COMPLEX = "is too complex to read. Attach a part of it, or paste its text."


class _RefusedError(BaseException):
    """Not an Exception, since pypdf catches those on its way out of a figure."""


def pdf_text(data: bytes, name: str) -> str:
    try:
        reader = PdfReader(io.BytesIO(data))
        if reader.is_encrypted and reader.decrypt("") == PasswordType.NOT_DECRYPTED:
            raise _RefusedError(_ENCRYPTED)
        return _pages_text(reader)
    except _RefusedError as refusal:
        raise UserError(f"{name} {refusal}") from None
    except DependencyError as error:
        raise UserError(f"{name} {_ENCRYPTED}") from error
    except LimitReachedError as error:
        raise UserError(f"{name} {_TOO_COMPLEX}") from error
    except Exception as error:  # pypdf meets a damaged file with errors of every type
        raise UserError(f"{name} is a damaged PDF. Save it again, or paste its text.") from error


def _pages_text(reader: PdfReader) -> str:
    if len(reader.pages) > PDF_PAGES:
        raise _RefusedError(f"has more than {PDF_PAGES:,} pages. Attach a part of it.")
    deadline = time.monotonic() + PDF_SECONDS
    pages, size = [], 0
    for page in reader.pages:
        if text := _page_text(page, deadline).replace("\0", "").strip():
            pages.append(text)
        size += len(text)
        if size > ATTACHMENT_CHARS:  # the caller refuses it
            break
    if not pages:
        raise _RefusedError("has no text in it, so it is probably scanned. Run OCR on it first.")
    return "\n\n".join(pages)


def _page_text(page: PageObject, deadline: float) -> str:
    def keep_time(*_: object) -> None:
        if time.monotonic() > deadline:
            raise _RefusedError(_TOO_COMPLEX)

    contents = page.get_contents()
    if contents is not None and len(contents.get_data()) > PDF_PAGE_BYTES:
        raise _RefusedError(_TOO_COMPLEX)
    return page.extract_text(visitor_operand_before=keep_time)
