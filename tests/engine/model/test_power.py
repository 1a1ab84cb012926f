"""A Mac's wired memory, sleep and neural accelerators, against stand-ins for Metal and PyObjC."""

import queue
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import mlx.core as mx
import pytest

from app.engine.events import FinalEvent, Finished
from app.engine.jobs import Load, Unload
from app.engine.model import power
from app.engine.options import ModelSpec
from app.engine.stock.kernels import StockKernels
from app.engine.worker import Worker
from tests.engine.scripted import ask


@pytest.fixture
def limits(monkeypatch):
    """The wired limits that reach a GPU whose limit starts at 7."""
    limits = queue.SimpleQueue()
    monkeypatch.setattr(StockKernels, "on_gpu", True)
    monkeypatch.setattr(mx, "device_info", lambda: {"max_recommended_working_set_size": 1000})
    monkeypatch.setattr(mx, "set_wired_limit", lambda limit: limits.put(limit) or 7)
    return limits


@pytest.fixture
def run(tiny):
    """Runs a job to its end, on a worker with a tiny model."""

    def run(job):
        events = queue.SimpleQueue()
        worker.submit(job, events.put)
        while not isinstance(event := events.get(timeout=60), FinalEvent):
            pass
        return event

    worker = Worker()
    run(Load(ModelSpec(tiny("qwen3"), bits="none", kernels="stock")))
    yield run
    worker.close()


def test_memory_stays_wired_between_replies_until_the_model_is_unloaded(limits, run):
    for _ in range(3):
        run(ask("hi", max_tokens=2))
    assert (limits.get_nowait(), limits.empty()) == (1000, True)
    run(Unload())
    assert (limits.get_nowait(), limits.empty()) == (7, True)


def test_memory_is_unwired_after_a_pause_and_wired_again(limits, run, monkeypatch):
    monkeypatch.setattr(power, "STAY_WIRED_S", 0.01)
    for _ in range(2):
        run(ask("hi", max_tokens=2))
        assert [limits.get(timeout=60), limits.get(timeout=60)] == [1000, 7]


@pytest.fixture
def activities(monkeypatch):
    """The activities that are under way, with the names and the constant of PyObjC 13."""
    open_ = []
    process = SimpleNamespace(
        beginActivityWithOptions_reason_=lambda *activity: open_.append(activity) or activity,
        endActivity_=open_.remove,
    )
    foundation = SimpleNamespace(
        NSProcessInfo=SimpleNamespace(processInfo=lambda: process), NSActivityUserInitiated=0xFFFFFF
    )
    monkeypatch.setitem(sys.modules, "Foundation", foundation)
    monkeypatch.setitem(sys.modules, "objc", SimpleNamespace(autorelease_pool=nullcontext))
    monkeypatch.setattr(power, "sys", SimpleNamespace(platform="darwin"))
    return open_


def test_sleep_is_held_off_for_the_length_of_the_block(activities):
    with pytest.raises(KeyError), power.no_sleep("Working"):
        assert activities == [(0xFFFFFF, "Working")]
        raise KeyError
    assert activities == []


def test_a_reply_goes_ahead_when_both_fail(limits, activities, run, monkeypatch, caplog):
    def refuse(limit):
        raise ValueError("too large")

    monkeypatch.setattr(mx, "set_wired_limit", refuse)
    monkeypatch.setitem(sys.modules, "objc", None)
    assert isinstance(run(ask("hi", max_tokens=2)), Finished)
    assert [record.exc_info[0] for record in caplog.records] == [ModuleNotFoundError, ValueError]


@pytest.mark.parametrize(
    ("gpu", "in_use", "told"),
    [("g17s", False, True), ("g17s", True, False), ("g16s", False, False), ("g17p", False, False)],
)
def test_an_m5_without_its_kernels_is_told(limits, load, monkeypatch, gpu, in_use, told):
    monkeypatch.setattr(mx, "device_info", lambda: {"architecture": f"applegpu_{gpu}"})
    monkeypatch.setattr(mx.metal, "is_nax_available", lambda: in_use)
    assert [problem.code for problem in load("qwen3").problems] == ["unused_accelerators"] * told


@pytest.mark.skipif(sys.platform != "darwin", reason="needs macOS")
def test_macos_sees_the_activity():
    with power.no_sleep("Testing KFlash Chat"):
        assert b"Testing KFlash Chat" in subprocess.check_output(["pmset", "-g", "assertions"])
