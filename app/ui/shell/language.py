"""Sets the window's language once, before any text is made: ours, Qt's own, dates and glyphs."""

from PySide6.QtCore import QCoreApplication, QLibraryInfo, QLocale, QTranslator
from PySide6.QtGui import QFont

from app import i18n
from app.i18n import Language
from app.settings import SettingsFile
from app.ui.theme import LIGHT, mono_font, ui_font

# Left to choose, a system in another language may draw Chinese with Japanese letterforms.
_FALLBACK_FONTS: dict[Language, list[str]] = {
    "zh_CN": ["PingFang SC", "Noto Sans CJK SC", "Source Han Sans SC"],
}


def install(application: QCoreApplication) -> None:
    # The session reads the file again, and by then can word its faults in the right language.
    settings = SettingsFile().load(notify=lambda _trouble: None)
    choice = settings.language if settings else "system"
    language = preferred(QLocale.system().uiLanguages()) if choice == "system" else choice
    if language is None:  # English words, with the system's dates
        return
    i18n.use(language)
    if not _same_writing(QLocale.system(), QLocale(language)):
        QLocale.setDefault(QLocale(language))
    translator = QTranslator(application)
    folder = QLibraryInfo.path(QLibraryInfo.LibraryPath.TranslationsPath)
    if translator.load(f"qtbase_{language}", folder):
        application.installTranslator(translator)
    for font in ui_font(LIGHT.font_size), mono_font(LIGHT.font_size):
        QFont.insertSubstitutions(font.family(), _FALLBACK_FONTS.get(language, []))


def preferred(tags: list[str]) -> Language | None:
    """The first of the system's languages, such as "zh-Hans-CN", that the window can speak."""
    for tag in tags:
        for language in i18n.NAMES:
            # Qt adds a bare "zh" after Traditional Chinese too, where it does not mean Simplified.
            if "-" in tag and _same_writing(QLocale(tag), QLocale(language)):
                return language
    return None


def _same_writing(one: QLocale, other: QLocale) -> bool:
    return (one.language(), one.script()) == (other.language(), other.script())
