"""Reads a JSON file a value at a time, so that memory holds one chat and not the whole export."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from app.chats import limits
from app.chats.attachments.decoding import detect_encoding
from app.errors import UserError
from app.i18n import _

CHUNK_BYTES = 1 << 20

_BLANK = re.compile(r"[\s\ufeff\x1a]*")
_STRUCTURE = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}"]', re.DOTALL)


@dataclass(frozen=True)
class Unreadable:
    """Stands for a value that was passed over."""

    reason: str


class JsonStream:
    """Its UserErrors say what is wrong with the file, and do not name it."""

    def __init__(self, file: IO[bytes]) -> None:
        self.bytes_read = 0
        self._file = file
        self._json = json.JSONDecoder(strict=False)
        self._decoder: codecs.IncrementalDecoder | None = None
        self._text = ""
        self._at = 0
        self._lines_before = 0

    def peek(self) -> str:
        """The next character that is not blank, or "" at the end."""
        while True:
            blank = _BLANK.match(self._text, self._at)
            self._at = blank.end() if blank else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def items(self) -> Iterator[object]:
        """The values of the array that comes next."""
        self._take("[")
        while self.peek() != "]":
            yield self.value()
            if self.peek() != "]":
                self._take(",")
        self._take("]")

    def keys(self) -> Iterator[str]:
        """The keys of the object that comes next. The caller reads each one's value."""
        self._take("{")
        while self.peek() != "}":
            key = self.value()
            self._take(":")
            yield str(key)
            if self.peek() != "}":
                self._take(",")
        self._take("}")

    def value(self) -> object:
        self.peek()
        while True:
            try:
                value, end = self._json.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if not (cut and self._read_more()):
                    return self._pass_over(self._invalid_at(error.pos))
            except RecursionError:
                return self._pass_over(_("It is nested too deeply."))
            except ValueError:
                return self._pass_over(_("It has a number that is too long."))
            else:
                if end < len(self._text) - 2:  # or it may be the start of a longer number
                    self._at = end
                    return value
                length = end - self._at
                if not self._read_more():
                    self._at += length
                    return value

    def _take(self, expected: str) -> None:
        if self.peek() != expected:
            raise self._broken()
        self._at += 1

    def _broken(self) -> UserError:
        if not self.peek():
            return UserError(_("It ends too early. Download or export it again."))
        return UserError(self._invalid_at(self._at))

    def _invalid_at(self, position: int) -> str:
        return _("It is not valid JSON at line {line}.").format(line=self._line(position))

    def _line(self, position: int) -> int:
        return self._lines_before + self._text.count("\n", 0, position) + 1

    def _pass_over(self, reason: str) -> Unreadable:
        """Finds the end of a bad value by its brackets alone."""
        if self.peek() not in ("{", "["):
            raise self._broken()
        depth = 0
        while True:
            for token in _STRUCTURE.finditer(self._text, self._at):
                if token[0] == '"':
                    break
                self._at = token.end()
                depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
                if depth == 0:
                    return Unreadable(reason)
                if depth > limits.IMPORT_SKIPPED_DEPTH:
                    raise UserError(reason)
            if not self._read_more():
                problem = _("{reason} Perhaps it ends too early, so download or export it again.")
                raise UserError(problem.format(reason=reason))

    def _read_more(self) -> bool:
        """Doubles what is held, so that retrying a long value takes linear time in all."""
        held = self._text[self._at :]
        room = limits.IMPORTED_CHAT_CHARS - len(held)
        if room < 0:
            problem = _("A chat in it is over {limit} MB.")
            raise UserError(problem.format(limit=limits.IMPORTED_CHAT_CHARS // 10**6))
        data = self._file.read(max(CHUNK_BYTES, min(len(held), room)))
        if not data:
            return False
        self.bytes_read += len(data)
        if self.bytes_read > limits.IMPORT_BYTES:
            raise too_large()
        self._lines_before = self._line(self._at) - 1
        self._text, self._at = "", 0
        self._text = held + self._decode(data)
        if sum(map(self._text.count, ",[{")) > limits.IMPORTED_CHAT_VALUES:
            problem = _("A chat in it has over {limit:,} values.")
            raise UserError(problem.format(limit=limits.IMPORTED_CHAT_VALUES))
        return True

    def _decode(self, data: bytes) -> str:
        """The encoding is settled by the first bytes that are not plain ASCII."""
        if self._decoder is None:
            if data.isascii() and b"\0" not in data:
                return data.decode()
            encoding = detect_encoding(data + (more := self._file.read(CHUNK_BYTES)))
            if encoding is None:
                raise UserError(_("It is not a JSON or zip file."))
            self._decoder = codecs.getincrementaldecoder(encoding)("replace")
            self.bytes_read += len(more)
            data += more
        return self._decoder.decode(data)


def too_large() -> UserError:
    problem = _("It holds more than {limit} GB of JSON, the limit.")
    return UserError(problem.format(limit=limits.IMPORT_BYTES // 10**9))
