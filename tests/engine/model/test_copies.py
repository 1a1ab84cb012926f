import errno
import os
import subprocess
import sys
import threading
from collections import namedtuple

import mlx.core as mx
import mlx.nn as nn
import mlx_lm
import pytest
from mlx.utils import tree_flatten

from app.engine.model import quantize
from app.engine.model.copies import ensure_copy, quantized_copies
from app.engine.model.loading import load_model
from app.engine.model.weights import bits_for
from app.engine.options import Checkpoint
from app.engine.stock.kernels import StockKernels
from app.errors import CancelledError, UserError
from tests.engine.model.support import Reference, assert_close, quiet, step
from tests.engine.tiny_models import write_tiny_model


@pytest.fixture
def checkpoint(tmp_path):
    return write_tiny_model("qwen3", tmp_path / "model")


def load(checkpoint, bits="4"):
    """The model, and the fractions that quantizing reported."""
    fractions = []

    def report(stage, fraction):
        if stage.code == "quantizing":
            fractions.append(fraction)

    return load_model(checkpoint, bits, StockKernels(), report), fractions


def first_logits(model):
    return step(model, model.new_state(), 1)


def quantized_by_mlx(folder, bits):
    reference = Reference(folder)
    nn.quantize(reference.module, 64, bits)
    return reference.feed([1])


@pytest.mark.parametrize(("bits", "width"), [("4", 4), ("8", 8), ("auto", 8)])
def test_a_checkpoint_is_quantized_once_with_progress(checkpoint, bits, width, monkeypatch):
    monkeypatch.setattr(quantize, "SHARD_BYTES", 10_000)
    before = sorted(checkpoint.path.iterdir())
    model, fractions = load(checkpoint, bits)
    assert model.quantization == f"{width}-bit"
    assert len(fractions) > 10
    assert fractions == sorted(fractions)
    again, fractions = load(checkpoint, bits)
    assert not fractions
    assert_close(first_logits(again), quantized_by_mlx(checkpoint.path, width))
    assert sorted(checkpoint.path.iterdir()) == before


def test_auto_keeps_more_bits_of_a_small_model():
    sizes = (135_000_000, 600_000_000, 1_700_000_000)
    assert [bits_for("auto", size) for size in sizes] == [8, 8, 4]
    assert [bits_for("draft", size) for size in sizes] == [6, 6, 4]


@pytest.mark.parametrize("family", ["qwen3_5_moe", "gemma4", "gpt_oss", "nemotron_h", "gpt2"])
def test_stock_mlx_lm_loads_the_copy(family, tmp_path):
    model, _ = load(write_tiny_model(family, tmp_path, intermediate_size=96))
    (copy,) = quantized_copies(tmp_path)
    stock, tokenizer = mlx_lm.load(str(copy))
    assert tokenizer.has_chat_template
    assert_close(first_logits(model), Reference(copy).feed([1]))
    assert not [each for each in stock.modules() if type(each) is nn.Linear]
    assert not [name for name, _ in tree_flatten(stock.parameters()) if "vision" in name]


def test_a_quantized_checkpoint_loads_as_it_is(checkpoint):
    expected = first_logits(load(checkpoint, "8")[0])
    (copy,) = quantized_copies(checkpoint.path)
    model, _ = load(Checkpoint("copy", copy), "4")
    assert (model.quantization, quantized_copies(copy)) == ("8-bit", [])
    assert_close(first_logits(model), expected)


def test_new_weights_replace_the_copy(checkpoint):
    load(checkpoint)
    write_tiny_model("qwen3", checkpoint.path, seed=1)
    assert_close(first_logits(load(checkpoint)[0]), quantized_by_mlx(checkpoint.path, 4))
    assert len(quantized_copies(checkpoint.path)) == 1


def zeroed(at):
    def damage(content):
        start = int(at * (len(content) - 4096))
        return content[:start] + bytes(4096) + content[start + 4096 :]

    return damage


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("*.safetensors", zeroed(0)),
        ("*.safetensors", zeroed(0.5)),
        ("*.safetensors", lambda content: content[:-1]),
        ("*.safetensors", lambda content: content[:-4096] + b"\xff" * 4096),  # NaN
        ("config.json", lambda content: content.replace(b'"rope_theta"', b'"rope_thetb"')),
        ("config.json", lambda content: content[:20]),
        ("checksums.json", lambda content: content[:-1]),
    ],
)
def test_a_damaged_copy_is_made_again_with_a_notice(checkpoint, name, damage):
    load(checkpoint)
    (file,) = quantized_copies(checkpoint.path)[0].glob(name)
    good, before = file.read_bytes(), file.stat()
    file.write_bytes(damage(good))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))  # as a failing disk leaves it
    model, _ = load(checkpoint)
    assert [problem.code for problem in model.problems] == ["copy_remade"]
    assert_close(first_logits(model), quantized_by_mlx(checkpoint.path, 4))
    assert file.read_bytes() == good


