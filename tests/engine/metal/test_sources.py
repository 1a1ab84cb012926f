"""What can be known of Apple's compiler without it, from the source that MLX generates."""

import re

import mlx.core as mx
import pytest

from app.engine.metal.attention import HEAD_SIZES, TreeAttention
from app.engine.metal.program import FLOAT_TYPES
from app.engine.metal.recurrence import RecurrentCommit, RecurrentTree
from tests.engine.metal.references import attention_inputs, bushy, recurrent_inputs
from tests.engine.metal.shim.source import Source, sources_of


def traced(kernel, inputs):
    mx.eval(inputs)
    return sources_of(lambda first: kernel(first, *inputs[1:]), inputs[0])


def attention_sources(rows=8, history=50, size=64, dtype=mx.bfloat16, sinks=False):
    inputs = attention_inputs(bushy(rows), history, 4, 2, size, dtype, sinks=sinks)
    return traced(TreeAttention(None), inputs)


def recurrent_sources(rows=8, dtype=mx.bfloat16, delta=True):
    """The tree's and the commit's."""
    (steps, state), tree = recurrent_inputs(rows, 2, 128, 4, 8, dtype, delta), bushy(rows)
    return [
        *traced(RecurrentTree(delta), (*steps[:5], state, tree)),
        *traced(RecurrentCommit(delta), (*steps[1:5], state, tree.path_to(rows - 1))),
    ]


@pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
def test_every_kernel_passes_the_address_space_lint(dtype):
    sources = {*recurrent_sources(dtype=dtype), *attention_sources(dtype=dtype, sinks=True)}
    sources.update(recurrent_sources(dtype=dtype, delta=False))
    for size in HEAD_SIZES:
        sources.update(attention_sources(size=size, dtype=dtype))
    assert [complaint for source in sources if (complaint := source.lint())] == []


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ("const T* p = q; (void)p;", "cannot initialize"),
        ("const device int* p = q_shape; (void)p;", "cannot initialize"),
        ("auto p = reinterpret_cast<const threadgroup T*>(q); (void)p;", "not allowed"),
        ("auto p = (const threadgroup T*)q; (void)p;", "old-style cast"),
        ("float p[rows]; (void)p;", "variable length array"),
        ("double p = 0; (void)p;", "poisoned"),
        ("int half = 0; (void)half;", "poisoned"),
        ("(void)metal::min(rows, path);", "no matching function"),
        ("threadgroup float spare[4096];", "too much threadgroup memory"),
    ],
)
def test_the_lint_catches_what_only_a_mac_would_refuse(fault, complaint):
    text = attention_sources(size=256)[0].text
    faulty = text.replace("float largest =", f"\n{fault}\nfloat largest =")
    assert complaint in Source(faulty).lint()


def test_mlx_declares_the_parameters_as_the_kernel_reads_them():
    source, commit = recurrent_sources()
    assert ("const constant uint32_t&", "accepted") in [each[:2] for each in commit.parameters]
    assert {name: declared for declared, name, _ in source.parameters} == {
        "q": "const device bfloat16_t*",
        "q_shape": "const constant int*",
        "k": "const device bfloat16_t*",
        "v": "const device bfloat16_t*",
        "log_decay": "const device float*",
        "gain": "const device float*",
        "state": "const device float*",
        "ancestors": "const device uint32_t*",
        "y": "device bfloat16_t*",
        "thread_index_in_simdgroup": "uint",
        "thread_position_in_grid": "uint3",
    }


def test_no_tree_or_history_compiles_a_kernel_that_the_first_use_check_has_not_seen():
    sizes = [(2, 0), (7, 1), (8, 700), (32, 5000)]
    assert len({source for size in sizes for source in attention_sources(*size)}) == 2
    assert len({source for rows, _ in sizes for source in recurrent_sources(rows)}) == 2


def test_the_text_is_ascii_and_has_no_lambda():
    for source in [*attention_sources(), *recurrent_sources()]:
        assert source.text.isascii()
        assert not re.search(r"\[[&=]?\]\s*[({]", source.text)  # Metal 3.1 has none
