"""Why a file cannot be attached, in the same words for every format."""

from collections.abc import Sequence
from pathlib import Path

from app.chats import limits
from app.errors import UserError
from app.i18n import _

_DOCUMENT_SUFFIXES = (
    *(".pdf", ".epub", ".odt", ".ods", ".odp"),
    *(".doc", ".docx", ".docm", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ppt", ".pptx", ".pptm"),
)


def unrecognised(name: str) -> UserError:
    """For bytes of no format that can be read, whatever the name promises."""
    from app import pictures

    if Path(name).suffix.lower() in _DOCUMENT_SUFFIXES + pictures.SUFFIXES:
        return damaged(name)
    text = _(
        "{name} is a binary file. Attach text, code, a picture, a PDF, a notebook, or an "
        "Office, OpenDocument or EPUB file."
    )
    return UserError(text.format(name=name))


def damaged(name: str) -> UserError:
    text = _("{name} is damaged or incomplete. Save or download it again.")
    return UserError(text.format(name=name))


def encrypted(name: str) -> UserError:
    text = _("{name} is encrypted. Save a copy without the password, and attach that.")
    return UserError(text.format(name=name))


def empty(name: str, notices: Sequence[str]) -> UserError:
    if notices:
        text = _("{name} has no text that can be read. {notices}")
        return UserError(text.format(name=name, notices=" ".join(notices)))
    return UserError(_("{name} is empty, so there is nothing to attach.").format(name=name))


def scanned(name: str) -> UserError:
    text = _("{name} has no text in it, so it is probably scanned. Run OCR on it first.")
    return UserError(text.format(name=name))


def too_large(name: str) -> UserError:
    text = _("{name} is larger than {limit} MB, the limit for an attachment. Attach a part of it.")
    return UserError(text.format(name=name, limit=limits.ATTACHMENT_BYTES // 10**6))


def too_large_unpacked(name: str) -> UserError:
    text = _(
        "{name} unpacks to more than {limit} MB, the limit for an attachment. Attach a part of it."
    )
    return UserError(text.format(name=name, limit=limits.ATTACHMENT_UNPACKED_BYTES // 10**6))


def too_long(name: str) -> UserError:
    text = _(
        "{name} has more than {limit:,} characters, the limit for an attachment. "
        "Attach a part of it."
    )
    return UserError(text.format(name=name, limit=limits.ATTACHMENT_CHARS))


def too_many_pages(name: str) -> UserError:
    text = _("{name} has more than {limit:,} pages. Attach a part of it.")
    return UserError(text.format(name=name, limit=limits.PDF_PAGES))


def too_complex(name: str) -> UserError:
    text = _("{name} is too large or complex to read. Attach a part of it.")
    return UserError(text.format(name=name))


def too_slow(name: str, seconds: float) -> UserError:
    text = _(
        "{name} takes more than {seconds:.0f} seconds to read, the limit for a file of its size. "
        "Attach a part of it."
    )
    return UserError(text.format(name=name, seconds=seconds))


def too_much_memory(name: str) -> UserError:
    text = _(
        "{name} takes more than {limit:,} MB of memory to read, the limit for an attachment. "
        "Attach a part of it."
    )
    return UserError(text.format(name=name, limit=limits.ATTACHMENT_MEMORY_BYTES // 10**6))


def crashed(name: str) -> UserError:
    text = _("{name} could not be read, and may be damaged. Save it again, or paste its text.")
    return UserError(text.format(name=name))
