"""As much of Hugging Face as a download uses, on loopback, with ways to go wrong."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "a1" * 20


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}  # id -> {file name: bytes}
        self.fetched = []  # (file name, first byte) of each GET
        self.bytes_left = None  # sent before the line is cut
        self.cut_every = None  # bytes of one response
        self.stall = False  # hang instead of cutting the line
        self.honour_range = True
        self.corrupt = False
        self.refusal = None  # (status, headers, body) for every request
        self.stopping = threading.Event()


@contextmanager
def running_hub(monkeypatch):
    with MockHub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        try:
            yield hub
        finally:
            hub.stopping.set()
            hub.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        file = re.fullmatch(rf"/(.+)/resolve/{COMMIT}/(.+)", path)
        with suppress(ConnectionError):
            if hub.refusal:
                self._answer(*hub.refusal)
            elif (repo := path.removeprefix("/api/models/")) in hub.repos:
                siblings = [{"rfilename": name} for name in hub.repos[repo]]
                listing = {"id": repo, "sha": COMMIT, "siblings": siblings}
                self._answer(200, {}, json.dumps(listing).encode())
            elif file:
                self._file(file[2], hub.repos[file[1]][file[2]])
            else:
                self._answer(404, {"X-Error-Code": "RepoNotFound"}, b"")

    def _answer(self, status, headers, body, length=None):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def _file(self, name, content):
        hub = self.server
        headers = {"ETag": f'"{hashlib.sha256(content).hexdigest()}"', "X-Repo-Commit": COMMIT}
        if self.command == "HEAD":
            self._answer(200, headers, content)
            return
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        start = int(asked[1]) if asked and hub.honour_range else 0
        hub.fetched.append((name, start))
        rest = (content[::-1] if hub.corrupt else content)[start:]
        sent = rest[: hub.bytes_left][: hub.cut_every]
        if hub.bytes_left is not None:
            hub.bytes_left -= len(sent)
        self._answer(206 if start else 200, headers, sent, len(rest))
        if hub.stall and len(sent) < len(rest):
            hub.stopping.wait()
