"""An MCP server in the standard library alone: it starts at once, and can misbehave on request.

It writes its process id, and then each message that it gets, to the file named by its argument.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

MODE = os.environ.get("MODE", "")
TOOLS = ("add", "echo", "hang", "die", "picture", "refuse")
JOURNAL = Path(sys.argv[1])


def note(entry):
    with JOURNAL.open("a") as file:
        print(json.dumps(entry), file=file)


def call(name, arguments):
    if name == "die":
        sys.exit(f"crashed while using {os.environ.get('API_KEY')}")
    if name == "picture":
        image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
        return {"content": [{"type": "text", "text": "A cat."}, image]}
    if name == "hang":
        return None
    text = str(arguments["a"] + arguments["b"]) if name == "add" else arguments.get("text", "No.")
    return {"content": [{"type": "text", "text": text}], "isError": name == "refuse"}


def answer(method, parameters):
    if method == "initialize":
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "plain", "version": "1"},
        }
    if method == "tools/list":  # in two pages
        names = TOOLS[2:] if parameters.get("cursor") else TOOLS[:2]
        schema = {"type": "object"}
        tools = [{"name": n, "description": f"Does {n}.", "inputSchema": schema} for n in names]
        return {"tools": tools} | ({} if parameters.get("cursor") else {"nextCursor": "more"})
    return call(parameters["name"], parameters.get("arguments", {}))


note({"pid": os.getpid()})
if MODE == "crash":
    sys.exit(f"The key {os.environ['API_KEY']} has expired")
if MODE == "noisy":
    print(f"Starting with {os.environ['API_KEY']}", flush=True)
    print("x" * 2**21, file=sys.stderr)
    os.set_blocking(2, False)  # as Node does
if MODE == "stubborn":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    note({"pid": subprocess.Popen(["sleep", "60"]).pid})
for line in sys.stdin:
    note(message := json.loads(line))
    if "id" not in message or MODE == "mute":
        continue
    reply = {"error": {"code": -32601, "message": "Method not found"}}
    if message["method"] in ("initialize", "tools/list", "tools/call"):
        reply = {"result": answer(message["method"], message.get("params", {}))}
    if all(reply.values()):
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
if MODE == "stubborn":
    time.sleep(60)
