"""Whole replies through the worker as a Mac runs them: Metal kernels, and picks on the device."""

import queue
from collections import defaultdict

import mlx.core as mx
import pytest
from mlx_lm.utils import load

from app.engine import run_ahead
from app.engine.events import FinalEvent, Finished, Loaded, Round, Started
from app.engine.jobs import Generate, Load, Prompt, Unload
from app.engine.metal.attention import TreeAttention
from app.engine.metal.kernels import MetalKernels
from app.engine.options import ModelSpec, Sampling, Speculation
from app.engine.worker import Worker
from app.messages import Message
from tests.engine.metal.stopwatches import kernels_win, stock_wins
from tests.engine.tiny_models import write_tiny_model

QUESTION = (Message.of("user", "Long enough for the attention kernel: one two one two one two."),)
TREES, PLAIN = Speculation(rows=8), Speculation(enabled=False)
# How far below the best logit a greedy token may be, since passes of several rows round otherwise.
NEAR_TIE = {"float32": 1e-3, "bfloat16": 0.15}
CHANGES = {
    "lfm2": {"num_attention_heads": 1},  # for a head size of 64
    "nemotron_h": {"hybrid_override_pattern": "M-*-M"},  # MLX's CPU experts lack bfloat16
}


class Mac:
    def __init__(self, folder, worker):
        self.worker = worker
        self._folder = folder
        self._events = defaultdict(list)
        self._ended = queue.SimpleQueue()
        worker.subscribe(self._record)

    def load(self, family, dtype="float32", drafts=False):
        self._dtype = dtype
        changes = CHANGES.get(family, {})
        self._target = write_tiny_model(family, self._folder, dtype=dtype, head_dim=64, **changes)
        spec = ModelSpec(self._target, self._target if drafts else None, bits="none")
        loaded = self.events(self.worker.submit(Load(spec)))[-1]
        assert isinstance(loaded, Loaded), loaded
        return loaded.model

    def start(self, speculation, turns=QUESTION, listener=None, max_tokens=16, **sampling):
        job = Generate(
            Prompt(turns), Sampling(**sampling), speculation, max_tokens, ignore_eos=True
        )
        return self.worker.submit(job, listener)

    def events(self, job):
        while not any(isinstance(event, FinalEvent) for event in self._events[job]):
            self._ended.get(timeout=300)
        return self._events[job]

    def rounds(self, job):
        return [event for event in self.events(job) if isinstance(event, Round)]

    def tokens(self, job):
        finished = self.events(job)[-1]
        assert isinstance(finished, Finished), finished
        return list(finished.token_ids)

    def assert_greedy(self, job, turns=QUESTION):
        """Against unhooked mlx-lm, reading the prompt and the whole reply in one pass."""
        reply = self.tokens(job)
        model, tokenizer = load(str(self._target.path))
        messages = [{"role": turn.role, "content": turn.text} for turn in turns]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
        logits = model(mx.array([prompt + reply[:-1]]))[0, -len(reply) :].astype(mx.float32)
        chosen = logits[mx.arange(len(reply)), mx.array(reply)]
        assert (logits.max(axis=1) - chosen).max().item() <= NEAR_TIE[self._dtype]

    def _record(self, event):
        self._events[event.job].append(event)
        if isinstance(event, FinalEvent):
            self._ended.put(event)


@pytest.fixture
def mac(launches, tmp_path, monkeypatch):
    monkeypatch.setattr("app.engine.runtime.choose_kernels", lambda _: MetalKernels(kernels_win))
    worker = Worker()
    yield Mac(tmp_path, worker)
    worker.close()


@pytest.fixture
def passes_ahead(monkeypatch):
    started, make = [], run_ahead._Started
    monkeypatch.setattr(run_ahead, "_Started", lambda *parts: started.append(1) or make(*parts))
    return started


@pytest.mark.parametrize(
    ("family", "dtype"),
    [
        pytest.param("qwen3_5", "float32", marks=pytest.mark.full),
        ("qwen3_5", "bfloat16"),
        pytest.param("qwen3_5_moe", "float32", marks=pytest.mark.full),
        ("nemotron_h", "bfloat16"),
        ("lfm2", "bfloat16"),
        ("gpt_oss", "float32"),  # sinks, and a window that has wrapped many times
        ("gemma4_text", "bfloat16"),  # shared K/V
    ],
)
def test_trees_and_the_pipelined_loop_write_what_mlx_lm_would(
    mac, launches, passes_ahead, family, dtype
):
    info = mac.load(family, dtype, drafts=True)
    assert (info.kernels, info.tree_refusal, info.problems) == ("metal", None, ())

    launches.clear()
    job = mac.start(TREES)
    mac.assert_greedy(job)
    assert any(len(each.path) > 1 for each in mac.rounds(job))
    assert "tree_attention" in launches
    assert ("recurrent_tree" in launches) == family.startswith(("qwen3_5", "nemotron_h"))

    passes_ahead.clear()
    mac.assert_greedy(mac.start(PLAIN))
    assert passes_ahead


