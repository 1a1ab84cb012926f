"""A server made with the official package. With `http`, it prints its port and wants a key."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

server = MCPServer("weather", log_level="ERROR")


@server.tool()
def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return f"It is 17 degrees and foggy in {city}."


def with_key(app):
    async def guarded(scope, receive, send):
        key = dict(scope.get("headers", ())).get(b"authorization")
        refused = scope["type"] == "http" and key != b"Bearer open-sesame"
        await (Response(status_code=401) if refused else app)(scope, receive, send)

    return guarded


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    config = uvicorn.Config(with_key(server.streamable_http_app()), log_level="error")
    uvicorn.Server(config).run([listener])
else:
    server.run()
