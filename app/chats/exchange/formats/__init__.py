"""One file for each format that chats are imported from or exported to."""
