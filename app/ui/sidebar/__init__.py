"""The list of chats and its search."""
