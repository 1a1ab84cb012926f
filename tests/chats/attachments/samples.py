"""The sample documents, and ways to make others."""

import io
import zipfile
from pathlib import Path

from app.chats.attachments.reading import convert

FILES = Path(__file__).parent / "files"


def sample(name):
    """Read in this process, which is quicker than a child and gives the same."""
    return convert(name, (FILES / name).read_bytes())


def line(text, x=20, y=200):
    return f"BT /F1 10 Tf {x} {y} Td ({text}) Tj ET "


def stream(content, keys=""):
    return f"<< {keys} /Length {len(content)} >>\nstream\n{content}\nendstream"


def pdf(*pages, font="", resources="", objects=()):
    """Each page is its drawing instructions. `objects` are numbered from 4."""
    first = 4 + len(objects)
    kids = " ".join(f"{first + 2 * index} 0 R" for index in range(len(pages)))
    bodies = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} /MediaBox [0 0 600 800] "
        f"/Resources << /Font << /F1 3 0 R >> {resources} >> >>",
        f"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica {font} >>",
        *objects,
    ]
    for page in pages:
        bodies += [f"<< /Type /Page /Parent 2 0 R /Contents {len(bodies) + 2} 0 R >>", stream(page)]
    out, table = io.BytesIO(), "0000000000 65535 f \n"
    out.write(b"%PDF-1.7\n")
    for number, body in enumerate(bodies, 1):
        table += f"{out.tell():010} 00000 n \n"
        out.write(f"{number} 0 obj\n{body}\nendobj\n".encode("latin-1"))
    size = len(bodies) + 1
    end = f"trailer\n<< /Root 1 0 R /Size {size} >>\nstartxref\n{out.tell()}\n%%EOF\n"
    return out.getvalue() + f"xref\n0 {size}\n{table}{end}".encode()


def edited(name, changes):
    """The sample archive with some parts replaced: by bytes, by a function of them, or by None."""
    out = io.BytesIO()
    with zipfile.ZipFile(FILES / name) as source:
        parts = {part: source.read(part) for part in source.namelist()}
    for part, change in changes.items():
        parts[part] = change(parts[part]) if callable(change) else change
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for part, content in parts.items():
            if content is not None:
                archive.writestr(part, content)
    return out.getvalue()
