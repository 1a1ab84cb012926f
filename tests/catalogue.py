"""The messages in the source, and a command that brings the catalogues up to date with them.

`python -m tests.catalogue` adds each new message with an empty translation and drops unused ones.
"""

import tomllib
from pathlib import Path

import polib
from babel.messages.extract import extract_from_dir

from app import i18n, paths

APP = Path(i18n.__file__).parent
LANGUAGES = [language for language in i18n.NAMES if language != "en"]


def catalogue_of(language):
    return polib.pofile(paths.asset(f"locale/{language}.po"), wrapwidth=100)


def source_messages():
    """An untranslated entry for each message, with the files that use it."""
    entries = {}
    for file, message, comments in _extracted():
        one, many = (message, "") if isinstance(message, str) else message
        entry = entries.setdefault(one, polib.POEntry(msgid=one))
        entry.msgid_plural = entry.msgid_plural or many
        entry.msgstr_plural = {0: ""} if entry.msgid_plural else {}
        entry.comment = entry.comment or " ".join(comments)
        entry.occurrences = sorted({*entry.occurrences, (file, "")})
    return entries


def _extracted():
    for file, _line, message, comments, _context in extract_from_dir(
        APP, comment_tags=["Translators:"], strip_comment_tags=True
    ):
        yield f"app/{file}", message, comments
    for model in tomllib.loads(paths.asset("catalogue.toml").read_text("utf-8"))["models"]:
        yield "assets/catalogue.toml", model["summary"], []


def update(language):
    catalogue, entries = catalogue_of(language), source_messages()
    for old in catalogue:
        if (new := entries.get(old.msgid)) and new.msgid_plural == old.msgid_plural:
            new.msgstr, new.msgstr_plural = old.msgstr, old.msgstr_plural
            new.tcomment, new.flags = old.tcomment, old.flags
    catalogue[:] = entries.values()
    catalogue.save()
    print(f"{catalogue.fpath}: {len(catalogue.untranslated_entries())} to translate")


if __name__ == "__main__":
    for each in LANGUAGES:
        update(each)
