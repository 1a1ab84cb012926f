"""Where the app keeps things. KFLASH_CHAT_HOME moves all of them."""

import os
from collections.abc import Callable
from pathlib import Path

import platformdirs


def data_dir() -> Path:
    """Chats, settings and budgets."""
    return _folder("", platformdirs.user_data_path)


def cache_dir() -> Path:
    """What can be made again: quantized copies and kernel verdicts."""
    return _folder("cache", platformdirs.user_cache_path)


def log_file() -> Path:
    return _folder("logs", platformdirs.user_log_path) / "kflash-chat.log"


def asset(name: str) -> Path:
    """A shipped file: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    root = package / "assets"
    return (root if root.is_dir() else package.parent / "assets") / name


def _folder(under_home: str, platform_default: Callable[[str], Path]) -> Path:
    if home := os.environ.get("KFLASH_CHAT_HOME"):
        return Path(home).expanduser() / under_home
    return platform_default("kflash-chat")
