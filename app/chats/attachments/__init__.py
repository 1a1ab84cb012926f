"""Files as text or pictures. docs/attachments.md lists the formats, notices and limits."""

from app.chats.attachments.reading import read_attachment

__all__ = ["read_attachment"]
