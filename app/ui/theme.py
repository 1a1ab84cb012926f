"""Every colour, font and size of the window, in light and dark."""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from string import Template

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontDatabase, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication

from app import paths
from app.settings import ThemeMode


@dataclass(frozen=True)
class Theme:
    """Colours are "#rrggbb"; sizes are logical pixels before zoom."""

    dark: bool
    background: str  # the conversation and dialogs
    sidebar: str  # the sidebar and the panel
    surface: str  # cards, fields and menus
    bubble: str  # the user's messages
    code_background: str
    hover: str
    selected: str
    border: str
    border_strong: str
    text: str
    muted: str  # secondary text; at least 4.5:1 on every ground above
    faint: str  # disabled text and decoration
    accent: str
    accent_hover: str
    accent_soft: str  # a wash behind ordinary text
    on_accent: str
    success: str
    warning: str
    warning_soft: str
    danger: str
    danger_soft: str
    highlight: str  # behind a search match
    plot_grid: str
    plot_series: tuple[str, ...]  # the accent first
    font_size: int = 13
    small_font_size: int = 12
    reading_font_size: int = 15  # messages and the composer
    figure_font_size: int = 26  # the panel's speed-up
    radius: int = 8
    column_width: int = 760
    header_height: int = 52


LIGHT = Theme(
    dark=False,
    background="#ffffff",
    sidebar="#f7f7f9",
    surface="#ffffff",
    bubble="#f1f1f5",
    code_background="#f6f6f9",
    hover="#eeeef2",
    selected="#e6e6ec",
    border="#e4e4ea",
    border_strong="#c9c9d3",
    text="#1b1b22",
    muted="#63636f",
    faint="#a0a0ac",
    accent="#5450e0",
    accent_hover="#4541c9",
    accent_soft="#ebeafe",
    on_accent="#ffffff",
    success="#157a4a",
    warning="#935b00",
    warning_soft="#fdf4df",
    danger="#c02b33",
    danger_soft="#fdecec",
    highlight="#ffe9a3",
    plot_grid="#e9e9ee",
    plot_series=("#5450e0", "#0e8f86", "#c9750a", "#c2418c", "#63636f"),
)

DARK = Theme(
    dark=True,
    background="#1a1a1f",
    sidebar="#141418",
    surface="#232329",
    bubble="#2a2a32",
    code_background="#131317",
    hover="#27272e",
    selected="#303039",
    border="#2e2e36",
    border_strong="#484854",
    text="#ececf1",
    muted="#a2a2af",
    faint="#6a6a77",
    accent="#918eff",
    accent_hover="#a8a6ff",
    accent_soft="#2e2d52",
    on_accent="#14132e",
    success="#55cf94",
    warning="#edb656",
    warning_soft="#342b17",
    danger="#ff8a8e",
    danger_soft="#3b2023",
    highlight="#5f4e14",
    plot_grid="#26262d",
    plot_series=("#918eff", "#45c8bd", "#f0ab4a", "#f083bd", "#a2a2af"),
)


def ui_font(pixels: float) -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.GeneralFont)
    if sys.platform != "darwin" and QFontDatabase.hasFamily("Inter"):
        font = QFont("Inter")
    font.setPixelSize(round(pixels))
    return font


def mono_font(pixels: float) -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    for family in ("Menlo", "JetBrains Mono", "DejaVu Sans Mono"):
        if QFontDatabase.hasFamily(family):
            font = QFont(family)
            break
    font.setPixelSize(round(pixels))
    return font


class Themes(QObject):
    """The theme and text zoom in force. Making one styles the whole application."""

    changed = Signal()

    def __init__(self, mode: ThemeMode = "system", zoom: float = 1.0) -> None:
        super().__init__()
        self.zoom = zoom  # scales the conversation and the composer
        self._mode = mode
        self.current = self._wanted()
        _style_application(self.current)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow)

    def set_mode(self, mode: ThemeMode) -> None:
        self._mode = mode
        # Native title bars and file dialogs follow this hint.
        schemes = {"light": Qt.ColorScheme.Light, "dark": Qt.ColorScheme.Dark}
        QGuiApplication.styleHints().setColorScheme(schemes.get(mode, Qt.ColorScheme.Unknown))
        self._follow()

    def set_zoom(self, zoom: float) -> None:
        if zoom != self.zoom:
            self.zoom = zoom
            self.changed.emit()

    def _wanted(self) -> Theme:
        if self._mode == "system":
            dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
            return DARK if dark else LIGHT
        return DARK if self._mode == "dark" else LIGHT

    def _follow(self) -> None:
        if (wanted := self._wanted()) is not self.current:
            self.current = wanted
            _style_application(wanted)
            self.changed.emit()


def _style_application(theme: Theme) -> None:
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    template = Template(Path(__file__).with_name("style.qss").read_text(encoding="utf-8"))
    sheet = template.substitute(asdict(theme), icons=paths.asset("icons").as_posix())
    if sheet == application.styleSheet():
        return
    if not application.styleSheet():
        application.setStyle("Fusion")  # the one base style that a sheet changes alike everywhere
        application.setFont(ui_font(theme.font_size))
    application.setPalette(_palette(theme))
    application.setStyleSheet(sheet)


def _palette(theme: Theme) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.surface), QColor(theme.background))
    for colour, roles in (
        (theme.text, (role.WindowText, role.Text, role.ButtonText, role.ToolTipText)),
        (theme.surface, (role.Base, role.Button, role.ToolTipBase)),
        (theme.bubble, (role.AlternateBase,)),
        (theme.muted, (role.PlaceholderText,)),
        (theme.accent, (role.Highlight, role.Accent, role.Link, role.LinkVisited)),
        (theme.on_accent, (role.HighlightedText,)),
    ):
        for each in roles:
            palette.setColor(each, QColor(colour))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(theme.faint))
    return palette
