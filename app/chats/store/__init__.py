"""The chats on disk: one SQLite file, its backup, and its repair."""

from app.chats.store.chat_store import ChatStore

__all__ = ["ChatStore"]
