"""One branch of a chat, as the user reads it."""
