"""Why a file cannot be attached, in the same words for every format."""

from collections.abc import Sequence
from pathlib import Path

from app.chats import limits
from app.errors import UserError

_DOCUMENT_SUFFIXES = (
    *(".pdf", ".epub", ".odt", ".ods", ".odp"),
    *(".doc", ".docx", ".docm", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ppt", ".pptx", ".pptm"),
)


def unrecognised(name: str) -> UserError:
    """For bytes of no format that can be read, whatever the name promises."""
    from app import pictures

    if Path(name).suffix.lower() in _DOCUMENT_SUFFIXES + pictures.SUFFIXES:
        return damaged(name)
    return UserError(
        f"{name} is a binary file. Attach text, code, a picture, a PDF, a notebook, or an "
        "Office, OpenDocument or EPUB file."
    )


def damaged(name: str) -> UserError:
    return UserError(f"{name} is damaged or incomplete. Save or download it again.")


def encrypted(name: str) -> UserError:
    return UserError(f"{name} is encrypted. Save a copy without the password, and attach that.")


def empty(name: str, notices: Sequence[str]) -> UserError:
    if notices:
        return UserError(" ".join([f"{name} has no text that can be read.", *notices]))
    return UserError(f"{name} is empty, so there is nothing to attach.")


def too_large(name: str) -> UserError:
    return UserError(
        f"{name} is larger than {limits.ATTACHMENT_BYTES // 10**6} MB, the limit for an "
        "attachment. Attach a part of it."
    )


def too_large_unpacked(name: str) -> UserError:
    return UserError(
        f"{name} unpacks to more than {limits.ATTACHMENT_UNPACKED_BYTES // 10**6} MB, the limit "
        "for an attachment. Attach a part of it."
    )


def too_long(name: str) -> UserError:
    return UserError(
        f"{name} has more than {limits.ATTACHMENT_CHARS:,} characters, the limit for an "
        "attachment. Attach a part of it."
    )


def too_many_pages(name: str) -> UserError:
    return UserError(f"{name} has more than {limits.PDF_PAGES:,} pages. Attach a part of it.")


def too_complex(name: str) -> UserError:
    return UserError(f"{name} is too large or complex to read. Attach a part of it.")


def too_slow(name: str, seconds: float) -> UserError:
    return UserError(
        f"{name} takes more than {seconds:.0f} seconds to read, the limit for a file of its size. "
        "Attach a part of it."
    )


def too_much_memory(name: str) -> UserError:
    return UserError(
        f"{name} takes more than {limits.ATTACHMENT_MEMORY_BYTES // 10**6:,} MB of memory to "
        "read, the limit for an attachment. Attach a part of it."
    )


def crashed(name: str) -> UserError:
    return UserError(
        f"{name} could not be read, and may be damaged. Save it again, or paste its text."
    )
