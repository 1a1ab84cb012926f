"""The sidebar's headings."""

from datetime import datetime

from app.chats.records import Chat

_RECENT = ((0, "Today"), (1, "Yesterday"), (7, "Previous 7 days"), (30, "Previous 30 days"))


def date_group(chat: Chat, now: datetime | None = None) -> str:
    """Counts calendar days in local time, so last night is "Yesterday" in the morning."""
    if chat.pinned:
        return "Pinned"
    updated = datetime.fromtimestamp(chat.updated)
    days = ((now or datetime.now()).date() - updated.date()).days
    return next((name for most, name in _RECENT if days <= most), f"{updated:%B %Y}")
