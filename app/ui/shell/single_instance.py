"""One window for each store of chats: a second launch hands over to the first."""

import hashlib
import os
from pathlib import Path

from PySide6.QtCore import QDir, QLockFile, QObject, Signal
from PySide6.QtNetwork import QLocalServer, QLocalSocket

from app.errors import UserError

PATIENCE_MS = 10_000  # the first launch may still be starting, or just closing
RETRY_MS = 100


class SingleInstance(QObject):
    relaunched = Signal(str)  # the model that the second launch named, or ""

    def __init__(self, data_folder: Path) -> None:
        super().__init__()
        # Not inside the folder: that may be read-only, or too long a path for a socket.
        key = os.fsencode(f"{os.getuid()} {data_folder.resolve()}")
        self._name = f"kflash-chat-{hashlib.sha256(key).hexdigest()[:16]}"
        self._lock = QLockFile(QDir.temp().filePath(f"{self._name}.lock"))
        self._lock.setStaleLockTime(0)  # stale only once its process is gone
        self._server = QLocalServer(self)
        self._server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
        self._server.newConnection.connect(self._receive)

    def claim(self, model: str | None) -> bool:
        """True for the first launch. A later one wakes the first, and gets False."""
        for attempt in range(PATIENCE_MS // RETRY_MS):
            locked = self._lock.tryLock(RETRY_MS if attempt else 0)
            # A full or read-only temporary folder must not keep the app from starting.
            if locked or self._lock.error() != QLockFile.LockError.LockFailedError:
                QLocalServer.removeServer(self._name)
                self._server.listen(self._name)
                return True
            if self._hand_over(model or ""):
                return False
        raise UserError("KFlash Chat is running but does not answer. Quit it and try again.")

    def stop_listening(self) -> None:
        """From now on a new launch waits for `release`, instead of waking a closing window."""
        self._server.close()

    def release(self) -> None:
        self.stop_listening()
        self._lock.unlock()

    def _hand_over(self, model: str) -> bool:
        socket = QLocalSocket()
        socket.connectToServer(self._name)
        if not socket.waitForConnected(RETRY_MS):
            return False
        if model and Path(model).is_dir():
            model = str(Path(model).resolve())  # the first launch has another working folder
        socket.write(os.fsencode(model) + b"\n")
        return socket.waitForBytesWritten(PATIENCE_MS)

    def _receive(self) -> None:
        socket = self._server.nextPendingConnection()
        if socket.canReadLine() or socket.waitForReadyRead(RETRY_MS * 5):
            self.relaunched.emit(os.fsdecode(bytes(socket.readLine().data()).rstrip(b"\n")))
        socket.deleteLater()
