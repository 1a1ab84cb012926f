"""Turning bytes into text."""

import re
from typing import NamedTuple

from app.i18n import _

# What a terminal acts on and does not show: colours and cursor moves, then titles and links.
_TERMINAL_CODE = r"\x1b(?:(?:\(B\x1b)?\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\))"
_CODES_IN_TEXT = re.compile(_TERMINAL_CODE)
_CODES_IN_BYTES = re.compile(_TERMINAL_CODE.encode())
_END_OF_FILE = "\x1a"  # DOS tools end a file with it


class Decoded(NamedTuple):
    text: str  # with LF line ends and no terminal codes
    notices: tuple[str, ...]  # of what may be wrong in it


def detect_encoding(data: bytes) -> str | None:
    """A codec's name, or None if `data` is not text."""
    import chardet

    # chardet takes control characters as a sign of a binary file.
    data = _CODES_IN_BYTES.sub(b"", data).removesuffix(_END_OF_FILE.encode())
    return chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        max_bytes=len(data) + 1,
    )["encoding"]


def decode_text(data: bytes) -> Decoded | None:
    """None if `data` is not text."""
    encoding = detect_encoding(data)
    if encoding is None:
        return None
    notices = []
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode(encoding, "replace")
        notices.append(_("Some characters could not be read, and show as \ufffd."))
    if not encoding.lower().startswith("utf") and not text.isascii():
        notice = _(
            "The text is not Unicode, and was read as {encoding}. "
            "If it looks wrong, save it as UTF-8."
        )
        notices.append(notice.format(encoding=encoding))
    text = without_terminal_codes(text).lstrip("\ufeff").removesuffix(_END_OF_FILE)
    text = text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    return Decoded(text, tuple(notices))


def without_terminal_codes(text: str) -> str:
    return _CODES_IN_TEXT.sub("", text)