@pytest.mark.parametrize("wired_wrongly", [False, True])
def test_the_self_check_runs_the_attention_kernel_even_where_it_is_slower(
    mac, launches, monkeypatch, wired_wrongly
):
    def keys_for_values(kernel, queries, keys, values, *rest, launch=TreeAttention.__call__):
        return launch(kernel, queries, keys, keys, *rest)

    monkeypatch.setattr("app.engine.runtime.choose_kernels", lambda _: MetalKernels(stock_wins))
    mac.load("qwen3")  # leaves the kernel's verdict, so the next launches are the self-check's
    mac.events(mac.worker.submit(Unload()))
    launches.clear()
    if wired_wrongly:
        monkeypatch.setattr(TreeAttention, "__call__", keys_for_values)
    assert bool(mac.load("qwen3").tree_refusal) == wired_wrongly
    assert "tree_attention" in launches
    launches.clear()
    mac.tokens(mac.start(TREES))
    assert "tree_attention" not in launches


def test_a_seed_gives_one_text_on_the_device_with_and_without_trees_and_on_the_host(
    mac, monkeypatch
):
    sampling = {"temperature": 0.9, "top_p": 0.9, "top_k": 40, "min_p": 0.02, "seed": 5}
    sampling["repetition_penalty"] = 1.3
    mac.load("qwen3_5", drafts=True)
    with_trees = mac.tokens(mac.start(TREES, **sampling))
    assert mac.tokens(mac.start(PLAIN, **sampling)) == with_trees
    assert mac.tokens(mac.start(PLAIN, **sampling | {"seed": 6})) != with_trees

    monkeypatch.setattr(MetalKernels, "on_gpu", False)
    mac.load("qwen3_5")
    assert mac.tokens(mac.start(PLAIN, **sampling)) == with_trees


def test_a_pass_that_ran_ahead_on_a_pick_that_the_host_overrules_is_dropped(mac, monkeypatch):
    flat = {"temperature": 1.5, "top_p": 0.99, "seed": 5}
    mac.load("qwen3")
    on_the_device = mac.tokens(mac.start(PLAIN, **flat))
    monkeypatch.setattr(MetalKernels, "on_gpu", False)
    mac.load("qwen3", drafts=True)
    assert mac.tokens(mac.start(PLAIN, **flat)) == on_the_device


def test_the_pipeline_drains_at_every_switch(mac):
    def switch(event):
        if isinstance(event, Round):
            mac.worker.set_speculation(TREES if event.index % 4 == 2 else PLAIN)

    mac.load("qwen3_5")
    mac.worker.set_speculation(PLAIN)
    job = mac.start(None, listener=switch, max_tokens=24)
    mac.assert_greedy(job)
    assert {each.rule for each in mac.rounds(job)} == {"off", "fixed"}


@pytest.mark.parametrize("family", ["qwen3_5", "gpt_oss"])
def test_a_stop_with_a_pass_under_way_leaves_the_cache_fit_for_the_next_turn(mac, family):
    def stop(event):
        if isinstance(event, Round) and event.index == 5:
            mac.worker.cancel(event.job)

    mac.load(family)
    stopped = mac.events(mac.start(PLAIN, listener=stop))[-1]
    assert stopped.reason == "cancelled"

    turns = (*QUESTION, Message.of("assistant", stopped.text), Message.of("user", "Go on."))
    job = mac.start(TREES, turns)
    mac.assert_greedy(job, turns)
    assert next(each for each in mac.events(job) if isinstance(each, Started)).reused_tokens


def test_a_reply_that_joins_a_pipelined_one_shares_its_passes(mac):
    other_turns, joined = (Message.of("user", "Another chat."),), []

    def join(event):
        if isinstance(event, Round) and event.index == 2:
            joined.append(mac.start(TREES, other_turns, max_tokens=8))

    mac.load("qwen3_5", "bfloat16")
    job = mac.start(PLAIN, listener=join, max_tokens=24)
    mac.assert_greedy(job)
    mac.assert_greedy(joined[0], other_turns)
    assert any(each.shares for each in mac.rounds(job))


def test_the_budget_chooses_among_the_tiles_of_the_gpu(mac):
    mac.load("qwen3_5", drafts=True)
    job = mac.start(Speculation(), max_tokens=32)
    mac.assert_greedy(job)
    offered = {option.rows for each in mac.rounds(job) for option in each.options}
    assert {1, 4, 8} <= offered <= {1, 4, 8, 16, 32}


def test_kernels_that_fail_their_check_cost_a_notice_and_no_reply(mac, launches):
    launches.edits |= {"float update;": "no_such_type update;", "weighted += fade *": "weighted +="}
    launches.edits["left = accepted"] = "left = 1u"
    info = mac.load("qwen3_5")
    assert info.tree_refusal is None
    assert len(info.problems) == 3

    launches.clear()
    mac.assert_greedy(mac.start(TREES))
    assert launches == []
