"""Finding the JSON in what the user asks to import: a file, a zip or a folder."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from app.chats import limits
from app.chats.formats.json_stream import too_large
from app.errors import UserError

_CHAT_FILE = re.compile(r"(conversations(-\d+)?|.+\.conversation)\.json", re.IGNORECASE)


class Source(NamedTuple):
    name: str
    size: int
    open: Callable[[], IO[bytes]]


@contextmanager
def unpacking() -> Iterator[None]:
    """Turns failures to read into UserErrors that are clauses about the file."""
    try:
        yield
    except OSError as error:
        raise UserError(f"it cannot be read ({error.strerror or error})") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise UserError("it is damaged or incomplete; download it again") from error
    except NotImplementedError as error:
        raise UserError("it is packed in an unusual way; unpack it first") from error


@contextmanager
def sources_in(path: Path) -> Iterator[list[Source]]:
    with unpacking():
        if path.is_dir():
            found = {str(file): file for file in path.rglob("*.json") if file.is_file()}
            yield [_file(found[name]) for name in _chat_files(list(found))]
        elif _is_zip(path):
            with zipfile.ZipFile(path) as archive:
                yield _members(archive, path)
        else:
            yield [_file(path)]


def _is_zip(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def _file(path: Path) -> Source:
    size = path.stat().st_size
    if size > limits.IMPORT_BYTES:
        raise too_large()
    return Source(str(path), size, lambda: path.open("rb"))


def _members(archive: zipfile.ZipFile, path: Path) -> list[Source]:
    """Nothing is unpacked to disk, and zipfile reads no further than the size that it states."""
    members = [archive.getinfo(name) for name in _chat_files(archive.namelist())]
    if sum(member.file_size for member in members) > limits.IMPORT_BYTES:
        raise too_large()
    if any(member.flag_bits & 1 for member in members):
        raise UserError("it is encrypted; unpack it first")
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise NotImplementedError  # zipfile unpacks these with no bound on memory
    return [
        Source(f"{member.filename} in {path}", member.file_size, partial(archive.open, member))
        for member in members
    ]


def _chat_files(names: list[str]) -> list[str]:
    """Those with the names that ChatGPT and LM Studio use, or else every JSON file."""
    last_parts = {name: re.split(r"[/\\]", name)[-1] for name in sorted(names)}
    jsons = {n: last for n, last in last_parts.items() if re.fullmatch(r"[^.].*\.json", last, re.I)}
    if not jsons:
        raise UserError("it holds no conversations.json or other JSON file")
    return [name for name, last in jsons.items() if _CHAT_FILE.fullmatch(last)] or list(jsons)
