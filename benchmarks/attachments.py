"""Reading attachments: growth with the document's size, and how long refusals take.

    python -m benchmarks.attachments [growth|refusals]

Each figure comes from a fresh process. Time is by the clock, with the child's start. Memory is the
peak resident size of the process that parses the file. A stall is the longest that another thread,
such as the window's, waited for the interpreter meanwhile.
"""

import io
import json
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from app.chats.attachments import read_attachment
from app.engine.text.passages import best_passages
from app.errors import UserError
from tests.chats.attachments.samples import edited, line, pdf, stream

REPEATS = 3
_random = random.Random(0)
_WORDS = ["".join(_random.choices("eeettaaooiinnsshrdlcu", k=2 + n % 8)) for n in range(5000)]


def sentence() -> str:
    return " ".join(_random.choices(_WORDS, k=12)).capitalize() + "."


def with_rows(name: str, part: str, before: bytes, rows: list[str]) -> bytes:
    added = "".join(rows).encode()
    return edited(name, {part: lambda xml: xml.replace(before, added + before, 1)})


def make_pdf(pages: int) -> bytes:
    return pdf(
        *("".join(line(sentence(), y=780 - 18 * n) for n in range(40)) for _ in range(pages))
    )


def make_docx(pages: int) -> bytes:
    rows = [f"<w:p><w:r><w:t>{sentence()}</w:t></w:r></w:p>" for _ in range(40 * pages)]
    return with_rows("note.docx", "word/document.xml", b"<w:sectPr", rows)


def make_odt(pages: int) -> bytes:
    rows = [f"<text:p>{sentence()}</text:p>" for _ in range(40 * pages)]
    return with_rows("report.odt", "content.xml", b"</office:text>", rows)


def make_epub(pages: int) -> bytes:
    rows = [f"<p>{sentence()}</p>" for _ in range(40 * pages)]
    return with_rows("tides.epub", "EPUB/c0.xhtml", b"</body>", rows)


def make_xlsx(count: int) -> bytes:
    def row() -> str:
        return "".join(f"<c><v>{_random.randrange(10**5)}</v></c>" for _ in range(10))

    rows = [f"<row>{row()}</row>" for _ in range(count)]
    return with_rows("stock.xlsx", "xl/worksheets/sheet1.xml", b"</sheetData>", rows)


def make_pptx(slides: int) -> bytes:
    """The sample's first slide, as that many separate slides."""
    with zipfile.ZipFile(io.BytesIO(edited("deck.pptx", {}))) as deck:
        first = deck.read("ppt/slides/slide1.xml")
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/slide"
    numbers = range(100, 100 + slides)
    ids = "".join(f'<p:sldId id="{1000 + n}" r:id="s{n}"/>' for n in numbers).encode()
    links = "".join(
        f'<Relationship Id="s{n}" Type="{kind}" Target="slides/slide{n}.xml"/>' for n in numbers
    ).encode()
    changes = {
        f"ppt/slides/slide{n}.xml": first.replace(b"Dredge", sentence().encode() * 5)
        for n in numbers
    } | {
        "ppt/presentation.xml": lambda xml: re.sub(rb"(<p:sldId [^>]*>)+", ids, xml),
        "ppt/_rels/presentation.xml.rels": lambda xml: xml.replace(b"</Rel", links + b"</Rel"),
    }
    return edited("deck.pptx", changes)


def make_notebook(cells: int) -> bytes:
    plot = {"output_type": "display_data", "data": {"image/png": "A" * 20_000}}
    cell = {"cell_type": "code", "source": [sentence() + "\n"] * 10, "outputs": [plot]}
    return json.dumps({"cells": [cell] * cells}).encode()


