"""Drives a Scheduler directly, with drafters that know the answer or never do."""

from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from unittest.mock import patch

from app import wording
from app.engine.events import Failed, Finished, Notice, Round, Started
from app.engine.generation import Request
from app.engine.jobs import Generate, Prompt
from app.engine.kernels import choose_kernels
from app.engine.model.loading import load_model
from app.engine.options import Speculation
from app.messages import Message

OFF = Speculation(enabled=False)


def load(checkpoint, bits="auto", kernels="auto"):
    return load_model(checkpoint, bits, choose_kernels(kernels), lambda stage, fraction: None)


def ask(text, **options):
    return Generate(Prompt((Message.of("user", text),)), **options)


@dataclass
class Written:
    """Every event of one reply."""

    events: list = field(default_factory=list)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def started(self):
        return self.of(Started)[0]

    @property
    def rounds(self):
        return self.of(Round)

    @property
    def notices(self):
        return [wording.problem(notice.problem) for notice in self.of(Notice)]

    @property
    def finished(self):
        assert not self.of(Failed), self.of(Failed)
        (finished,) = self.of(Finished)
        return finished

    @property
    def tokens(self):
        return self.finished.token_ids


def write_together(scheduler, jobs, between=lambda: None):
    replies = [Written() for _ in jobs]
    pairs = enumerate(zip(jobs, replies, strict=True))
    scheduler.run([Request(n, job, reply.events.append) for n, (job, reply) in pairs], between)
    return replies


def write(scheduler, job, between=lambda: None):
    return write_together(scheduler, [job], between)[0]


@contextmanager
def in_place_of_memory(source):
    """Replies that start inside ask `source` as one of their free sources."""
    with patch("app.engine.generation.Remembered", lambda table, reply: source) as stand_in:
        stand_in.name = "memory"
        yield


def with_clock(model, cost):
    """The model and a clock that only its passes advance, each by `cost(rows)` milliseconds."""
    spent, runner = [0.0], model.runner

    def run(tokens, layout):
        spent[0] += cost(layout.rows)
        return runner.run(tokens, layout)

    return replace(model, runner=SimpleNamespace(kinds=runner.kinds, run=run)), lambda: spent[0]


class ScriptedDrafter:
    """Gives `guess(position)` at every depth, in one pass a round."""

    tap_layers = ()

    def __init__(self, guess):
        self.guess = guess

    def new_state(self):
        return _ScriptedState(self.guess)


def always_right(reference):
    """`reference` is the same reply, written with KFlash off."""
    start, tokens = reference.started.prompt_tokens, reference.tokens
    return ScriptedDrafter(lambda at: tokens[min(at - start, len(tokens) - 1)])


def always_wrong(reference, vocab_size=256):
    right = always_right(reference).guess
    return ScriptedDrafter(lambda at: (right(at) + 1) % vocab_size)


class _ScriptedState:
    name = "scripted"
    needs_snapshots = is_behind = False
    unread = 0

    def __init__(self, guess):
        self._guess = guess
        self._length = 0
        self._ahead = ()

    def candidates(self, path):
        on_script = self._ahead and path == self._ahead[: len(path)]
        return [(self._ahead[len(path)], 0.999)] if on_script else []

    def extend(self, tokens, taps):
        self.rewind(self._length + len(tokens))

    def snapshot(self):
        pass

    def catch_up(self):
        return 0

    def rewind(self, length):
        self._length, self._ahead = length, ()

    def frontier(self, ends):
        return [] if self._ahead or not ends else [()], 1.0

    def expand(self, anchor, paths, depth):
        self._ahead = tuple(self._guess(self._length + depth) for depth in range(1, 34))
