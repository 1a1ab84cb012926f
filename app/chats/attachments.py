"""Reading a file so that its text can go into a prompt."""

import re
from pathlib import Path

from app.chats.encodings import detect_encoding, is_binary
from app.chats.limits import ATTACHMENT_BYTES, ATTACHMENT_CHARS
from app.chats.records import Attachment
from app.chats.text import one_line, well_formed
from app.errors import UserError

_PDF = re.compile(rb"(?:\xef\xbb\xbf)?\s*%PDF-")


def read_attachment(path: Path) -> Attachment:
    name = one_line(path.name)
    data = _read(path, name)
    if _PDF.match(data) or (path.suffix.lower() == ".pdf" and b"%PDF-" in data[:1024]):
        from app.chats.pdf import pdf_text

        text = well_formed(pdf_text(data, name))
    else:
        text = decode_text(data, name)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if len(text) > ATTACHMENT_CHARS:
        raise UserError(
            f"{name} has more than {ATTACHMENT_CHARS:,} characters, the limit for an attachment. "
            "Attach a part of it."
        )
    if not text.strip():
        raise UserError(f"{name} is empty, so there is nothing to attach.")
    return Attachment(name, text)


def _read(path: Path, name: str) -> bytes:
    too_large = UserError(
        f"{name} is larger than {ATTACHMENT_BYTES // 10**6} MB, the limit for an attachment. "
        "Attach a part of it."
    )
    try:
        if path.is_dir():
            raise UserError(f"{name or path} is a folder. Attach the files in it instead.")
        if (size := path.stat().st_size) > ATTACHMENT_BYTES:
            raise too_large
        with path.open("rb") as file:
            data = file.read(size if size and path.is_file() else ATTACHMENT_BYTES + 1)
    except OSError as error:
        raise UserError(f"Could not read {path}: {error.strerror}. Check the path.") from error
    if len(data) > ATTACHMENT_BYTES:
        raise too_large
    return data


def decode_text(data: bytes, name: str) -> str:
    """In whatever encoding it was saved. `name` is for the refusal, if it is not text."""
    data = data[: 8 * ATTACHMENT_CHARS + 16]  # more than the limit in any encoding
    encoding = detect_encoding(data)
    text = data.decode(encoding, "replace").removesuffix("\x1a") if encoding else None
    if text is None or is_binary(text):
        raise UserError(
            f"{name} is a binary file. Attach text, code or a PDF, or save it as one of those."
        )
    return text.lstrip("\ufeff").replace("\0", "")
