"""The user's token, mirror and proxy, and a wait on the network that can be given up at once."""

import queue
import re
import threading
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from app.errors import CancelledError, UserError
from app.i18n import _
from app.stored import write_atomically

T = TypeVar("T")

POLL_S = 0.05


def token_file() -> Path:
    """huggingface_hub's own, so other programs that use it share the token."""
    from huggingface_hub import constants

    return Path(constants.HF_TOKEN_PATH)


def save_token(token: str) -> None:
    """An empty one removes it. `huggingface_hub.login` would go online to do the same."""
    token = token.strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise UserError(_("That is not a token. A token is one word, such as hf_AbC123."))
    try:
        if token:
            write_atomically(token_file(), token.encode())
            token_file().chmod(0o600)
        else:
            token_file().unlink(missing_ok=True)
    except OSError as error:
        text = _("Could not change {file}: {cause}. Check the folder’s permissions.")
        raise UserError(text.format(file=token_file(), cause=error.strerror)) from error


def mirror_address(typed: str) -> str:
    """As it is kept in the settings; empty for none."""
    address = _address(typed, ("https", "http"))
    if address is None:
        raise UserError(_("A mirror’s address looks like https://mirror.example.com."))
    return address


def proxy_address(typed: str) -> str:
    """As it is kept in the settings; empty for none. Many programs write socks for socks5."""
    typed = re.sub(r"^\s*socks://", "socks5://", typed, flags=re.IGNORECASE)
    address = _address(typed, ("http", "https", "socks5", "socks5h"))
    if address is None:
        raise UserError(
            _("A proxy’s address looks like 127.0.0.1:8080, or socks5://127.0.0.1:1080 for SOCKS.")
        )
    return address


def _address(typed: str, schemes: tuple[str, ...]) -> str | None:
    """None if it is not one. An address that names no scheme gets the first."""
    if not (typed := typed.strip()):
        return ""
    try:
        parts = urlsplit(typed if "://" in typed else f"{schemes[0]}://{typed}")
        valid = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        return None
    return parts.geturl().rstrip("/") if valid and re.fullmatch(r"[^\s?#]+", typed) else None


def interruptibly(
    produce: Callable[[], Iterable[T]], cancel: threading.Event
) -> Generator[T, None, None]:
    """Yields what `produce` yields. A blocked socket holds up only the thread that runs it."""
    items: queue.Queue[tuple[T] | Exception | None] = queue.Queue(maxsize=64)
    abandoned = threading.Event()

    def pump() -> None:
        try:
            for item in produce():
                items.put((item,))
                if abandoned.is_set():
                    return
            items.put(None)
        except Exception as error:  # noqa: BLE001  (raised again on the caller's thread)
            items.put(error)

    threading.Thread(target=pump, name="network", daemon=True).start()
    try:
        while not cancel.is_set():
            try:
                received = items.get(timeout=POLL_S)
            except queue.Empty:
                continue
            if received is None:
                return
            if isinstance(received, Exception):
                raise received
            yield received[0]
        raise CancelledError
    finally:
        abandoned.set()
        while not items.empty():  # frees a pump that is waiting for room
            items.get()
