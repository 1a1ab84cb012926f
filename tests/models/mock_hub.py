"""As much of Hugging Face as a search and a download use, on loopback, with ways to go wrong."""

import hashlib
import json
import re
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qs, urlencode, urlsplit

from huggingface_hub import close_session, constants

from app.models.hub import Hub
from app.settings import Network

COMMIT = "a1" * 20


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.elsewhere = self.url  # where its links to next pages lead
        self.repos = {}  # id -> {file name: bytes}
        self.about = {}  # id -> what the Hub says of it, over what it reads from the files
        self.requests = []  # (path, Authorization header) of each request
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
        # With telemetry on, huggingface_hub makes a request of its own to the real site.
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        try:
            yield hub
        finally:
            Hub(Network())  # a test's proxy must not outlive it
            close_session()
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
        hub.requests.append((self.path, self.headers.get("Authorization")))
        query = parse_qs(urlsplit(self.path).query)
        with suppress(ConnectionError):
            if hub.refusal:
                self._answer(*hub.refusal)
            elif path == "/api/models":
                self._search(query)
            elif (repo := path.removeprefix("/api/models/")) in hub.repos:
                self._answer(200, {}, json.dumps(self._about(repo, "blobs" in query)).encode())
            elif file:
                self._file(file[2], hub.repos[file[1]][file[2]])
            else:
                self._answer(404, {"X-Error-Code": "RepoNotFound"}, b"")

    def _about(self, repo, with_sizes=False):
        files, about = self.server.repos.get(repo), self.server.about.get(repo, {})
        if files is None:
            return {"id": repo, **about}
        config = json.loads(files.get("config.json", "{}"))
        shown = ("architectures", "model_type", "quantization_config")
        return {
            "id": repo,
            "sha": COMMIT,
            "siblings": [
                {"rfilename": name, **({"size": len(content)} if with_sizes else {})}
                for name, content in files.items()
            ],
            "config": {key: config[key] for key in shown if key in config},
            "safetensors": {"parameters": {"BF16": 1000}, "total": 1000},
            **about,
        }

    def _search(self, query):
        """Pages as the Hub does, by a Link header."""
        words = query["search"][0].lower().split()
        known = {**self.server.repos, **self.server.about}
        found = [repo for repo in known if all(word in repo.lower() for word in words)]
        start = int(query.get("cursor", [0])[0])
        end = start + int(query["limit"][0])
        following = urlencode({**query, "cursor": end}, doseq=True)
        link = {"Link": f'<{self.server.elsewhere}/api/models?{following}>; rel="next"'}
        page = [
            {key: value for key, value in self._about(repo).items() if key in query["expand"]}
            | {"id": repo}
            for repo in found[start:end]
        ]
        self._answer(200, link if end < len(found) else {}, json.dumps(page).encode())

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


@contextmanager
def running_socks_proxy(hub):
    """SOCKS 5 with no password. It passes every connection to `hub`, and lists the ports asked."""

    class Relay(StreamRequestHandler):
        rbufsize = 0

        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\x05\x00")
            proxy.ports.append(int.from_bytes(self.rfile.read(10)[-2:]))
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            _Handler(self.request, self.client_address, hub)

    with ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.url, proxy.ports = f"socks5://127.0.0.1:{proxy.server_address[1]}", []
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


@contextmanager
def dead_address():
    """A port of ours on which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"
