import mlx.core as mx
import pytest

from app import wording
from app.engine.events import can_be_overridden
from app.engine.kernels import choose_kernels
from app.engine.model import self_check
from app.engine.model.language_model import Feed
from app.engine.model.layout import Layout
from app.engine.model.loading import load_model
from app.engine.model.recurrent import RecurrentCache
from app.engine.stock.kernels import StockKernels
from app.engine.stock.store import StockStore
from app.engine.tree.shape import Tree
from app.errors import UserError
from tests.engine.model.support import Reference, assert_close, quiet, step
from tests.engine.tiny_models import write_tiny_model


class Quick(StockKernels):
    """Kernels that get the thorough check, as Metal's and the CPU's do."""

    name = "quick"


def wrap(patch, owner, name, change):
    """Calls `owner.name` with its arguments, after self, changed."""
    stock = getattr(owner, name)
    patch.setattr(owner, name, lambda self, *arguments: stock(self, *change(*arguments)))


def as_chain(*arguments):
    return [Tree.chain(len(each)) if isinstance(each, Tree) else each for each in arguments]


def positions_by_row(patch):
    patch.setattr(Layout, "positions", property(lambda self: self.offset + mx.arange(self.rows)))


def causal_mask(patch):
    wrap(patch, StockStore, "attention", as_chain)


def state_of_the_row_above(patch):
    wrap(patch, StockKernels, "recur", as_chain)


def window_of_the_rows_above(patch):
    patch.setattr(
        Layout, "windows", lambda self, kept: mx.arange(self.rows)[:, None] + mx.arange(kept + 1)
    )


def first_rows_keys(patch):
    wrap(patch, StockStore, "commit", lambda rows: [range(len(rows))])


def first_rows_state(patch):
    wrap(patch, RecurrentCache, "commit", lambda rows: [range(len(rows))])


def not_a_number(patch):
    patch.setattr(StockKernels, "recur", lambda self, steps, *rest: steps.v * mx.nan)


def assert_decodes_plainly(model, folder):
    assert "without KFlash" in wording.problem(model.tree_refusal)
    assert model.row_counts == (1,)
    state, reference = model.new_state(), Reference(folder)
    model.prefill(state, [1, 2, 3])
    model.prefill(state, [4, 5])
    reference.feed([1, 2, 3, 4, 5])
    for token in range(6, 12):
        mx.eval(model.verify([Feed(state, mx.array([99]), Tree.chain(1))])[0].logits)
        assert_close(step(model, state, token), reference.feed([token]))
    with pytest.raises(ValueError, match="one row"):
        model.verify([Feed(state, mx.array([1, 2]), Tree.chain(2))])


@pytest.mark.parametrize("kernels", [StockKernels, Quick])
@pytest.mark.parametrize(
    ("family", "breakage"),
    [
        ("qwen3", positions_by_row),
        ("qwen3", causal_mask),
        ("qwen3", first_rows_keys),
        ("gemma4", causal_mask),
        ("qwen3_5", state_of_the_row_above),
        ("qwen3_5", first_rows_state),
        ("qwen3_5", not_a_number),
        ("qwen3_moe", first_rows_keys),
        ("qwen3_5_moe", first_rows_state),
        ("nemotron_h", first_rows_state),
        ("lfm2", window_of_the_rows_above),
    ],
)
def test_a_broken_pass_is_refused(family, breakage, kernels, tmp_path, monkeypatch):
    checkpoint = write_tiny_model(family, tmp_path)
    breakage(monkeypatch)
    model = load_model(checkpoint, "none", kernels(), quiet)
    assert model.self_check.score > model.self_check.limit
    assert_decodes_plainly(model, tmp_path)

    monkeypatch.undo()
    assert load_model(checkpoint, "none", kernels(), quiet).tree_refusal is None


