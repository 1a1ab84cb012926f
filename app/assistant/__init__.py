"""The turn loop, and the MCP servers whose tools it calls. No Qt, and no chats."""
