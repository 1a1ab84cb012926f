"""What a round asks of a GPU and of Python, counted on lazy graphs of the real models' sizes.

python -m benchmarks.gpu_round [--rounds 12]

The real scheduler runs on the Metal back end, but nothing is computed: a stand-in for the device
counts each graph that it is given, and answers with made-up tokens. So this needs no GPU and no
weights, and says nothing about a GPU's speed. Views, such as a reshape, are not counted.
"""

import argparse
import copy
import importlib
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple
from unittest.mock import patch

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten, tree_map
from mlx_lm import utils
from mlx_lm.models import gated_delta, ssm

from app.engine.drafters.block.config import parse_config
from app.engine.drafters.block.drafter import BlockDrafter
from app.engine.drafters.block.model import BlockModel
from app.engine.events import Event, Failed
from app.engine.generation import Request
from app.engine.jobs import Generate, Prompt
from app.engine.metal.first_use import FirstUse
from app.engine.metal.kernels import load_metal_kernels
from app.engine.model.hooks import Subclasses
from app.engine.model.language_model import LanguageModel
from app.engine.model.runners import TreeRunner
from app.engine.options import Sampling, Speculation
from app.engine.scheduler import Scheduler
from app.messages import Message
from app.models.resolve import find_model

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"  # any will do
VIEWS = {"AsStrided", "Broadcast", "ExpandDims", "Flatten", "Reshape", "Slice", "Split"}
VIEWS |= {"Squeeze", "Transpose", "Unflatten"}
READ_BACK = 10_000  # the host reads no array with more values than this

QWEN = {"model_type": "qwen3_5", "vocab_size": 248_320, "num_key_value_heads": 4, "head_dim": 256}
QWEN |= {"linear_num_key_heads": 16, "linear_key_head_dim": 128, "linear_value_head_dim": 128}
QWEN_4B = {"hidden_size": 2560, "intermediate_size": 9216, "num_hidden_layers": 32}
QWEN_4B |= {"num_attention_heads": 16, "linear_num_value_heads": 32, "tie_word_embeddings": True}
QWEN_27B = {"hidden_size": 5120, "intermediate_size": 17_408, "num_hidden_layers": 64}
QWEN_27B |= {"num_attention_heads": 24, "linear_num_value_heads": 48}
NEMOTRON = {
    "model_type": "nemotron_h", "vocab_size": 131_072, "hidden_size": 2688,
    "hybrid_override_pattern": "MEMEM*E" * 5 + "MEMEMEM*E" + "MEMEMEME", "num_hidden_layers": 52,
    "num_attention_heads": 32, "num_key_value_heads": 2, "head_dim": 128, "attention_bias": False,
    "mamba_num_heads": 64, "mamba_head_dim": 64, "ssm_state_size": 128, "n_groups": 8,
    "conv_kernel": 4, "use_conv_bias": True, "use_bias": False, "mamba_proj_bias": False,
    "n_routed_experts": 128, "num_experts_per_tok": 6, "n_group": 1, "topk_group": 1,
    "norm_topk_prob": True, "routed_scaling_factor": 2.5, "n_shared_experts": 1,
    "moe_intermediate_size": 1856, "moe_shared_expert_intermediate_size": 3712,
    "intermediate_size": 1856, "mlp_bias": False, "layer_norm_epsilon": 1e-5,
    "max_position_embeddings": 262_144,
}  # fmt: skip


class Pair(NamedTuple):
    target: dict[str, Any]
    architecture: str  # the drafter's, as are the rest
    layers: int
    taps: Sequence[int]
    settings: dict[str, int]


PAIRS = {
    "Qwen3.5-4B, DFlash": Pair(
        QWEN | QWEN_4B, "DFlashDraftModel", 6, range(1, 30, 4), {"intermediate_size": 9216}
    ),
    "Qwen3.8-27B, DFlash2": Pair(
        QWEN | QWEN_27B,
        "DFlash2DraftModel",
        5,
        range(5, 62, 14),
        {"intermediate_size": 17_408, "block_size": 8, "conv_kernel_size": 2},
    ),
    "Nemotron Lightning, DSpark": Pair(
        NEMOTRON,
        "Qwen3DSparkModel",
        6,
        (1, 5, 19, 29, 41, 51),
        {"intermediate_size": 6144, "block_size": 8, "markov_rank": 512, "num_key_value_heads": 2},
    ),
}


class Call(NamedTuple):
    """One graph that the host gave to the device."""

    waits: bool
    operations: int
    python_ms: float  # since the call before