@pytest.mark.parametrize("kernels", [StockKernels, Quick])
def test_a_refusal_for_its_numbers_can_be_overridden_but_is_not_forgotten(
    kernels, tmp_path, monkeypatch
):
    checkpoint = write_tiny_model("qwen3", tmp_path)
    causal_mask(monkeypatch)
    model = load_model(checkpoint, "none", kernels(), quiet, ignore_self_check=True)
    assert (model.tree_refusal, model.self_check.passed) == (None, False)
    assert ["failed its check" in wording.problem(each) for each in model.problems] == [True]
    (output,) = model.verify([Feed(model.new_state(), mx.array([1, 2]), Tree.chain(2))])
    assert output.logits.shape[0] == 2
    assert can_be_overridden(load_model(checkpoint, "none", kernels(), quiet).tree_refusal)


@pytest.mark.parametrize("family", ["gpt2", "qwen3_5"])
def test_an_unknown_structure_and_nan_cannot_be_overridden(family, tmp_path, monkeypatch):
    not_a_number(monkeypatch)
    model = load_model(write_tiny_model(family, tmp_path), "none", Quick(), quiet, True)
    assert model.tree_refusal and not can_be_overridden(model.tree_refusal)


@pytest.mark.parametrize("family", ["gpt2", "gemma2", "mamba", "falcon_h1"])
def test_an_unknown_structure_still_decodes_plainly(family, tiny, load):
    assert_decodes_plainly(load(family), tiny(family).path)


def test_a_rope_that_cannot_take_positions_still_decodes_plainly(tmp_path):
    checkpoint = write_tiny_model(
        "qwen3", tmp_path, rope_scaling={"type": "dynamic", "factor": 2.0}
    )
    assert_decodes_plainly(load_model(checkpoint, "none", StockKernels(), quiet), tmp_path)


def test_an_untested_family_speculates_with_a_notice(load):
    model = load("olmo2")
    assert model.tree_refusal is None
    assert ["not been tested on olmo2" in wording.problem(p) for p in model.problems] == [True]


@pytest.mark.parametrize("bits", ["none", "8"])
def test_learned_positions_are_refused_on_this_machines_kernels_too(bits, load):
    assert load("gpt2", bits, "auto").tree_refusal


def test_a_near_tie_between_experts_is_no_fault(tmp_path):
    """On the CPU kernels, a row of the first text has two experts at 0.247 and 0.245."""
    checkpoint = write_tiny_model("qwen3_5_moe", tmp_path)
    assert load_model(checkpoint, "8", choose_kernels("auto"), quiet).tree_refusal is None


@pytest.mark.parametrize(("family", "passes"), [("qwen3_moe", True), ("qwen3", False)])
def test_only_experts_excuse_a_difference_on_one_text(family, passes, tiny, monkeypatch):
    attention, spoilt = StockStore.attention, []

    def wrong_in_the_first_tree(self, queries, keys, values, tree, *rest):
        if not tree.is_chain and not spoilt:
            spoilt.append(values := -values)
        return attention(self, queries, keys, values, tree, *rest)

    monkeypatch.setattr(StockStore, "attention", wrong_in_the_first_tree)
    assert load_model(tiny(family), "none", Quick(), quiet).self_check.passed == passes


def test_a_real_model_passes_with_room_to_spare(small_model):
    check = load_model(small_model, "auto", choose_kernels("auto"), quiet).self_check
    assert 2 * check.score < check.limit


@pytest.mark.skipif(mx.default_device() != mx.cpu, reason="needs MLX on a CPU")
def test_a_pass_on_slow_kernels_is_remembered_until_the_weights_change(tmp_path):
    def checks():
        stages = []
        model = load_model(checkpoint, "none", StockKernels(), lambda s, _: stages.append(s))
        assert model.self_check.passed
        return self_check.STAGE in stages

    checkpoint = write_tiny_model("qwen3", tmp_path)
    assert [checks(), checks()] == [True, False]
    write_tiny_model("qwen3", tmp_path, num_hidden_layers=1)
    assert checks()


def test_weights_that_are_not_numbers_are_called_damaged(tmp_path):
    checkpoint = write_tiny_model("qwen3", tmp_path)
    file = str(tmp_path / "model.safetensors")
    weights = mx.load(file)
    weights["model.norm.weight"] *= mx.nan
    mx.eval(weights)
    mx.save_safetensors(file, weights)
    with pytest.raises(UserError, match=r"damaged.*not numbers"):
        load_model(checkpoint, "none", StockKernels(), quiet)
