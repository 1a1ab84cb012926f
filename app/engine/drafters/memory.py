"""What recycling learned in earlier replies, kept across launches. One file for each model.

The file is a header and then blocks, one for each reply, so saving never rewrites it. Only what
was just learned is appended: a file that another process has cleared does not get its past back.
It holds traces of what was written, so it is private to the user. Imports no MLX.
"""

import hashlib
import logging
import shutil
import struct
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from filelock import FileLock

from app import paths
from app.engine.drafters.protocol import Candidates, TokenPath
from app.engine.drafters.recycling import WIDTH, Recycling, RecyclingTable
from app.stored import write_atomically

MAX_CONTEXTS = 100_000
MAX_FILE_BYTES = 8_000_000  # about twice that many; past it, the file is rewritten with the newest
FORMAT_VERSION = 1

_HEADER = b"KFM" + bytes([FORMAT_VERSION])
_BLOCK = struct.Struct("<II")  # its length, and its CRC-32
# An entry is a context, padded in front with -1; its tokens and their q; whether it was real text.
_CONTEXT, _TOP = struct.Struct("<3i"), struct.Struct(f"<{WIDTH}i{WIDTH}e")
_ENTRY_BYTES = _CONTEXT.size + _TOP.size + 1
_log = logging.getLogger(__name__)


def forget_all(data_dir: Path) -> None:
    """Of every model. A running engine keeps its copy until the model is unloaded."""
    shutil.rmtree(data_dir / "recycling", ignore_errors=True)


class Memory:
    """Entries stay packed as in the file, which takes a quarter of the space of Python's values."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._tops: dict[bytes, bytes] = {}  # by context, oldest first
        self._unsaved: list[bytes] = []

    @classmethod
    def of_model(cls, name: str, vocab_size: int) -> "Memory":
        digest = hashlib.sha256(ascii((name, vocab_size)).encode()).hexdigest()
        memory = cls(paths.data_dir() / "recycling" / f"{digest[:16]}.kfm")
        memory._load()
        return memory

    def after(self, context: TokenPath) -> Candidates:
        """What followed the longest end of `context` that has been seen."""
        for order in (3, 2, 1):
            if top := self._tops.get(_key(context[-order:])):
                values = _TOP.unpack(top)
                return [(values[at], q) for at, q in enumerate(values[WIDTH:]) if q]
        return ()

    def absorb(self, table: RecyclingTable, saved: bool) -> None:
        """Takes in a finished reply's table. Unless `saved`, it lasts only for this launch."""
        entries = b"".join(_entries(table))
        self._take(entries)
        if saved and entries:
            self._unsaved.append(entries)

    def save(self) -> None:
        """Failing costs only some speed in a later launch."""
        blocks, self._unsaved = b"".join(map(_block, self._unsaved)), []
        if not (blocks and self._path):
            return
        try:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with FileLock(self._path.with_suffix(".lock")):
                if not self._path.exists():
                    write_atomically(self._path, _HEADER)
                with self._path.open("ab") as file:
                    file.write(blocks)
                if self._path.stat().st_size > MAX_FILE_BYTES:
                    self._compact(self._path)
        except OSError as error:
            _log.info("What recycling learned was not saved: %s", error)

    def clear(self) -> None:
        self._tops, self._unsaved = {}, []
        if self._path:
            self._path.unlink(missing_ok=True)

    def _load(self) -> None:
        if not (self._path and self._path.exists()):
            return
        try:
            with FileLock(self._path.with_suffix(".lock")):
                self._read(self._path)
        except OSError as error:
            _log.warning("The recycling table %s cannot be read: %s", self._path, error)

    def _read(self, path: Path) -> None:
        data = path.read_bytes()
        at, is_sound = len(_HEADER), data.startswith(_HEADER)
        while is_sound and at < len(data):
            length, checksum = _BLOCK.unpack(
                data[at : at + _BLOCK.size].ljust(_BLOCK.size, b"\xff")
            )
            entries, at = (
                data[at + _BLOCK.size : at + _BLOCK.size + length],
                at + _BLOCK.size + length,
            )
            if is_sound := len(entries) == length > 0 and zlib.crc32(entries) == checksum:
                self._take(entries)
        if not is_sound:
            _log.warning("The recycling table %s is damaged or newer, so it is dropped.", path)
            self._tops = {}
            path.unlink()

    def _take(self, entries: bytes) -> None:
        tops = self._tops
        for at in range(0, len(entries), _ENTRY_BYTES):
            key, end = entries[at : at + _CONTEXT.size], at + _ENTRY_BYTES - 1
            if entries[end] or key not in tops:  # a rejected guess does not displace real text
                tops.pop(key, None)
                tops[key] = entries[at + _CONTEXT.size : end]
        if len(tops) > MAX_CONTEXTS:
            self._tops = dict(islice(tops.items(), len(tops) - MAX_CONTEXTS * 9 // 10, None))

    @staticmethod
    def _compact(path: Path) -> None:
        """From the file alone, since this launch also knows what must not be saved."""
        stored = Memory()
        stored._read(path)
        entries = b"".join(key + top + b"\1" for key, top in stored._tops.items())
        write_atomically(path, _HEADER + (_block(entries) if entries else b""))


class Remembered:
    """The source that asks the memory about the text of one reply."""

    name = "memory"

    def __init__(self, memory: Memory, reply: Recycling) -> None:
        self._memory = memory
        self._reply = reply

    def candidates(self, path: TokenPath) -> Candidates:
        return self._memory.after(self._reply.tail + path)


def _key(context: TokenPath) -> bytes:
    return _CONTEXT.pack(*(-1, -1, *context)[-3:])


def _entries(table: RecyclingTable) -> Iterator[bytes]:
    for context, top in table.seen.items():
        tokens, chances = zip(*[*top, *[(0, 0.0)] * WIDTH][:WIDTH], strict=True)
        yield _key(context) + _TOP.pack(*tokens, *chances) + bytes([context in table.written])


def _block(entries: bytes) -> bytes:
    return _BLOCK.pack(len(entries), zlib.crc32(entries)) + entries
