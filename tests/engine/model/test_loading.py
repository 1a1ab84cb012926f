import json

import mlx.core as mx
import pytest

from app.engine.model.loading import load_model
from app.engine.options import Checkpoint
from app.engine.stock.kernels import StockKernels
from app.errors import CancelledError, UserError
from tests.engine.model.support import Reference, assert_close, quiet, step
from tests.engine.tiny_models import write_tiny_model


@pytest.fixture
def checkpoint(tmp_path):
    return write_tiny_model("qwen3", tmp_path / "model")


def refusal(checkpoint, bits="none"):
    with pytest.raises(UserError) as caught:
        load_model(checkpoint, bits, StockKernels(), quiet)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def edit(file, **changes):
    file.write_text(json.dumps({**json.loads(file.read_text()), **changes}))


def split_in_two(folder):
    weights = list(mx.load(str(folder / "model.safetensors")).items())
    shards = [folder / f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    for number, shard in enumerate(shards):
        mx.save_safetensors(str(shard), dict(weights[number::2]))
    (folder / "model.safetensors").unlink()
    return shards


def test_a_missing_folder_is_not_taken_for_a_hub_id(tmp_path):
    assert "no model at" in refusal(Checkpoint("a/b", tmp_path / "a" / "b"))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("config.json", "has no config.json"),
        ("model.safetensors", "not fully downloaded: its weights"),
        ("tokenizer.json", "not fully downloaded: its tokenizer"),
    ],
)
def test_a_missing_file(checkpoint, name, words):
    (checkpoint.path / name).unlink()
    assert words in refusal(checkpoint)


@pytest.mark.parametrize("dangling", [False, True])
def test_a_missing_shard(checkpoint, dangling):
    shard = split_in_two(checkpoint.path)[1]
    shard.unlink()
    if dangling:
        shard.symlink_to("gone")
    assert f"not fully downloaded: {shard.name} is missing" in refusal(checkpoint)


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_a_truncated_shard(checkpoint, kept):
    shard = split_in_two(checkpoint.path)[0]
    shard.write_bytes(shard.read_bytes()[:kept])
    assert f"not fully downloaded: {shard.name} is not a whole" in refusal(checkpoint)


def test_shards_load_despite_a_stale_index(checkpoint):
    expected = Reference(checkpoint.path).feed([1])
    split_in_two(checkpoint.path)
    stale = {"weight_map": {"lm_head.weight": "model-00001-of-00009.safetensors"}}
    (checkpoint.path / "model.safetensors.index.json").write_text(json.dumps(stale))
    model = load_model(checkpoint, "none", StockKernels(), quiet)
    assert_close(step(model, model.new_state(), 1), expected)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.json", b"{"),
        ("config.json", b"[]"),
        ("config.json", b"\xff\xfe\xfd"),
        ("config.json", b'{"model_type": 3}'),
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1\n"),
        ("model.safetensors", b"\x02\0\0\0\0\0\0\0[]"),
        ("tokenizer.json", b"{"),
        ("tokenizer.json", b"{}"),
        ("tokenizer_config.json", b"nonsense"),
    ],
)
def test_a_damaged_file(checkpoint, name, content):
    (checkpoint.path / name).write_bytes(content)
    assert "tiny-qwen3 is damaged" in refusal(checkpoint)


@pytest.mark.parametrize("bits", ["none", "4"])
@pytest.mark.parametrize(
    "change",
    [
        {"hidden_size": 128},
        {"num_hidden_layers": 3},
        {"num_attention_heads": "two"},
        {"quantization_config": {"quant_method": "compressed-tensors", "format": "other"}},
    ],
)
def test_a_config_that_does_not_fit_the_weights(checkpoint, change, bits):
    edit(checkpoint.path / "config.json", **change)
    assert "cannot be loaded" in refusal(checkpoint, bits)


@pytest.mark.parametrize("model_type", ["bert", "cache", "a.b", "", "two\nlines"])
def test_an_unsupported_type(checkpoint, model_type):
    edit(checkpoint.path / "config.json", model_type=model_type)
    assert "not supported" in refusal(checkpoint)


def test_weights_in_another_format(checkpoint):
    (checkpoint.path / "model.safetensors").rename(checkpoint.path / "model.gguf")
    assert "MLX version" in refusal(checkpoint)


@pytest.fixture
def own_code(checkpoint, tmp_path):
    """The folder holds a module that would leave a file behind, were it ever run."""
    trace = tmp_path / "ran"
    (checkpoint.path / "custom.py").write_text(f"open({str(trace)!r}, 'w').close()")
    yield
    assert not trace.exists()


def test_a_models_own_code_is_never_run(checkpoint, own_code):
    edit(checkpoint.path / "config.json", model_file="custom.py")
    assert "never runs" in refusal(checkpoint)


def test_a_tokenizers_own_code_is_never_run(tmp_path, checkpoint, own_code, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt: "y")
    edit(checkpoint.path / "config.json", model_type="xverse")  # mlx-lm knows it, transformers not
    (checkpoint.path / "model.safetensors").write_bytes(
        (write_tiny_model("llama", tmp_path / "llama").path / "model.safetensors").read_bytes()
    )
    edit(
        checkpoint.path / "tokenizer_config.json",
        tokenizer_class="Custom",
        auto_map={"AutoTokenizer": ["custom.Custom", None]},
    )
    assert "never runs" in refusal(checkpoint)


def test_stop_works_at_every_stage_and_the_next_load_is_whole(checkpoint):
    stopped = []

    def stop_at_a_new_stage(stage, fraction):
        assert fraction is None or 0 <= fraction <= 1
        if stage not in stopped:
            stopped.append(stage)
            raise CancelledError

    model = None
    while model is None:
        try:
            model = load_model(checkpoint, "4", StockKernels(), stop_at_a_new_stage)
        except CancelledError:
            continue
    assert {"quantizing", "reading_weights", "checking"} <= {stage.code for stage in stopped}
    assert (model.quantization, model.tree_refusal, model.problems) == ("4-bit", None, ())
