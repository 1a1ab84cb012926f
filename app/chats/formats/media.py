"""The pictures, files and documents that an exported chat refers to."""

import base64
import re
from collections.abc import Callable
from gettext import gettext as _

from app.chats import limits
from app.errors import UserError
from app.messages import Attachment, File

# Gives the name and the bytes of the export's file with this name or id. May raise a UserError.
Find = Callable[[str], tuple[str, bytes] | None]

_DATA_URL = re.compile(r"data:image/(\w+)[^,]{0,100};base64,")


class Media:
    """For one chat, whose media share limits. What cannot be had becomes a placeholder."""

    def __init__(self, find: Find) -> None:
        self._find = find
        self._room = limits.IMPORTED_CHAT_PICTURE_BYTES
        self._revised_chars = 0

    def count_revision(self, text: str) -> None:
        """A short edit gives a whole new copy of a document, so a small file can ask for a lot."""
        self._revised_chars += len(text)
        if self._revised_chars > limits.IMPORTED_CHAT_CHARS:
            raise UserError(f"its documents have over {limits.IMPORTED_CHAT_CHARS:,} characters")

    def picture(self, reference: str, name: str = "") -> Attachment:
        """`reference` is a file's name, its id, a URL that ends in one, or a data URL."""
        from app import pictures  # Pillow is slow to import, and most chats have no picture

        inline = _DATA_URL.match(reference)
        key = f"picture.{inline[1]}" if inline else reference.rpartition("/")[2]
        try:
            if self._room <= 0:
                raise UserError(_("This chat has too many pictures, so this one was left out."))
            found = (key, _decoded(reference[inline.end() :])) if inline else self._find(key)
            if found is None:
                return File(
                    name or key or "picture", "", (_("This picture was not in the export."),)
                )
            picture = pictures.normalised(name or found[0], found[1])
        except UserError as error:
            return File(name or key, "", (str(error),))
        self._room -= len(picture.data)
        return picture


def attached_file(name: str, text: str = "") -> File:
    notices = () if text else (_("Only this file’s name was in the export."),)
    return File(name or "file", text, notices)


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError:
        return b""  # which is then refused as a damaged picture
