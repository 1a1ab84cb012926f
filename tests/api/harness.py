"""A real server on loopback, with its loop on a thread, so that tests are ordinary clients."""

import asyncio
import http.client
import json
import queue
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import openai

from app.api.server import ApiServer, Served
from app.engine.events import FinalEvent, Loaded
from app.engine.jobs import Load, Task
from app.engine.options import ModelSpec, Sampling
from app.engine.worker import Worker

PATIENCE = 60  # seconds; only a failing test waits this long
HELLO = [{"role": "user", "content": "Hello"}]


class Journal:
    """Everything that the worker posts."""

    def __init__(self, worker):
        self.events = []
        self._changed = threading.Condition()
        worker.subscribe(self._hear)

    def _hear(self, event):
        with self._changed:
            self.events.append(event)
            self._changed.notify_all()

    def of(self, job, kind):
        return [event for event in self.events if event.job == job and isinstance(event, kind)]

    def wait(self, job, kind=FinalEvent):
        with self._changed:
            assert self._changed.wait_for(lambda: self.of(job, kind), PATIENCE)
            return self.of(job, kind)[0]


class Engine:
    def __init__(self, checkpoint):
        self.worker = Worker()
        self.journal = Journal(self.worker)
        loaded = self.journal.wait(self.worker.submit(Load(ModelSpec(checkpoint, bits="none"))))
        assert isinstance(loaded, Loaded), loaded
        self.name = loaded.model.name

    @contextmanager
    def held(self):
        """Keeps the worker busy, so that whatever is submitted meanwhile waits together."""
        entered, release = threading.Event(), threading.Event()

        def hold(scheduler, report):
            entered.set()
            release.wait(PATIENCE)

        self.worker.submit(Task(hold))
        assert entered.wait(PATIENCE)
        try:
            yield
        finally:
            release.set()


class Service:
    def __init__(self, worker, name, key=""):
        self.served = Served(name, Sampling(), max_tokens=12, ignore_eos=True)
        self._jobs = queue.Queue()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self.server = ApiServer(worker, lambda: self.served, self._jobs.put)
        self.run(self.server.start(0, key))
        self.port = urlsplit(self.server.url).port
        self.client = openai.OpenAI(base_url=self.server.url, api_key=key or "-", max_retries=0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.run(self.server.stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE)

    def next_job(self):
        return self._jobs.get(timeout=PATIENCE)

    def ask(self, messages=HELLO, **options):
        return self.client.chat.completions.create(model="any", messages=messages, **options)

    def send(self, body=None, headers=None, method="POST", path="/v1/chat/completions"):
        """A connection whose answer has not been read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request(method, path, data, headers or {})
        return connection

    def raw(self, *args, **kwargs):
        connection = self.send(*args, **kwargs)
        try:
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def refusal(self, *args, **kwargs):
        """The status and the error, which must have OpenAI's shape."""
        status, body = self.raw(*args, **kwargs)
        error = json.loads(body)["error"]
        assert error.keys() == {"message", "type", "param", "code"}
        assert error["message"].endswith(".")
        assert "\n" not in error["message"]
        return status, error


def joined(chunks, field="content"):
    deltas = [chunk.choices[0].delta for chunk in chunks if chunk.choices]
    return "".join(getattr(delta, field, None) or "" for delta in deltas)
