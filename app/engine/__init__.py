"""Tokens in, rounds out. No Qt, no chats, no HTTP."""
