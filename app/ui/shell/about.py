"""The About box."""

from PySide6.QtCore import QSize, Qt, qVersion
from PySide6.QtWidgets import QDialog, QLabel, QWidget

from app import __version__
from app.ui import icons
from app.ui.controls import Label, column


class AboutDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("About KFlash Chat")
        logo = QLabel()
        logo.setPixmap(icons.app_icon().pixmap(QSize(96, 96), self.devicePixelRatioF()))
        licences = (
            f"Free software under the MIT licence. Built with MLX (MIT), and with "
            f"Qt {qVersion()} and PySide6, which are used under the GNU LGPL version 3."
        )
        labels = (
            logo,
            Label("KFlash Chat", "title"),
            Label(f"Version {__version__}", "muted"),
            Label("Chat with a local model, faster through tree speculation.", wrap=True),
            Label(licences, "caption", wrap=True),
        )
        for label in labels:
            label.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self.setLayout(column(*labels, spacing=10, margins=(32, 24, 32, 28)))
        self.setFixedSize(420, self.heightForWidth(420))