def make_text(characters: int) -> bytes:
    return ("Un café et une crème brûlée.\n" * (characters // 29)).encode("cp1252")


USUAL: dict[str, tuple[Callable[[int], bytes], int, str]] = {
    "pdf": (make_pdf, 50, "pages"),
    "docx": (make_docx, 50, "pages"),
    "odt": (make_odt, 50, "pages"),
    "epub": (make_epub, 250, "pages"),
    "xlsx": (make_xlsx, 2000, "rows of 10 cells"),
    "pptx": (make_pptx, 40, "slides"),
    "ipynb": (make_notebook, 100, "cells with plots"),
    "txt": (make_text, 500_000, "characters"),
}


def nested_figures() -> bytes:
    keys = "/Subtype /Form /BBox [0 0 600 800] /Resources << /XObject << /X {} 0 R >> >>"
    figures = [stream("/X Do " * 10, keys.format(number + 1)) for number in range(4, 16)]
    return pdf("/X Do", resources="/XObject << /X 4 0 R >>", objects=figures)


def packed_blanks() -> bytes:
    packer = zlib.compressobj(1)
    packed = b"".join(packer.compress(b" " * 10**7) for _ in range(150)) + packer.flush()
    figure = stream(packed.decode("latin-1"), "/Subtype /Form /Filter /FlateDecode")
    return pdf("/X Do", resources="/XObject << /X 4 0 R >>", objects=[figure])


BAD: dict[str, Callable[[], bytes]] = {
    "cut-off.pdf": lambda: make_pdf(500)[:-50_000],
    "cut-off.docx": lambda: make_docx(500)[:-50_000],
    "unpacks-to-300-MB.docx": lambda: edited("note.docx", {"word/a.bin": bytes(300 * 10**6)}),
    "a-million-paragraphs.docx": lambda: with_rows(
        "note.docx",
        "word/document.xml",
        b"<w:sectPr",
        ["<w:p><w:r><w:t>a</w:t></w:r></w:p>"] * 10**6,
    ),
    "nested-figures.pdf": nested_figures,
    "unpacks-to-1.5-GB.pdf": packed_blanks,
    "30-million-lists.ipynb": lambda: b'{"cells": [' + b"[]," * 30_000_000 + b"[]]}",
    "99-MB.txt": lambda: "日本語のログです\n".encode() * (99 * 10**6 // 25),
}


def measure(path: Path) -> dict[str, object]:
    """Runs in the fresh process."""
    start = last = time.perf_counter()
    stall = 0.0
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read_attachment, path)
        while not reading.done():
            time.sleep(0.001)
            now = time.perf_counter()
            stall, last = max(stall, now - last), now
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    peak = peak or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    figures = {"seconds": last - start, "MB": peak * unit / 1e6, "stall ms": stall * 1000}
    try:
        attachment = reading.result()
    except UserError as refusal:
        return figures | {"result": str(refusal)}
    start = time.perf_counter()
    best_passages(attachment, " ".join(_WORDS[:8]), 4000, lambda text: len(text) // 4)
    figures["passages ms"] = (time.perf_counter() - start) * 1000
    return figures | {"result": f"{len(attachment.text):,} characters"}


def report(what: str, path: Path, repeats: int) -> None:
    # Through a shell that forks: on Linux a process inherits its parent's peak memory.
    command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-m", "benchmarks.attachments"]
    runs = [json.loads(subprocess.check_output([*command, "one", path])) for _ in range(repeats)]
    result = runs[0].pop("result")
    figures = (f"{statistics.median(run[key] for run in runs):.2f} {key}" for key in runs[0])
    print(f"{what}: {', '.join(figures)}; {result}", flush=True)


def main(part: str = "all", path: str = "") -> None:
    if part == "one":
        print(json.dumps(measure(Path(path))))
        return
    with tempfile.TemporaryDirectory() as scratch:
        for suffix, (make, usual, unit) in USUAL.items() if part != "refusals" else ():
            for size in (usual, 10 * usual):
                (file := Path(scratch, f"a.{suffix}")).write_bytes(make(size))
                report(f"{suffix}, {size:,} {unit}", file, REPEATS)
        for name, make_bad in BAD.items() if part != "growth" else ():
            (file := Path(scratch, name)).write_bytes(make_bad())
            report(name, file, 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
