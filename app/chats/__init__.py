"""Conversations: the store, search, attachments, import and export."""
