"""The groups into which the sidebar sorts chats."""

from datetime import date, datetime
from typing import Literal

from app.chats.records import Chat

Recent = Literal["today", "yesterday", "week", "month"]
DateGroup = Literal["pinned"] | Recent | date  # an older chat's is the first day of its month

_RECENT: tuple[tuple[int, Recent], ...] = (
    (0, "today"),
    (1, "yesterday"),
    (7, "week"),
    (30, "month"),
)


def date_group(chat: Chat, now: datetime | None = None) -> DateGroup:
    """Counts calendar days in local time, so last night is "yesterday" in the morning."""
    if chat.pinned:
        return "pinned"
    updated = date.fromtimestamp(chat.updated)
    days = ((now or datetime.now()).date() - updated).days
    for most, group in _RECENT:
        if days <= most:
            return group
    return updated.replace(day=1)
