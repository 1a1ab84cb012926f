"""What recycling keeps across launches, and what it must not."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.engine import events, jobs
from app.engine.drafters import memory as module
from app.engine.drafters.memory import Memory, forget_all
from app.engine.drafters.recycling import RecyclingTable
from app.engine.options import ModelSpec, Speculation
from app.engine.worker import Worker
from tests.engine.scripted import ask
from tests.engine.test_worker import Job
from tests.engine.tiny_models import write_tiny_model


def launch():
    return Memory.of_model("model", 1000)


def teach(memory, context, token, saved=True, on_path=True):
    table = RecyclingTable()
    table.learn(context, [(token, 0.5)], on_path)
    memory.absorb(table, saved)
    memory.save()


def guess(memory, *context):
    return [token for token, _ in memory.after(context)]


def file(home):
    (path,) = (home / "recycling").glob("*.kfm")
    return path


def test_it_is_kept_for_the_same_model_and_only_if_it_may_be_saved(home):
    memory = launch()
    teach(memory, (1, 2, 3), 10)
    teach(memory, (1, 2, 3), 11, on_path=False)
    teach(memory, (4, 5, 6), 20, saved=False)
    assert guess(memory, 4, 5, 6) == [20]
    assert [guess(launch(), *at) for at in [(1, 2, 3), (9, 9, 3), (4, 5, 6)]] == [[10], [10], []]
    assert guess(Memory.of_model("other", 1000), 1, 2, 3) == []
    assert file(home).stat().st_mode & 0o077 == 0


def test_what_was_forgotten_is_not_saved_again_by_an_engine_that_still_knows_it(home):
    memory = launch()
    teach(memory, (1, 2, 3), 10)
    forget_all(home)
    teach(memory, (4, 5, 6), 20)
    assert (guess(launch(), 1, 2, 3), guess(launch(), 4, 5, 6)) == ([], [20])


def test_the_file_stays_within_its_size_and_keeps_the_newest(home, monkeypatch):
    monkeypatch.setattr(module, "MAX_CONTEXTS", 30)
    monkeypatch.setattr(module, "MAX_FILE_BYTES", 2500)
    memory = launch()
    teach(memory, (900,), 1, saved=False)
    for token in range(100):
        teach(memory, (token,) * 3, token)
        assert file(home).stat().st_size <= 2500
    assert [guess(launch(), token) for token in (0, 99, 900)] == [[], [99], []]


@given(st.data())
def test_a_damaged_file_is_dropped_with_a_line_in_the_log(home, caplog, data):
    forget_all(home)
    teach(launch(), (1, 2, 3), 10)
    whole = file(home).read_bytes()
    at = data.draw(st.integers(0, len(whole) - 1).filter(lambda at: at != 4))
    flipped = whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]
    file(home).write_bytes(data.draw(st.sampled_from([whole[:at], flipped])))
    caplog.clear()
    assert guess(launch(), 1, 2, 3) == []
    assert "is dropped" in caplog.text


@pytest.mark.parametrize(("remember", "reset"), [(True, False), (False, False), (True, True)])
def test_the_next_launch_guesses_from_it_unless_it_was_not_to_be_kept(tmp_path, remember, reset):
    spec = ModelSpec(write_tiny_model("qwen3", tmp_path), bits="none")
    job = ask("hi", speculation=Speculation(rows=8), max_tokens=12, remember=remember)
    for _ in range(2):
        worker = Worker()
        worker.submit(jobs.Load(spec))
        reply = Job(worker, job)
        reply.until()
        if reset:
            Job(worker, jobs.ResetBudget()).until()
        worker.close()
    rounds = [event for event in reply.events if isinstance(event, events.Round)]
    accepted = {each.nodes[row].source for each in rounds for row in each.path}
    assert ("memory" in accepted) == (remember and not reset)
