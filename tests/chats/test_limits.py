"""Past a limit, a refusal comes without taking the memory or the time that the input asks for."""

import struct
import zipfile

from app.chats import limits
from app.chats.exchange.importing import import_files
from tests.chats.processes import script
from tests.chats.samples import chatgpt_chat, titles, write_json

CAPPED = """
    import pathlib, resource, sys
    from app.chats.attachments import read_attachment
    from app.chats.exchange.importing import import_files
    from app.chats.store import ChatStore
    from app.errors import UserError

    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    if sys.platform == "linux":  # macOS has no such cap
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
    with ChatStore(print) as store:
        for path in map(pathlib.Path, sys.argv[1:]):
            try:
                if path.suffix == ".txt":
                    read_attachment(path)
                else:
                    print(*import_files(store, [path]).failed)
            except UserError as error:
                print(error)
"""


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def zipped(path, start, piece, megabytes):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("conversations.json", "w") as member,
    ):
        member.write(start)
        for _ in range(megabytes):
            member.write(piece * (10**6 // len(piece)))
    return path


def stating_size(path, size):
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, size)
    path.write_bytes(data)
    return path


def test_refusals_under_a_cap_on_memory_and_time(tmp_path, full):
    (tmp_path / "endless.txt").symlink_to("/dev/zero")
    cases = {
        sparse(tmp_path / "huge.txt", 10**11): "larger than 100 MB",
        tmp_path / "endless.txt": "larger than 100 MB",
        sparse(tmp_path / "huge.json", limits.IMPORT_BYTES + 1): "more than 4 GB",
        stating_size(zipped(tmp_path / "a.zip", b"[", b" ", 1), 2**32 - 2): "more than 4 GB",
        stating_size(zipped(tmp_path / "b.zip", b"[", b" ", 5), 100): "damaged",
        zipped(tmp_path / "deep.zip", b"", b"[", 5): "nested too deeply",
        zipped(tmp_path / "strangers.zip", b"[", b"{},", 5): "not an export",
        zipped(tmp_path / "wide.zip", b"[[", b"0,", 40): "over 10,000,000 values",
        zipped(tmp_path / "wide2.zip", b'{"a": [', b"0,", 40): "over 10,000,000 values",
    }
    if full:
        cases[zipped(tmp_path / "long.zip", b'[{"title": "', b"x", 300)] = "over 200 MB"
    for line, reason in zip(script(CAPPED, *cases), cases.values(), strict=True):
        assert reason in line


def test_a_chat_with_an_overlong_message_is_skipped(store, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_CHARS", 100)
    long = chatgpt_chat("long", "Long")
    long["mapping"]["retry"]["message"]["content"]["parts"] = ["x" * 101]
    result = import_files(store, [write_json(tmp_path / "a.json", [long, chatgpt_chat(title="A")])])
    assert titles(store) == ["A"]
    assert "over 100 characters" in result.skipped[0]