def test_a_copy_from_before_checksums_is_made_again_and_the_finders_files_do_no_harm(checkpoint):
    load(checkpoint)
    (copy,) = quantized_copies(checkpoint.path)
    (copy / ".DS_Store").write_text("icons")
    assert not load(checkpoint)[1]
    (copy / "checksums.json").unlink()
    model, fractions = load(checkpoint)
    assert fractions and not model.problems


def test_a_disk_that_damages_every_copy_is_blamed_and_not_the_download(checkpoint, monkeypatch):
    def lose_the_weights(descriptor):
        for file in quantized_copies(checkpoint.path)[0].glob("*.safetensors"):
            os.truncate(file, 100)

    monkeypatch.setattr(os, "fsync", lose_the_weights)
    with pytest.raises(UserError, match=r"quantized copy .* The download is fine"):
        load(checkpoint)


@pytest.mark.parametrize("bits", ["none", "4"])
def test_a_folders_name_is_no_pattern(tmp_path, monkeypatch, bits):
    monkeypatch.setenv("KFLASH_CHAT_HOME", str(tmp_path / "home [old]"))
    write_tiny_model("qwen3", tmp_path / "llm o", seed=1)  # what the pattern would match
    ours = write_tiny_model("qwen3", tmp_path / "llm [old]")
    twin = write_tiny_model("qwen3", tmp_path / "twin")
    expected = Reference(twin.path).feed([1]) if bits == "none" else quantized_by_mlx(twin.path, 4)
    assert_close(first_logits(load(ours, bits)[0]), expected)


def test_stop_leaves_nothing_behind(checkpoint, monkeypatch):
    monkeypatch.setattr(quantize, "SHARD_BYTES", 10_000)

    def stop_half_way(stage, fraction):
        if (fraction or 0) > 0.5:
            raise CancelledError

    with pytest.raises(CancelledError):
        load_model(checkpoint, "4", StockKernels(), stop_half_way)
    assert quantized_copies(checkpoint.path) == []


def no_room_at_all(patch):
    patch.setattr("shutil.disk_usage", lambda path: namedtuple("Usage", "free")(1000))


def full_while_writing_weights(patch):
    def save(file, *arguments):
        raise RuntimeError("[write] Unable to write 4096 bytes to file.")

    patch.setattr(mx, "save_safetensors", save)


def full_at_the_end(patch):
    def sync(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    patch.setattr(os, "fsync", sync)


@pytest.mark.parametrize("fill", [no_room_at_all, full_while_writing_weights, full_at_the_end])
def test_a_full_disk_costs_only_the_copy(checkpoint, fill, monkeypatch):
    fill(monkeypatch)
    model, _ = load(checkpoint)
    assert [problem.code for problem in model.problems] == ["copy_unsaved"]
    assert_close(first_logits(model), quantized_by_mlx(checkpoint.path, 4))
    assert quantized_copies(checkpoint.path) == []


HALF_A_COPY = """
import sys
from pathlib import Path
from app.engine.model.copies import ensure_copy

def write(folder):
    (folder / "model.safetensors").write_text("half")
    print("writing", flush=True)
    sys.stdin.read()

ensure_copy(Path(sys.argv[1]), 4, write, print)
"""


def test_a_load_waits_for_another_process_and_takes_over_when_it_is_killed(checkpoint):
    command = [sys.executable, "-c", HALF_A_COPY, checkpoint.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"writing\n"

        def kill_once_waiting(stage, fraction):
            if stage.code == "waiting_for_copy":
                other.kill()

        model = load_model(checkpoint, "4", StockKernels(), kill_once_waiting)
    assert other.returncode == -9
    assert_close(first_logits(model), quantized_by_mlx(checkpoint.path, 4))
    assert len(quantized_copies(checkpoint.path)) == 1


def test_whoever_waited_uses_the_others_copy(checkpoint):
    waiting, found = threading.Event(), []

    def second():
        found.append(ensure_copy(checkpoint.path, 4, found.append, lambda *_: waiting.set()))

    thread = threading.Thread(target=second)

    def write(folder):
        thread.start()
        assert waiting.wait(60)
        write_tiny_model("qwen3", folder)

    copy = ensure_copy(checkpoint.path, 4, write, quiet)
    thread.join()
    assert found == [copy]
