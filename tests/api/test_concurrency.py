"""Several clients at once, some of which leave, stall or are turned away."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import openai
import pytest

from app.engine.events import Round
from app.engine.jobs import Task, Unload
from app.engine.options import MAX_BATCH
from app.engine.worker import MAX_QUEUED_REPLIES
from tests.api.harness import HELLO, Engine, Service, joined
from tests.engine.tiny_models import write_tiny_model

ENDLESS = {"messages": HELLO, "max_tokens": 2000}


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5"])
def test_four_seeded_replies_at_once_equal_the_same_four_alone(tmp_path, family):
    engine = Engine(write_tiny_model(family, tmp_path))

    def reply(seed):
        messages = [{"role": "user", "content": f"Count to {seed}. " * seed}]
        options = {"temperature": 0.8, "seed": seed, "max_tokens": 30 + seed}
        if seed % 2:
            return joined(service.ask(messages, stream=True, **options))
        return service.ask(messages, **options).choices[0].message.content

    seeds = range(1, MAX_BATCH + 1)
    with closing(engine.worker), Service(engine.worker, engine.name) as service:
        with ThreadPoolExecutor(MAX_BATCH) as pool, engine.held():
            together = pool.map(reply, seeds)
            jobs = [service.next_job() for _ in seeds]
        assert list(together) == [reply(seed) for seed in seeds]
    assert max(len(each.shares) for each in engine.journal.of(jobs[0], Round)) == MAX_BATCH


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_place(service, engine, stream):
    with closing(service.send(ENDLESS | {"stream": stream})):
        job = service.next_job()
        engine.journal.wait(job, Round)
    assert engine.journal.wait(job).reason == "cancelled"


def test_a_client_that_reads_nothing_holds_up_no_one(service, engine):
    # Every chunk repeats the model's name, so this one soon fills the sockets' buffers.
    service.served = replace(service.served, name="x" * 500_000)
    stalled = service.send({"messages": HELLO, "max_tokens": 80, "stream": True})
    with closing(stalled):
        job = service.next_job()
        assert service.ask().choices
        assert engine.journal.wait(job).reason == "length"
        assert stalled.getresponse().read().endswith(b"data: [DONE]\n\n")


def test_a_full_queue_is_a_429_and_the_rest_are_answered(service, engine):
    with ExitStack() as stack:
        with engine.held():
            clients = []
            for _ in range(MAX_BATCH + MAX_QUEUED_REPLIES + 1):
                body = {"messages": HELLO, "max_tokens": 1, "stream": True}
                clients.append(stack.enter_context(closing(service.send(body))))
                service.next_job()
        *answered, refused = [client.getresponse() for client in clients]
        assert {response.status for response in answered} == {200}
        assert refused.status == 429
        assert json.load(refused)["error"]["type"] == "rate_limit_error"


def test_a_reply_cut_off_by_an_unload_is_an_error_and_not_a_short_answer(dense_model):
    engine = Engine(dense_model)
    with closing(engine.worker), Service(engine.worker, engine.name) as service:
        stream = service.ask(stream=True, max_tokens=2000)
        engine.worker.submit(Unload())
        with pytest.raises(openai.APIError, match="cut off"):
            list(stream)


def test_stopping_the_server_ends_its_replies_and_no_other_job(service, engine):
    stream = service.ask(stream=True, max_tokens=2000)
    other = engine.worker.submit(Task(lambda scheduler, report: "done"))
    service.run(service.server.stop())
    with pytest.raises(openai.APIError):
        list(stream)
    assert engine.journal.wait(service.next_job()).reason == "cancelled"
    assert engine.journal.wait(other).result == "done"
