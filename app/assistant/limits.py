"""The limits on servers and their tools. docs/tools.md states each of them."""

START_SECONDS = 60  # npx and uvx download a server the first time that it runs
CALL_SECONDS = 60
SERVER_TOOLS = 500
TURN_CALLS = 20
RESULT_CHARS = 100_000
