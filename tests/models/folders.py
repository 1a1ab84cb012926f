"""Model folders that look right from outside and hold no real weights."""

import hashlib
import json
import random

VOCABULARY = {"a": 0, "b": 1}


def safetensors(size=64):
    header = json.dumps({"w": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
    return len(header).to_bytes(8, "little") + header + random.Random(size).randbytes(size)


def model_files(weight_bytes=64, vocabulary=VOCABULARY, **config):
    return {
        "config.json": json.dumps({"model_type": "llama", **config}).encode(),
        "tokenizer.json": json.dumps({"model": {"vocab": vocabulary}}).encode(),
        "model.safetensors": safetensors(weight_bytes),
    }


def qwen_files():
    """Shaped like Qwen3.5-4B."""
    text = {"hidden_size": 2560, "num_hidden_layers": 32, "vocab_size": 100}
    return model_files(model_type="qwen3_5", text_config=text)


def dflash_files(hidden_size=2560):
    files = model_files(
        architectures=["DFlashDraftModel"],
        model_type="qwen3",
        hidden_size=hidden_size,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=16,
        rope_theta=1e7,
        vocab_size=100,
        dflash_config={"target_layer_ids": [1, 5], "mask_token_id": 7},
    )
    del files["tokenizer.json"]
    return files


def write_folder(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def write_cached(cache, repo_id, files, commit="c" * 40):
    """In the layout of the Hugging Face cache."""
    repo = cache / f"models--{repo_id.replace('/', '--')}"
    snapshot = write_folder(repo / "snapshots" / commit, {})
    write_folder(repo / "refs", {"main": commit.encode()})
    for name, content in files.items():
        blob = hashlib.sha256(content).hexdigest()
        write_folder(repo / "blobs", {blob: content})
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    return snapshot
