"""The language of the window's text, from the gettext catalogues in assets/locale.

Only the window calls `use`, so every command speaks English. The window's process also serves the
API and builds prompts, which must stay English: they take their text through `english`.
"""

import io
from gettext import GNUTranslations, NullTranslations
from typing import Literal, Self

from app import paths

Language = Literal["en", "zh_CN"]
NAMES: dict[Language, str] = {"en": "English", "zh_CN": "简体中文"}

_language: Language = "en"
_catalogue = NullTranslations()


class Translated(str):
    """A translation that keeps its English source, also through `format` and an exception."""

    source: str

    @classmethod
    def of(cls, text: str, source: str) -> str:
        if text == source:
            return source
        translated = cls(text)
        translated.source = source
        return translated

    def format(self, *args: object, **values: object) -> str:
        sources = {name: _source_of(value) for name, value in values.items()}
        return self.of(super().format(*args, **values), self.source.format(*args, **sources))

    def __str__(self) -> Self:  # `str(error)` would otherwise make a plain copy
        return self


def use(language: Language) -> None:
    """The .po file is compiled in memory, so there is no build step and no stale copy."""
    global _language, _catalogue
    _language, _catalogue = language, NullTranslations()
    if language != "en":
        import polib

        compiled = polib.pofile(paths.asset(f"locale/{language}.po")).to_binary()
        _catalogue = GNUTranslations(io.BytesIO(compiled))


def current() -> Language:
    return _language


def gettext(message: str) -> str:
    return Translated.of(_catalogue.gettext(message), message)


def ngettext(one: str, many: str, count: int) -> str:
    return Translated.of(_catalogue.ngettext(one, many, count), one if count == 1 else many)


_ = gettext


def english(message: object) -> str:
    """A message or an error, as it reads in English."""
    text = str(message)
    return text.source if isinstance(text, Translated) else text


def _source_of(value: object) -> object:
    """Numbers stay as they are, for their format specifications."""
    return english(value) if isinstance(str(value), Translated) else value
