import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import mlx.core as mx
import pytest

from app.engine.metal.kernels import MetalKernels, load_metal_kernels
from app.engine.metal.program import Program
from app.engine.metal.verdicts import recorded_verdicts
from app.engine.tree.shape import Tree
from tests.engine.metal import references
from tests.engine.metal.references import assert_close, bushy
from tests.engine.metal.stopwatches import is_ours, kernels_win, stock_wins


def recur(kernels, rows=8, dtype=mx.float32):
    steps, state = references.recurrent_inputs(rows, 2, 32, 4, 8, dtype)
    outputs, _ = references.recurrence(steps, state, bushy(rows))
    assert_close(kernels.recur(steps, state, bushy(rows)), outputs)


def commit(kernels):
    steps, state = references.recurrent_inputs(8, 2, 32, 4, 8, mx.float32)
    _, after = references.recurrence(steps, state, bushy(8))
    assert_close(kernels.advance(steps, state, bushy(8).path_to(7)), after)


def attend(kernels, rows=8, history=70, shape=bushy):
    inputs = references.attention_inputs(shape(rows), history, 2, 1, 64, mx.float32)
    q, k, v, _, tree, _, scale, _ = inputs
    store = kernels.new_store(None)
    past, new = slice(history), slice(history, history + rows)
    chain = tree.chain(history)
    store.attend(mx.zeros((1, 2, history, 64)), k[:, :, past], v[:, :, past], chain, scale)
    store.commit(range(history))
    ours = store.attend(q, k[:, :, new], v[:, :, new], tree, scale)
    assert_close(ours, references.attention(*inputs))


def launched_by(launches, use, *arguments, **options):
    launches.clear()
    use(*arguments, **options)
    return list(launches)


def outcomes():
    return [verdict.outcome for verdict in recorded_verdicts(pytest.fail)]


def test_a_kernel_that_is_right_and_faster_is_used_and_not_checked_again(launches):
    first = MetalKernels(kernels_win)
    recur(first)
    attend(first)
    assert outcomes() == ["right", "right"]

    later = MetalKernels(stock_wins)
    assert launched_by(launches, recur, later) == ["recurrent_tree"]
    assert launched_by(launches, attend, later) == ["tree_attention", "attention_merge"]
    assert first.notices == later.notices == ()


@pytest.mark.parametrize("use", [recur, commit, attend])
def test_a_slower_kernel_is_left_out_without_a_notice(launches, use):
    kernels = MetalKernels(stock_wins)
    use(kernels)
    assert launched_by(launches, use, kernels) == []
    assert kernels.notices == ()


def test_attention_is_used_only_at_the_sizes_where_it_won(launches):
    def wins_when_wide_and_long(operation, arguments):
        history, tree = arguments[3:5]
        wins = history >= 512 and len(tree) == 8 and not tree.is_chain
        return 1.0 if is_ours(operation) == wins else 2.0

    kernels = MetalKernels(wins_when_wide_and_long)
    attend(kernels)
    sizes = [(4, 600), (5, 600), (8, 511), (8, 512), (9, 600), (8, 600, Tree.chain)]
    used = [size for size in sizes if launched_by(launches, attend, kernels, *size)]
    assert used == [(5, 600), (8, 512)]


def test_the_real_stopwatch_times_both_sides_at_every_size(gpu):
    recur(load_metal_kernels())
    (verdict,) = recorded_verdicts(pytest.fail)
    assert [timing.rows for timing in verdict.timings] == [4, 8, 16, 32]
    assert all(timing.kernel_ms and timing.stock_ms for timing in verdict.timings)


@pytest.mark.parametrize(
    ("use", "old", "new", "outcome"),
    [
        (recur, "(applied & ~path) != 0u", "false", "wrong"),  # continues from the row above
        (recur, "lane == 0", "lane == 0 && row > 0", "wrong"),  # leaves an output unwritten
        (recur, "float update;", "no_such_type update;", "failed"),
        (commit, "left = accepted", "left = accepted | 2u", "wrong"),  # takes in a rejected row
        (attend, "& 1u) != 0u", "& 1u) != 2u", "wrong"),  # sees its siblings
        (attend, "weighted += fade *", "weighted +=", "wrong"),  # merges spans unweighted
    ],
)
def test_a_broken_kernel_is_reported_once_and_never_launched_again(
    launches, use, old, new, outcome
):
    launches.edits[old] = new
    first = MetalKernels(kernels_win)
    use(first)
    assert outcomes() == [outcome]
    (notice,) = first.notices
    assert "Stock operations take its place" in notice
    assert "\n" not in notice

    later = MetalKernels(kernels_win)
    assert launched_by(launches, use, later) == []
    assert later.notices == ()


def test_an_error_that_waits_for_eval_is_caught_by_the_check(monkeypatch):
    def launch(*, output_shapes, **_):
        # MLX refuses to evaluate another thread's array, but builds on it without a word.
        with ThreadPoolExecutor() as pool:
            return [pool.submit(lambda: mx.ones(output_shapes[0]) + 1).result()]

    monkeypatch.setattr(mx.fast, "metal_kernel", lambda *_: launch)
    recur(MetalKernels(kernels_win))
    assert outcomes() == ["failed"]


def test_a_kernel_that_killed_the_process_is_never_launched_again(launches):
    script = """
import os, mlx.core as mx
from tests.engine.metal.test_first_use import load_metal_kernels, recur
mx.fast.metal_kernel = lambda *_: lambda **_: os.kill(os.getpid(), 9)
recur(load_metal_kernels())
"""
    root = Path(__file__).parents[3]
    assert subprocess.run([sys.executable, "-c", script], cwd=root).returncode == -9

    next_launch, later = MetalKernels(kernels_win), MetalKernels(kernels_win)
    recur(next_launch)
    recur(later)
    assert launches == []
    assert "did not finish its check" in next_launch.notices[0]
    assert later.notices == ()


def test_each_type_is_compiled_anew_and_so_checked_anew(launches):
    launches.edits["T(answer)"] = "T(sizeof(T) == 2 ? 0.0f : answer)"
    kernels = MetalKernels(kernels_win)
    recur(kernels, dtype=mx.float32)
    recur(kernels, dtype=mx.bfloat16)
    assert sorted(outcomes()) == ["right", "wrong"]


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (mx, "device_info", lambda: {"device_name": "Another chip"}),
        (metadata, "version", lambda name: "99.0"),
        (platform, "mac_ver", lambda: ("99.1", ("", "", ""), "arm64")),
        (Program, "source", Program("recurrent_tree", "y").source + "// revised\n"),
    ],
    ids=["chip", "MLX", "macOS", "source"],
)
def test_a_verdict_does_not_outlive_its_conditions(launches, monkeypatch, owner, name, value):
    recur(MetalKernels(stock_wins))
    monkeypatch.setattr(owner, name, value)
    kernels = MetalKernels(kernels_win)
    recur(kernels)
    assert launched_by(launches, recur, kernels) == ["recurrent_tree"]


def test_a_damaged_verdict_is_made_again(launches, home):
    recur(MetalKernels(stock_wins))
    (file,) = home.glob("cache/metal/*.json")
    file.write_text('{"version": 1, "outcome": 3')
    recur(MetalKernels(kernels_win))
    assert outcomes() == ["right"]


def test_no_kernel_is_tried_where_a_crash_could_not_be_remembered(launches, home):
    (home / "cache").write_text("not a folder")
    kernels = MetalKernels(kernels_win)
    recur(kernels)
    assert launches == []
    assert "Could not save" in kernels.notices[0]
