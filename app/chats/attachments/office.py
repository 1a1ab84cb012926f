"""Word, Excel, PowerPoint, OpenDocument, RTF and EPUB files as Markdown, through anydoc.

anydoc passes over a damaged part without a word, and does not say where a slide begins. So an
archive is checked here first, and each slide is given a mark. Only the child process imports this.
"""

import io
import re
import uuid
import zipfile
import zlib
from itertools import accumulate
from xml.etree import ElementTree
from xml.parsers import expat

import anydoc

from app.chats import limits
from app.chats.attachments import omissions, refusals
from app.chats.attachments.omissions import Parts
from app.messages import File

_SLIDE_MARK = f"slide{uuid.uuid4().hex}"  # no document holds it, and Markdown does not escape it
_POWERPOINT_MARK = (
    '<sp xmlns="http://schemas.openxmlformats.org/presentationml/2006/main"><txBody>'
    '<p xmlns="http://schemas.openxmlformats.org/drawingml/2006/main">'
    f"<r><t>{_SLIDE_MARK}</t></r></p></txBody></sp>"
).encode()
_IMPRESS_MARK = (
    f"<draw:page><draw:rect><text:p>{_SLIDE_MARK}</text:p></draw:rect></draw:page>".encode()
)
_SHAPE_TREE = re.compile(rb"<(?:\w+:)?spTree\b[^>]*>")
_IMPRESS_PAGE = re.compile(rb"(?=<draw:page[\s/>])")
_IMPRESS_NUMBER = re.compile(rb"<text:page-number>[^<]*</text:page-number>")  # holds "<number>"
_MARKED_LINE = re.compile(rf"^.*{_SLIDE_MARK}.*$", re.MULTILINE)
# anydoc would run a comment's author, date and text into the sentence that it is about.
_ODF_COMMENT = re.compile(
    rb"<office:annotation(?:\s[^>]*)?(?<!/)>.*?</office:annotation>", re.DOTALL
)


def read_office(name: str, data: bytes) -> File:
    try:
        if data.startswith(b"PK"):
            return _read_archive(name, data)
        return _read_older_format(name, data)
    except anydoc.EncryptedError as error:
        raise refusals.encrypted(name) from error
    except anydoc.ResourceLimitError as error:
        raise refusals.too_complex(name) from error
    except (anydoc.ConvertError, expat.ExpatError, ElementTree.ParseError) as error:
        raise refusals.damaged(name) from error


def _read_older_format(name: str, data: bytes) -> File:
    kind = anydoc.format_from_bytes(data)
    if kind is None:
        # A Word, Excel or PowerPoint file with a password is wrapped in Office 97's container.
        locked = "EncryptedPackage".encode("utf-16-le") in data
        raise refusals.encrypted(name) if locked else refusals.unrecognised(name)
    if kind == "rtf" and _is_cut_off_rtf(data):
        raise refusals.damaged(name)
    text = anydoc.to_markdown_bytes(data, kind).strip()
    return File(name, text, omissions.in_older_format(kind, data))


def _is_cut_off_rtf(data: bytes) -> bool:
    if b"\\bin" in data:  # raw bytes follow it, so its braces cannot be counted
        return not data.rstrip(b"\0\r\n ").endswith(b"}")
    markup = re.sub(rb"\\[\\{}]", b"", data)
    return markup.count(b"{") > markup.count(b"}")


def _read_archive(name: str, data: bytes) -> File:
    kind = anydoc.format_from_bytes(data)
    if kind is None:
        raise refusals.unrecognised(name)
    parts = _unpack(name, data)
    if omissions.is_locked(parts):
        raise refusals.encrypted(name)
    if kind != "epub":  # whose chapters are often loose HTML, which anydoc reads well
        for part in filter(omissions.is_content_xml, parts):
            expat.ParserCreate().Parse(parts[part], True)
    notices = omissions.in_archive(kind, parts)
    if edits := _edits(kind, parts):
        data = _pack({**parts, **edits})
    del parts, edits  # anydoc needs the memory
    text = anydoc.to_markdown_bytes(data, kind).strip()
    slides = [slide.strip() for slide in _MARKED_LINE.split(text)[1:]]
    if not any(slides):
        return File(name, "" if slides else text, notices)
    slides = [f"[Slide {n}]\n\n{slide}".rstrip() + "\n\n" for n, slide in enumerate(slides, 1)]
    pages = tuple(accumulate(map(len, slides[:-1]), initial=0))
    return File(name, "".join(slides).rstrip(), notices, pages)


def _unpack(name: str, data: bytes) -> Parts:
    """zipfile checks each file's CRC, and `read(size)` unpacks no more than the stated size."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = [member for member in archive.infolist() if not member.is_dir()]
            if sum(member.file_size for member in members) > limits.ATTACHMENT_UNPACKED_BYTES:
                raise refusals.too_large_unpacked(name)
            if any(member.flag_bits & 1 for member in members):
                raise refusals.encrypted(name)
            return {m.filename: archive.open(m).read(m.file_size + 1) for m in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise refusals.damaged(name) from error


def _pack(parts: Parts) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for part, content in parts.items():
            archive.writestr(part, content)
    return packed.getvalue()


def _edits(kind: anydoc.Format, parts: Parts) -> Parts:
    """The parts that anydoc should see changed."""
    if kind == "pptx":
        return {
            part: _SHAPE_TREE.sub(rb"\g<0>" + _POWERPOINT_MARK, content, count=1)
            for part, content in parts.items()
            if re.fullmatch(r"ppt/slides/[^/]+\.xml", part)
        }
    if kind in ("odt", "ods", "odp") and (content := parts.get("content.xml")):
        edited = _ODF_COMMENT.sub(b"", content)
        if kind == "odp":
            edited = _IMPRESS_PAGE.sub(_IMPRESS_MARK, _IMPRESS_NUMBER.sub(b"", edited))
        return {"content.xml": edited} if edited != content else {}
    return {}
