import pytest

from app.ui.models.dialog import LibraryDialog
from app.ui.models.library import Library
from app.ui.models.welcome import WelcomePage
from app.ui.state.notices import Notices
from app.ui.state.preferences import Preferences
from app.ui.theme import Themes
from tests.models.conftest import cache, hub  # noqa: F401  (an empty cache and a local hub)


@pytest.fixture
def preferences(qapp):
    preferences = Preferences(Notices())
    yield preferences
    preferences.save()


@pytest.fixture
def library(preferences, hub):  # noqa: F811
    library = Library(preferences)
    yield library
    library.close()


@pytest.fixture
def show(qtbot, library):
    """Opens a page of this class, once the disk has been read."""

    def opened(page_class):
        page = page_class(library, themes)
        qtbot.addWidget(page)
        page.resize(760, 900)
        with qtbot.waitActive(page):
            page.show()
        library.refresh()
        qtbot.waitUntil(lambda: library.scanned)
        return page

    themes = Themes("light")
    return opened


@pytest.fixture
def welcome(show):
    return show(WelcomePage)


@pytest.fixture
def open_dialog(show):
    return lambda: show(LibraryDialog)
