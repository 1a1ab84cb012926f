"""What a reply must read again, and what it finds cached."""

from types import SimpleNamespace

import mlx.core as mx
import psutil
import pytest

from app.engine.drafters.draft_model import DraftModel
from app.engine.events import Failed
from app.engine.jobs import Generate, Prompt
from app.engine.options import Speculation
from app.engine.prefix_cache import CachedSequence, PrefixCache
from app.engine.scheduler import Scheduler
from app.engine.stock.kernels import StockKernels
from app.messages import Message
from tests.engine.scripted import ask, load, write
from tests.engine.tiny_models import write_tiny_model

SYSTEM = Message.of("system", "Be brief. " * 10)
LONG = (SYSTEM, Message.of("user", "A long question. " * 40))


def chat(*turns, rows=3, tokens=4):
    return Generate(Prompt(turns), speculation=Speculation(rows=rows), max_tokens=tokens)


@pytest.fixture(scope="module", params=["qwen3", "qwen3_5"])
def checkpoint(request, tmp_path_factory):
    return write_tiny_model(request.param, tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def on_gpu(monkeypatch):
    monkeypatch.setattr(StockKernels, "on_gpu", True)


def test_a_new_chat_with_the_same_system_prompt_leaves_a_long_chats_cache(checkpoint):
    scheduler = Scheduler(load(checkpoint, "none"))
    first = write(scheduler, chat(*LONG))
    write(scheduler, chat(SYSTEM, Message.of("user", "hi")))
    follow_up = write(
        scheduler, chat(*LONG, Message.of("assistant", "Yes."), Message.of("user", "Why?"))
    )
    assert follow_up.started.reused_tokens > first.started.prompt_tokens - 20


@pytest.mark.parametrize(("free_gb", "kept"), [(0.5, [2]), (6, [1, 2]), (12, [0, 1, 2])])
def test_idle_chats_are_kept_as_far_as_memory_is_free(monkeypatch, free_gb, kept):
    """Each is as large as a chat with a 27B hybrid model."""
    size, cache, held = 786_000_000, PrefixCache(100_000), []

    def memory():
        return SimpleNamespace(available=max(0, free_gb * 1e9 - size * len(held)))

    monkeypatch.setattr(psutil, "virtual_memory", memory)
    for number in range(3):
        state = SimpleNamespace(nbytes=size, reachable=lambda length: length)
        held.append(CachedSequence(state, None, [number] * 500, 500))
        cache.put(held[-1])
    assert [number for number in (2, 1, 0) if cache.take([number] * 501)][::-1] == kept


def test_a_draft_model_does_not_read_the_chat_again(checkpoint, monkeypatch):
    model, small, read = load(checkpoint, "none"), load(checkpoint, "none"), []
    scheduler, prefill = Scheduler(model, DraftModel(small, model.vocab_size)), small.prefill
    write(scheduler, chat(*LONG, tokens=100))
    monkeypatch.setattr(small, "prefill", lambda *args: read.extend(args[1]) or prefill(*args))
    write(scheduler, chat(*LONG, Message.of("assistant", "Yes."), Message.of("user", "Why?")))
    assert len(read) < 60


def test_the_drafter_keeps_up_with_a_gpus_long_chunks(checkpoint, on_gpu):
    model = load(checkpoint, "none", "stock")
    reply = write(Scheduler(model, DraftModel(model, model.vocab_size)), chat(*LONG, rows=8))
    assert "draft" in {name for n in reply.rounds[0].nodes for name in (n.source, *n.agreeing)}


def test_a_gpu_reports_logits_that_are_not_numbers(checkpoint, on_gpu):
    model = load(checkpoint, "none", "stock")
    model.module.apply(lambda weight: weight * mx.nan)
    (failed,) = write(Scheduler(model), ask("hi", max_tokens=3)).of(Failed)
    assert "not a number" in failed.message
