"""Finding the JSON and its pictures in what the user asks to import: a file, a zip or a folder."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path, PurePath
from typing import IO, NamedTuple

from app.chats import limits
from app.chats.exchange.formats.building import Find
from app.chats.exchange.json_stream import too_large
from app.errors import UserError
from app.i18n import _

_CHAT_FILE = re.compile(r"(conversations(-\d+)?|.+\.conversation)\.json", re.IGNORECASE)
_FILE_ID = re.compile(r"file[-_][A-Za-z0-9]+")  # begins the name of a file in ChatGPT's export

Opener = Callable[[], IO[bytes]]


class ChatFile(NamedTuple):
    name: str
    size: int
    open: Opener
    find: Find  # the pictures that came with it
    folder: str | None  # the folder of chats that it is in


@contextmanager
def unpacking() -> Iterator[None]:
    """Turns failures to read into UserErrors that say what is wrong with the file."""
    try:
        yield
    except OSError as error:
        raise UserError(
            _("It cannot be read ({cause}).").format(cause=error.strerror or error)
        ) from error
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise UserError(_("It is damaged or incomplete. Download it again.")) from error
    except NotImplementedError as error:
        raise UserError(_("It is packed in an unusual way. Unpack it first.")) from error


@contextmanager
def sources_in(path: Path) -> Iterator[list[ChatFile]]:
    with unpacking():
        if path.is_dir():
            found = {str(file): file for file in path.rglob("*.json") if file.is_file()}
            find = _finder(lambda: _openers([*path.rglob("*"), *_lm_studio_files(path)]))
            yield [_file(found[name], find) for name in _chat_files(list(found))]
        elif _is_zip(path):
            with zipfile.ZipFile(path) as archive:
                yield _members(archive, path)
        else:
            yield [_file(path, _finder(lambda: _openers(_lm_studio_files(path))))]


def _is_zip(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def _file(path: Path, find: Find) -> ChatFile:
    size = path.stat().st_size
    if size > limits.IMPORT_BYTES:
        raise too_large()
    return ChatFile(str(path), size, partial(_opened, path), find, _folder(path.absolute()))


def _opened(path: Path) -> IO[bytes]:
    return path.open("rb")


def _members(archive: zipfile.ZipFile, path: Path) -> list[ChatFile]:
    """Nothing is unpacked to disk, and zipfile reads no further than the size that it states."""
    members = [archive.getinfo(name) for name in _chat_files(archive.namelist())]
    if sum(member.file_size for member in members) > limits.IMPORT_BYTES:
        raise too_large()
    if any(member.flag_bits & 1 for member in members):
        raise UserError(_("It is encrypted. Unpack it first."))
    if not all(map(_is_plain, members)):
        raise NotImplementedError
    openers = {m.filename: partial(archive.open, m) for m in archive.infolist() if _is_plain(m)}
    find = _finder(lambda: dict(openers))
    return [
        ChatFile(
            _("{name} in {archive}").format(name=name, archive=path),
            size,
            openers[name],
            find,
            _folder(PurePath(name)),
        )
        for name, size in ((member.filename, member.file_size) for member in members)
    ]


def _is_plain(member: zipfile.ZipInfo) -> bool:
    """zipfile unpacks the other kinds of compression with no bound on memory."""
    is_encrypted = member.flag_bits & 1
    return not is_encrypted and member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def _folder(file: PurePath) -> str | None:
    """LM Studio keeps each folder of chats as a folder within `conversations`."""
    above = file.parent.parts[::-1]
    if "conversations" not in above or not file.name.endswith(".conversation.json"):
        return None
    return " / ".join(reversed(above[: above.index("conversations")])) or None


def _lm_studio_files(path: Path) -> Iterator[Path]:
    """LM Studio keeps what was attached in `user-files`, beside `conversations`."""
    for folder in (path.absolute(), *path.absolute().parents):
        if folder.name == "conversations":
            yield from folder.with_name("user-files").glob("*")


def _openers(paths: Iterable[Path]) -> dict[str, Opener]:
    return {str(path): partial(_opened, path) for path in sorted(paths) if path.is_file()}


def _finder(list_files: Callable[[], dict[str, Opener]]) -> Find:
    """A chat names a file among those listed, and never a path of its own choosing."""

    @cache
    def index() -> dict[str, tuple[str, Opener]]:
        files = [(PurePath(path).name, opener) for path, opener in list_files().items()]
        by_id = {found[0]: file for file in files if (found := _FILE_ID.match(file[0]))}
        return by_id | {file[0]: file for file in files}

    def find(key: str) -> tuple[str, bytes] | None:
        from app.pictures import MOST_BYTES  # Pillow is slow to import

        try:
            with unpacking():
                if key not in index():
                    return None
                name, opener = index()[key]
                with opener() as file:
                    return name, file.read(MOST_BYTES + 1)
        except UserError:
            return key, b""  # which is then refused as a damaged picture

    return find


def _chat_files(names: list[str]) -> list[str]:
    """Those with the names that ChatGPT and LM Studio use, or else every JSON file."""
    last_parts = {name: re.split(r"[/\\]", name)[-1] for name in sorted(names)}
    jsons = {n: last for n, last in last_parts.items() if re.fullmatch(r"[^.].*\.json", last, re.I)}
    if not jsons:
        raise UserError(_("It holds no conversations.json or other JSON file."))
    return [name for name, last in jsons.items() if _CHAT_FILE.fullmatch(last)] or list(jsons)
