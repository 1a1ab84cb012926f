import queue
import subprocess
import sys
import threading
from itertools import pairwise
from types import SimpleNamespace

import pytest

from app import wording
from app.engine import events, jobs
from app.engine.model.language_model import LanguageModel
from app.engine.options import Checkpoint, ModelSpec, Speculation
from app.engine.worker import MAX_QUEUED_REPLIES, Worker
from tests.engine.scripted import ask
from tests.engine.tiny_models import write_tiny_model

ENDLESS = ask("hi", ignore_eos=True)
SHORT = ask("hi", max_tokens=5, ignore_eos=True)


class Job:
    def __init__(self, worker, job, on_event=lambda event: None):
        self.events, self._inbox = [], queue.SimpleQueue()
        self.id = worker.submit(job, lambda event: (on_event(event), self._inbox.put(event)))

    def until(self, kind=events.FinalEvent):
        while not self.events or not isinstance(self.events[-1], (kind, events.FinalEvent)):
            self.events.append(self._inbox.get(timeout=120))
        return self.events[-1]


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return ModelSpec(write_tiny_model("qwen3", folder, max_position_embeddings=32768), bits="none")


@pytest.fixture
def worker():
    worker = Worker()
    yield worker
    worker.close()


@pytest.fixture
def loaded(worker, spec):
    assert isinstance(Job(worker, jobs.Load(spec)).until(), events.Loaded)
    return worker


def hold(worker):
    """Keeps the worker in a task, so that jobs pile up until the event is set."""
    release = threading.Event()
    worker.submit(jobs.Task(lambda scheduler, report: release.wait(60)))
    return release


def test_importing_the_worker_does_not_import_mlx():
    code = "import sys, app.engine.worker; sys.exit('mlx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_reply_without_a_model_fails_in_words(worker):
    assert "No model is loaded" in Job(worker, SHORT).until().message


def test_stop_works_while_loading(worker, spec):
    load = Job(worker, jobs.Load(spec), lambda event: worker.cancel(event.job))
    assert isinstance(load.until(), events.Cancelled)


def test_stop_works_during_prefill_and_what_was_read_is_kept(loaded):
    long = ask("word " * 300, max_tokens=1)
    stopped = Job(loaded, long, lambda e: isinstance(e, events.Prefill) and loaded.cancel(e.job))
    assert (stopped.until().reason, stopped.until().token_ids) == ("cancelled", ())
    assert 0 < Job(loaded, long).until(events.Started).reused_tokens < 1500


def test_closing_mid_reply_finishes_it(loaded):
    reply = Job(loaded, ENDLESS)
    reply.until(events.Round)
    loaded.close()
    assert reply.until().reason == "cancelled"


def test_four_run_at_once_the_rest_queue_in_order_and_a_full_queue_refuses(loaded):
    started = []
    loaded.subscribe(lambda event: isinstance(event, events.Started) and started.append(event.job))
    running = [Job(loaded, ENDLESS) for _ in range(4)]
    running[-1].until(events.Round)
    *queued, refused = [Job(loaded, SHORT) for _ in range(MAX_QUEUED_REPLIES + 1)]
    assert refused.until().kind == "busy"
    assert Job(loaded, jobs.Count(SHORT.prompt)).until().prompt_tokens > 0
    loaded.cancel(running[0].id)
    assert all(reply.until().reason == "length" for reply in queued)
    assert started == [reply.id for reply in running + queued]


def test_a_long_prefill_does_not_hold_up_the_others(loaded):
    seen, release = [], hold(loaded)
    loaded.subscribe(seen.append)
    streaming, reading = Job(loaded, ENDLESS), Job(loaded, ask("word " * 200, max_tokens=1))
    release.set()
    reading.until()
    chunks = [
        n for n, e in enumerate(seen) if isinstance(e, events.Prefill) and e.job == reading.id
    ]
    assert len(chunks) > 2
    for first, second in pairwise(chunks):
        assert streaming.id in [e.job for e in seen[first:second] if isinstance(e, events.Round)]


@pytest.mark.parametrize(
    ("error", "words"),
    [(MemoryError(), "Out of memory"), (RuntimeError("odd"), "The engine failed (odd)")],
)
def test_an_error_ends_that_reply_and_the_next_one_works(loaded, monkeypatch, error, words):
    expected = Job(loaded, SHORT).until().token_ids

    def fail(self, feeds):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(LanguageModel, "verify", fail)
        assert words in Job(loaded, SHORT).until().message
    assert Job(loaded, SHORT).until().token_ids == expected


def test_a_reply_ends_before_the_system_would_kill_the_process(loaded, monkeypatch):
    if Job(loaded, jobs.Task(lambda scheduler, _: scheduler.model.kernels.on_gpu)).until().result:
        pytest.skip("Metal reports a failed allocation itself")
    with monkeypatch.context() as patch:
        patch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**6))
        patch.setattr("psutil.swap_memory", lambda: SimpleNamespace(free=0))
        assert "Out of memory" in Job(loaded, ENDLESS).until().message
    assert Job(loaded, SHORT).until().reason == "length"


def test_the_budget_survives_a_relaunch_until_it_is_reset(loaded, spec):
    loaded.set_speculation(Speculation(rows=4))
    Job(loaded, SHORT).until()
    loaded.submit(jobs.Unload())
    loaded.submit(jobs.Load(spec))
    assert Job(loaded, SHORT).until(events.Calibrated).acceptance
    Job(loaded, jobs.Task(lambda scheduler, report: None)).until()
    Job(loaded, jobs.ResetBudget()).until()
    assert not Job(loaded, SHORT).until(events.Calibrated).acceptance


def test_a_bad_drafter_is_a_notice(worker, spec, small_model, tmp_path):
    for drafter, cause in [(small_model, "another tokenizer"), (Checkpoint("x", tmp_path), "read")]:
        info = Job(worker, jobs.Load(ModelSpec(spec.target, drafter, "none"))).until().model
        assert info.drafter == "lookup"
        assert [each for each in info.problems if cause in wording.problem(each)]
        assert Job(worker, SHORT).until().stats.kflash


def test_a_model_that_fails_its_check_still_chats_and_says_why(worker, tmp_path):
    spec = ModelSpec(write_tiny_model("gpt2", tmp_path), bits="none")
    info = Job(worker, jobs.Load(spec)).until().model
    assert info.tree_refusal in info.problems
    replies = [Job(worker, SHORT) for _ in range(2)]
    assert replies[0].until().token_ids == replies[1].until().token_ids
    assert not replies[0].until().stats.kflash
    assert {e.rule for e in replies[0].events if isinstance(e, events.Round)} == {"unsupported"}