@dataclass
class CountingDevice:
    calls: list[Call] = field(default_factory=list)
    _counted: set[str] = field(default_factory=set)
    _alive: list[mx.array] = field(default_factory=list)  # or an operation's address is used again
    _since: float = 0.0
    _evaluate: Callable[..., None] = mx.eval

    def start(self, *nested: Any, waits: bool = False) -> None:
        python_ms = 1000 * (perf_counter() - self._since)
        arrays = [leaf for _, leaf in tree_flatten(nested) if isinstance(leaf, mx.array)]
        self._alive += map(copy.copy, arrays)
        mx.export_to_dot(graph := io.StringIO(), *arrays)
        found = dict(re.findall(r'\{ (\d+) \[label ="(\w+)', graph.getvalue()))
        new = sum(name not in VIEWS for key, name in found.items() if key not in self._counted)
        self._counted |= found.keys()
        for array in arrays:
            if waits and array.size <= READ_BACK:
                self._answer(array)
        self.calls.append(Call(waits, new, python_ms))
        self._since = perf_counter()

    def wait(self, *nested: Any) -> None:
        self.start(*nested, waits=True)

    def constant(self, shape: Sequence[int], dtype: mx.Dtype) -> mx.array:
        """Takes no memory, and leaves no operation in a graph."""
        self._evaluate(array := mx.broadcast_to(mx.array(0, dtype), shape))
        return array

    def kernel(self, *_: Any, **__: Any) -> Callable[..., Any]:
        def launch(inputs: list[Any], output_shapes: Any, output_dtypes: Any, **_: Any) -> Any:
            outputs = list(map(self.constant, output_shapes, output_dtypes))
            return mx.depends(outputs, [each for each in inputs if isinstance(each, mx.array)])

        return launch

    def fused(self, x: mx.array, *more: Any, **_: Any) -> mx.array:
        """One launch whose result is shaped like its first input."""
        return self.kernel()([x, *more], [x.shape], [x.dtype])[0]

    def _answer(self, array: mx.array) -> None:
        """Every pick is token 100, which is also every source's first guess."""
        rank = mx.arange(array.shape[-1]) if array.ndim > 1 else mx.array(0)
        is_token = mx.issubdtype(array.dtype, mx.integer)
        values = 100 + rank if is_token else 0.5 * 0.4**rank * (array.dtype != mx.bool_)
        array[...] = mx.contiguous(mx.broadcast_to(values.astype(array.dtype), array.shape))
        self._evaluate(array)


@contextmanager
def counting_device() -> Iterator[CountingDevice]:
    """MLX and mlx-lm are made to build what they would on a Mac."""
    device = CountingDevice()
    fused = dict.fromkeys(("rms_norm", "rope", "scaled_dot_product_attention"), device.fused)
    with (
        patch.multiple(mx, eval=device.wait, async_eval=device.start),
        patch.object(mx, "default_device", lambda: mx.gpu),
        patch.object(mx.metal, "is_available", lambda: True),
        patch.multiple(mx.fast, metal_kernel=device.kernel, **fused),
        patch.object(FirstUse, "allows", lambda *_: True),
    ):
        for module in (gated_delta, ssm):  # they make their kernels when imported
            importlib.reload(module)
        yield device


def hollow(module: nn.Module, device: CountingDevice) -> None:
    """At 4 bits, and with weights that take no memory."""
    module.set_dtype(mx.bfloat16)
    nn.quantize(module)
    module.update(tree_map(lambda a: device.constant(a.shape, a.dtype), module.parameters()))
    module.eval()


def scheduler_of(pair: Pair, device: CountingDevice) -> Scheduler:
    config, kernels = pair.target, load_metal_kernels()
    model_class, arguments = utils._get_classes(config)
    hollow(module := model_class(arguments.from_dict(config)), device)
    target = LanguageModel(
        module=module,
        runner=TreeRunner(module, kernels, Subclasses()),
        kernels=kernels,
        tokenizer=utils.load_tokenizer(find_model(TOKENIZER).path),
        config=config,
        family=config["model_type"],
        quantization="4-bit",
        context_limit=8192,
        vocab_size=config["vocab_size"],
        row_counts=kernels.row_counts(False),
        problems=(),
    )
    drafter = {"architectures": [pair.architecture], "hidden_size": config["hidden_size"]}
    drafter |= {"num_hidden_layers": pair.layers, "target_layer_ids": list(pair.taps)}
    drafter |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
    drafter |= {"mask_token_id": 990, "rope_theta": 1e7} | pair.settings
    hollow(block := BlockModel(parse_config(drafter), target.vocab_size), device)
    return Scheduler(target, BlockDrafter(block, target, mx.bfloat16))


def measure(
    scheduler: Scheduler, device: CountingDevice, speculation: Speculation, rounds: int
) -> list[float]:
    """The medians of a round's figures, in the order of the table's columns."""

    def post(event: Event) -> None:
        if isinstance(event, Failed):
            raise SystemExit(event.message)

    prompt = Prompt((Message.of("user", "Tell me about the sea. " * 16),))
    sampling = Sampling(temperature=0.7, top_p=0.9, seed=0)
    scheduler.start(Request(0, Generate(prompt, sampling, speculation, ignore_eos=True), post))
    (reply,), figures = scheduler.replies, []
    while reply.unread:
        scheduler.read()
    for _ in range(rounds + 2):
        device.calls.clear()
        scheduler.step()
        device.start([cache.pending() for cache in reply.sequence.state.caches])
        *calls, commit = device.calls
        drafting = calls[:1] if speculation.enabled else []
        passing = calls[len(drafting) :]
        figures.append(
            (
                sum(call.operations for call in drafting),
                sum(call.operations for call in passing),
                commit.operations,
                sum(call.waits for call in calls),
                sum(call.python_ms for call in device.calls),
                sum(call.python_ms for call in [*drafting, passing[0], commit]),
            )
        )
    scheduler.cancel_all()
    return [median(column) for column in zip(*figures[2:], strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12)
    rounds = parser.parse_args().rounds
    print(f"{'':<36}operations: draft  pass commit  waits  Python ms  with the device idle")
    for name, pair in PAIRS.items():
        with counting_device() as device:
            scheduler = scheduler_of(pair, device)
            for mode, speculation in (("off", Speculation(False)), ("8 rows", Speculation(rows=8))):
                draft, verify, commit, waits, python, idle = measure(
                    scheduler, device, speculation, rounds
                )
                counts = f"{draft:17.0f}{verify:6.0f}{commit:7.0f}{waits:7.0f}{python:11.1f}"
                print(
                    f"{name:<28}{mode:<8}{counts}", f"{idle:21.1f}" if speculation.enabled else ""
                )


if __name__ == "__main__":
    main()
