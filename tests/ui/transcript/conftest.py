import pytest
from PySide6.QtWidgets import QWidget

from app.ui.background import Background
from app.ui.controls import column
from app.ui.theme import Themes
from app.ui.transcript.view import Transcript


@pytest.fixture
def themes(qapp):
    return Themes("light")


@pytest.fixture
def open_transcript(qtbot, themes):
    def open_one(*entries):
        window, transcript = QWidget(), Transcript(themes, Background())
        window.setLayout(column(transcript))
        window.setFixedSize(820, 600)
        windows.append(window)
        qtbot.addWidget(window)
        transcript.set_entries(entries)
        with qtbot.waitActive(window):
            window.show()
        return transcript

    windows = []
    return open_one
