import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app import wording
from app.chats import recording as module
from app.chats.recording import Recording
from app.engine.events import Finished, Prefill, ReplyStats, Share, Started
from app.errors import UserError
from benchmarks.synthetic_rounds import recorded, synthetic_rounds

STATS = ReplyStats()


def flat(value):
    if hasattr(value, "__dataclass_fields__"):
        value = tuple(vars(value).values())
    return [leaf for part in value for leaf in flat(part)] if isinstance(value, tuple) else [value]


@given(seed=st.integers(), count=st.integers(0, 35), text=st.text())
def test_rounds_come_back_with_three_digits(seed, count, text):
    rounds = synthetic_rounds(count, seed, size=Random(seed).randint(1, 12))
    rounds = [replace(r, text=text, own_label=text, shares=(Share(1, 2),)) for r in rounds]
    recording = recorded(rounds)
    for source in recording, Recording.unpack(recording.pack()):
        for found, wanted in zip(source, rounds, strict=True):
            assert flat(found) == [
                pytest.approx(value, rel=1e-3, abs=1e-6) if isinstance(value, float) else value
                for value in flat(wanted)
            ]


def test_characters_lead_to_their_round_and_to_who_wrote_them():
    rounds = synthetic_rounds(40)
    recording = Recording(start=5)
    for round_ in rounds:
        recording.feed(round_)
    recording = Recording.unpack(recording.pack())
    text = "start" + "".join(round_.text for round_ in rounds)
    writers = [place for place, round_ in enumerate(rounds) for _ in round_.text]
    assert [recording.round_at(offset) for offset in range(5, len(text))] == writers
    assert recording.round_at(len(text) + 9) == 39
    drafted = ["".join(r.nodes[row].label for row in r.path[1:]) for r in rounds]
    assert [text[a:b] for a, b in recording.drafted_spans()] == [d for d in drafted if d]


def test_a_continued_reply_counts_the_text_that_a_stop_released():
    first, second = synthetic_rounds(2)
    recording = recorded([first, Finished(1, "cancelled", first.text + "held", (), STATS)])
    recording = Recording.unpack(recording.pack())
    recording.feed(second)
    assert [recording.round_at(len(first.text) + offset) for offset in (3, 4)] == [0, 1]


def test_it_knows_what_stage_a_reply_is_at():
    recording = recorded([Started(1, 100, 30, 2048, 0, False)])
    assert (recording.live, recording.prefill) == (True, Prefill(1, 0, 70))
    recording.feed(synthetic_rounds(1)[0])
    assert (recording.live, recording.prefill) == (True, None)
    recording.feed(Finished(1, "stop", "", (), STATS))
    assert not recording.live


def test_a_long_reply_drops_its_oldest_trees_and_nothing_else(monkeypatch):
    monkeypatch.setattr(module, "TREE_BYTES", 20_000)
    rounds = synthetic_rounds(400)
    data = recorded(rounds).pack()
    assert len(data) < 20_000 + 100 * len(rounds)
    kept = list(Recording.unpack(data))
    assert [(r.text, r.tokens, r.rows) for r in kept] == [
        (r.text, r.tokens, r.rows) for r in rounds
    ]
    sizes = [len(round_.nodes) for round_ in kept]
    assert sizes == sorted(sizes) and set(sizes) == {0, 32}


def test_the_figures_are_the_same_after_storing_and_after_dropping_trees(monkeypatch):
    monkeypatch.setattr(module, "TREE_BYTES", 2_000)
    rounds = synthetic_rounds(100, size=8)
    live = recorded(rounds)
    stored = Recording.unpack(live.pack())
    assert not stored[0].nodes and stored.stats() == live.stats()
    sources = Counter(r.nodes[row].source for r in rounds for row in r.path[1:])
    assert stored.totals.kept_by_source == sources and stored.totals.kept == sources.total()
    assert stored.totals.kept_lengths == Counter(len(r.path) - 1 for r in rounds)


def test_the_first_format_keeps_its_footers_speed_and_its_sources():
    data = Path(__file__).with_name("real-reply-v1.kfr").read_bytes()
    recording = Recording.unpack(data, ReplyStats(decode_tok_s=12.5))
    assert recording.stats().decode_tok_s == 12.5
    sources = Counter(r.nodes[row].source for r in recording for row in r.path[1:])
    assert recording.totals.kept_by_source == sources != Counter()
    recording.feed(synthetic_rounds(1)[0])
    assert recording.stats().decode_tok_s != 12.5


def test_json_lines_name_every_field():
    rounds = synthetic_rounds(3)
    lines = list(recorded(rounds).json_lines())
    for line, round_ in zip(lines, rounds, strict=True):
        record = json.loads(line)
        assert line.count("\n") == 1 and record["version"] == 1
        assert record["text"] == round_.text
        assert [node["q"] for node in record["nodes"]] == [node.q for node in round_.nodes]
        assert record["options"][3]["cost_ms"] == round_.options[3].cost_ms


@given(st.data())
def test_damage_is_reported(data):
    packed = recorded(synthetic_rounds(3, size=4)).pack()
    at = data.draw(st.integers(12, len(packed) - 1))
    for damaged in (
        packed[: at - 12],
        packed[:at],
        packed[:at] + bytes([packed[at] ^ 1]) + packed[at + 1 :],
    ):
        with pytest.raises(UserError, match="damaged"):
            Recording.unpack(damaged)


def test_the_first_format_still_opens():
    round_ = Recording.unpack(Path(__file__).with_name("recording-v1.kfr").read_bytes())[1]
    assert (round_.text, round_.rows, round_.path) == (" return", 3, (0,))
    assert [node.label for node in round_.nodes] == [" the", ".", " international", "\n\n"]
    assert round_.nodes[1].path_p == pytest.approx(0.917, abs=1e-3)
    assert wording.reason(round_).startswith("3 rows: going")
    assert (round_.options[1].rows, round_.options[1].cost_ms) == (2, 73)


def test_a_newer_format_is_refused_by_name():
    packed = Recording().pack()
    with pytest.raises(UserError, match="newer"):
        Recording.unpack(packed[:3] + b"\x03" + packed[4:])
