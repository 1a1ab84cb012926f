"""Uses the window as a person would: by the names of its controls, with keys and clicks."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QLabel, QMenu, QWidget

from app.ui.chat.banners import Banner
from app.ui.shell.window import MainWindow
from app.ui.state.session import Session

PATIENCE_MS = 120_000


def name_of(widget):
    text = widget.text() if isinstance(widget, QAbstractButton) else ""
    return widget.accessibleName() or text


class User:
    def __init__(self, qtbot, worker, model, drafter=None):
        self.qtbot, self.worker = qtbot, worker
        self.session = Session(worker)
        self.window = MainWindow(self.session)
        self.window.resize(1300, 800)
        self.window.show()
        self.activate(self.window)
        self.session.start(model, drafter)
        self._open = True

    def quit(self):
        if self._open:
            self._open = False
            self.window.close()
            self.session.close()
            self.window.deleteLater()
            # Left to the collector, one could be freed on another thread with its timer running.
            for controller in vars(self.session).values():
                if isinstance(controller, QObject):
                    controller.deleteLater()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)
        return condition()

    def activate(self, window):
        window.activateWindow()
        self.until(window.isActiveWindow)

    def all(self, name, inside=None):
        widgets = (inside or self.window).findChildren(QWidget)
        found = [each for each in widgets if name_of(each) == name and each.isVisible()]
        return sorted(found, key=lambda each: each.mapToGlobal(each.rect().center()).y())

    def find(self, name, inside=None):
        return self.until(lambda: self.all(name, inside))[-1]

    def click(self, name, inside=None):
        self.find(name, inside)
        buttons = [each for each in self.all(name, inside) if isinstance(each, QAbstractButton)]
        assert buttons[-1].isEnabled(), f"{name} is disabled"
        QTest.mouseClick(buttons[-1], Qt.MouseButton.LeftButton)

    def type(self, text):
        QTest.keyClicks(QApplication.focusWidget(), text)

    def press(self, keys):
        combination = QKeySequence(keys)[0]
        QTest.keyClick(
            QApplication.focusWidget(), combination.key(), combination.keyboardModifiers()
        )

    def choose(self, text, menu=None):
        """A menu item, from the menu bar unless a pop-up is given."""
        menus = [menu] if menu else self.window.menuBar().findChildren(QMenu)
        (action,) = [
            a for m in menus for a in m.actions() if a.text().replace("&", "").startswith(text)
        ]
        assert action.isEnabled(), f"{text} is disabled"
        if menu:
            menu.close()
            self.activate(self.window)
        action.trigger()

    def enter(self, name, text, inside):
        self.find(name, inside).setFocus()
        self.press("Ctrl+A")
        self.type(text)
        self.press("Tab")

    def pick(self, name, text, inside):
        box = self.find(name, inside)
        self.until(lambda: box.findText(text) >= 0)
        box.showPopup()
        box.view().setCurrentIndex(box.model().index(box.findText(text), 0))
        QTest.keyClick(box.view(), Qt.Key.Key_Return)

    def dialog(self, kind=QDialog):
        shown = self.until(lambda: [d for d in self.window.findChildren(kind) if d.isVisible()])
        self.activate(shown[-1])
        return shown[-1]

    def text(self, inside=None):
        labels = (inside or self.window).findChildren(QLabel)
        return "\n".join(label.text() for label in labels if label.isVisible())

    @property
    def banners(self):
        shown = [each for each in self.window.findChildren(Banner) if each.isVisible()]
        return "\n".join(self.text(banner) for banner in shown)

    @property
    def editor(self):
        return self.window.page.composer.editor

    @property
    def entries(self):
        return self.window.page.transcript.entries

    @property
    def messages(self):
        return [entry.text for entry in self.entries]

    @property
    def panel(self):
        return self.window.panel_dock.panel

    @property
    def chat_list(self):
        return self.window.sidebar.list

    @property
    def sidebar(self):
        model = self.chat_list.model()
        return [model.index(place).data() for place in range(model.rowCount())]

    def row_area(self, title):
        self.until(lambda: title in self.sidebar)
        return self.chat_list.visualRect(self.chat_list.model().index(self.sidebar.index(title)))

    def open_chat(self, title):
        point = self.row_area(title).center()
        QTest.mouseClick(self.chat_list.viewport(), Qt.MouseButton.LeftButton, pos=point)

    def click_row_button(self, title):
        area = self.row_area(title)
        point = area.center()
        point.setX(area.right() - 16)
        QTest.mouseClick(self.chat_list.viewport(), Qt.MouseButton.LeftButton, pos=point)

    def wait_for_model(self):
        self.until(lambda: self.session.model.state == "ready")

    def send(self, text):
        self.editor.setFocus()
        self.type(text)
        self.press("Return")

    def ask(self, text):
        """With a scripted worker: sends, and returns the reply for the test to write."""
        before = len(self.worker.replies)
        self.send(text)
        return self.until(lambda: self.worker.replies[before:])[0]

    def finish(self, reply, *texts, reason="stop"):
        reply.say(*texts)
        reply.finish(reason)
        self.wait_for_reply()

    def wait_for_reply(self):
        self.find("Send")

    def exchange(self, question, answer):
        self.finish(self.ask(question), answer)
