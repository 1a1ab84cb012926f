"""A real server on loopback, with its loop on a thread, so that tests are ordinary clients."""

import asyncio
import http.client
import json
import queue
import threading
from contextlib import contextmanager
from functools import cached_property
from types import SimpleNamespace
from urllib.parse import urlsplit

import anthropic
import mlx.core as mx
import openai

from app.api.server import ApiServer, Served
from app.engine.events import FinalEvent, Loaded
from app.engine.jobs import Load, Task
from app.engine.options import ModelSpec, Sampling, Speculation
from app.engine.worker import Worker

PATIENCE = 60  # seconds; only a failing test waits this long
HELLO = [{"role": "user", "content": "Hello"}]
# One red pixel.
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Rome"]}},
    "required": ["city"],
    "additionalProperties": False,
}
THOUGHT = "<think>\nTwo cities.\n</think>\n\n"


def call_of(city, name="weather"):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {{"city": "{city}"}}}}\n</tool_call>'


TWO_CALLS = f"{THOUGHT}I will look.{call_of('Oslo')}\n{call_of('Rome')}"
# How the scripted engine's template shows that step, and the results "Cold" and "Warm".
TWO_RESULTS = (
    f"assistant\nTwo cities.|I will look.{call_of('Oslo')}\n{call_of('Rome')}<|im_end|>\n"
    "<|im_start|>tool\nCold<|im_end|>\n<|im_start|>tool\nWarm<|im_end|>\n<|im_start|>assistant\n"
)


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


class ScriptedEngine(Engine):
    """The real engine, with a model that wants to write `wish` and to stop."""

    def __init__(self, checkpoint):
        super().__init__(checkpoint)
        self.wish = ""
        self.job = self.prompt = None  # the latest reply's
        self.worker.set_speculation(Speculation(enabled=False))
        self.journal.wait(self.worker.submit(Task(self._take_over)))

    def _take_over(self, scheduler, report):
        model = scheduler.model
        rows = mx.eye(model.vocab_size)

        def run(tokens, layout):
            (reply,) = scheduler.replies
            self.job = reply.request.generate
            self.prompt = model.tokenizer.decode(reply.prompt.tokens)
            script = [*self.wish.encode(), model.tokenizer.eos_token_id]
            places = mx.clip(mx.array(layout.positions) + 1 - reply.prompt.size, 0, len(script) - 1)
            return rows[mx.array(script)[places]][None]

        object.__setattr__(model, "runner", SimpleNamespace(kinds=(), run=run))


class Service:
    def __init__(self, worker, name, key="", origins=()):
        self.served = Served(name, Sampling(), max_tokens=12, ignore_eos=True)
        self._jobs = queue.Queue()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self.server = ApiServer(worker, lambda: self.served, self._jobs.put)
        self.run(self.server.start(0, key, origins))
        self.port = urlsplit(self.server.url).port
        self.client = openai.OpenAI(base_url=self.server.url, api_key=key or "-", max_retries=0)

    @cached_property
    def anthropic(self):
        url = self.server.url.removesuffix("/v1")
        return anthropic.Anthropic(base_url=url, api_key=self.client.api_key, max_retries=0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        if "anthropic" in vars(self):
            self.anthropic.close()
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
