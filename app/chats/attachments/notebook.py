"""A Jupyter notebook as Markdown: its cells, and the text that they printed."""

import json
import re
from typing import Any

from app.chats.attachments import refusals
from app.chats.attachments.decoding import without_terminal_codes
from app.i18n import _
from app.messages import File, fenced

_DATA_URL = re.compile(r"data:image/[\w.+-]+;base64,[\w+/=]*")
_TEXT_TYPES = ("text/markdown", "text/latex", "text/plain")  # the best first

Json = dict[str, Any]


def read_notebook(source: File) -> File:
    """`source` is the file read as text."""
    name, notices = source.name, list(source.notices)
    if not source.text.strip():
        return source
    try:
        notebook = json.loads(source.text, strict=False)
        if "worksheets" in notebook:
            return source  # IPython's layout until 2015, which is still legible as JSON
        language = _language(notebook.get("metadata") or {})
        blocks = [block for cell in notebook["cells"] for block in _cell(cell, language, notices)]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise refusals.damaged(name) from error
    text, pictures = _DATA_URL.subn("", "\n\n".join(blocks))
    if pictures:
        notices.append(_("Pictures were left out."))
    return File(name, text, tuple(dict.fromkeys(notices)))


def _language(metadata: Json) -> str:
    kernel, info = metadata.get("kernelspec") or {}, metadata.get("language_info") or {}
    return re.sub(r"[^\w+#-]", "", info.get("name") or kernel.get("language") or "")


def _cell(cell: Json, language: str, notices: list[str]) -> list[str]:
    """Its blocks of Markdown. What is left out is added to `notices`."""
    blocks = []
    if source := _joined(cell["source"]):
        blocks.append(fenced(source, language) if cell["cell_type"] == "code" else source)
    if cell.get("attachments"):
        notices.append(_("Pictures were left out."))
    outputs = [_output(output, notices) for output in cell.get("outputs") or ()]
    if printed := "\n".join(filter(None, outputs)):
        blocks.append(fenced(printed, "output"))
    return blocks


def _output(output: Json, notices: list[str]) -> str:
    if output["output_type"] == "stream":
        return _joined(output["text"])
    if output["output_type"] == "error":
        return _joined("\n".join(output["traceback"]) or f"{output['ename']}: {output['evalue']}")
    forms = output["data"]
    text = next((_joined(forms[kind]) for kind in _TEXT_TYPES if kind in forms), "")
    if any(kind.startswith("image/") for kind in forms):
        notices.append(_("Pictures were left out."))
    elif forms and (not text or text.startswith("<IPython.")):  # a placeholder for HTML or sound
        notices.append(_("Output that is not text was left out."))
    return text


def _joined(lines: str | list[str]) -> str:
    """As it was last shown: a progress bar redraws its line after each carriage return."""
    text = without_terminal_codes("".join(lines)).replace("\0", "")
    shown = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return "\n".join(shown).strip("\n")
