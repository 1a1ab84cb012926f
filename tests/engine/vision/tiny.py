"""Tiny checkpoints that see, with random weights, and a chat with two pictures."""

import json

import mlx.core as mx
import numpy as np
from PIL import Image as Pillow
from tokenizers import Tokenizer

from app.messages import Image, Message, Text
from tests.drawing import saved
from tests.engine.tiny_models import write_tiny_model

SPECIAL = {"<image>": 287, "<fake_token_around_image>": 286, "<global-img>": 285}
QWEN_SPECIAL = {"<|image_pad|>": 287, "<|vision_start|>": 286, "<|vision_end|>": 285}
WIDTH, PATCH, TILE = 32, 4, 16
# Like SmolVLM's own, it takes content only as a list of parts.
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\nSTRING{% for part in m.content %}"
    "{% if part.type == 'image' %}PICTURE{% elif part.type == 'text' %}{{ part.text }}{% endif %}"
    "{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def noise(seed, size=(TILE, TILE)):
    pixels = np.random.default_rng(seed).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    return Image(f"{seed}.png", "image/png", saved(Pillow.fromarray(pixels)))


def two_pictures(family):
    """A wide one and another. Qwen3.5's are not of a size that it takes as it is."""
    sizes = [(32, 16), (16, 16)] if family == "idefics3" else [(101, 50), (30, 45)]
    first, second = (noise(seed, size) for seed, size in enumerate(sizes))
    return Message("user", (Text("Is"), first, Text("like"), second, Text("at all?")))


def write_smolvlm(folder):
    """With the names and layouts that Transformers saves."""
    checkpoint = write_tiny_model("llama", folder, rope_scaling=None)
    config = json.loads((folder / "config.json").read_text())
    vision = {"model_type": "idefics3", "hidden_size": WIDTH, "intermediate_size": 48}
    vision |= {"num_hidden_layers": 2, "num_attention_heads": 2}
    vision |= {"image_size": TILE, "patch_size": PATCH}
    layers = {f"self_attn.{each}_proj": (WIDTH, WIDTH) for each in ("q", "k", "v", "out")}
    layers |= {"mlp.fc1": (48, WIDTH), "mlp.fc2": (WIDTH, 48)}
    layers |= {"layer_norm1": (WIDTH,), "layer_norm2": (WIDTH,)}
    shapes = {f"encoder.layers.{at}.{name}": layers[name] for at in (0, 1) for name in layers}
    shapes |= {"embeddings.patch_embedding": (WIDTH, 3, PATCH, PATCH), "post_layernorm": (WIDTH,)}
    shapes |= {"embeddings.position_embedding": (16, WIDTH)}
    shapes = {f"model.vision_model.{name}": shape for name, shape in shapes.items()}
    shapes["model.connector.modality_projection.proj"] = (64, 4 * WIDTH)
    text = {
        name.replace("model.", "model.text_model.", 1): w for name, w in _weights(folder).items()
    }
    whole = {"model_type": "idefics3", "image_token_id": 287, "scale_factor": 2}
    whole |= {"text_config": config, "vision_config": vision, "eos_token_id": 258}
    _rewrite(folder, whole, text | random_layers(shapes), SPECIAL, "<image>", "")
    return checkpoint


def write_qwen(folder):
    """With the names and layouts that mlx-vlm saves."""
    rope = {"rope_type": "default", "rope_theta": 100.0, "partial_rotary_factor": 0.5}
    rope["mrope_section"] = [3, 3, 2]
    checkpoint = write_tiny_model("qwen3_5", folder, rope_parameters=rope)
    config = json.loads((folder / "config.json").read_text())
    config |= {"image_token_id": 287, "vision_start_token_id": 286, "vision_end_token_id": 285}
    config["vision_config"], shapes = qwen_tower(2, WIDTH, 48, 2, PATCH, 5, 64)
    text = {name: w for name, w in _weights(folder).items() if "vision_tower" not in name}
    picture = "<|vision_start|><|image_pad|><|vision_end|>"
    strings = "{% if m.content is string %}{{ m.content }}{% endif %}"
    _rewrite(folder, config, text | random_layers(shapes), QWEN_SPECIAL, picture, strings)
    return checkpoint


def qwen_tower(depth, width, inner, heads, patch, side, out):
    """Its config, and the shape of each layer's weight."""
    config = {"model_type": "qwen3_5", "depth": depth, "hidden_size": width, "num_heads": heads}
    config |= {"intermediate_size": inner, "patch_size": patch, "out_hidden_size": out}
    config |= {"num_position_embeddings": side**2}
    layers = {"attn.qkv": (3 * width, width), "attn.proj": (width, width)}
    layers |= {"mlp.linear_fc1": (inner, width), "mlp.linear_fc2": (width, inner)}
    layers |= {"norm1": (width,), "norm2": (width,)}
    shapes = {f"blocks.{at}.{name}": layers[name] for at in range(depth) for name in layers}
    shapes |= {"patch_embed.proj": (width, 2, patch, patch, 3), "pos_embed": (side**2, width)}
    shapes |= {"merger.norm": (width,), "merger.linear_fc1": (4 * width, 4 * width)}
    shapes |= {"merger.linear_fc2": (out, 4 * width)}
    return config, {f"vision_tower.{name}": shape for name, shape in shapes.items()}


def random_layers(shapes):
    random, weights = np.random.default_rng(1), {}
    for name, shape in shapes.items():
        drawn = random.standard_normal(shape, np.float32)
        scaled = 1 + 0.2 * drawn if len(shape) == 1 else drawn * 2 / drawn[0].size ** 0.5
        weights[f"{name}.weight"] = mx.array(scaled)
        if not name.endswith(("position_embedding", "pos_embed", "modality_projection.proj")):
            weights[f"{name}.bias"] = mx.array(0.3 * random.standard_normal(shape[0], np.float32))
    return weights


def change_weights(folder, change):
    mx.save_safetensors(str(folder / "model.safetensors"), change(_weights(folder)))


def _weights(folder):
    weights = mx.load(str(folder / "model.safetensors"))
    mx.eval(weights)
    return weights


def _rewrite(folder, config, weights, special, picture, strings):
    mx.save_safetensors(str(folder / "model.safetensors"), weights)
    (folder / "config.json").write_text(json.dumps(config))
    content = json.loads((folder / "tokenizer.json").read_text())
    kept = {text: id_ for text, id_ in content["model"]["vocab"].items() if id_ < 285}
    content["model"]["vocab"] = kept | special
    tokenizer = Tokenizer.from_str(json.dumps(content))
    tokenizer.add_special_tokens(list(special))
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    settings["chat_template"] = TEMPLATE.replace("PICTURE", picture).replace("STRING", strings)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


WRITERS = {"idefics3": write_smolvlm, "qwen3_5": write_qwen}
