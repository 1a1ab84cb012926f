import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.engine.budget.budget import Budget
from app.engine.budget.calibration import Calibration
from app.engine.budget.choice import Prices
from app.engine.picking.noise import luck
from app.engine.tree.builder import DraftTree, Limits, Sources
from app.engine.tree.growth import grow
from app.engine.tree.shape import Tree

WORDS = ["我", "爱", "喜欢", "狗", "猫", "你"]
EXAMPLE = Tree((-1, 0, 0, 1, 2, 2))


class Table:
    def __init__(self, name, table):
        self.name, self.table = name, table

    def candidates(self, path):
        return self.table.get(path, ())


class ByLastToken(Table):
    def candidates(self, path):
        return self.table.get(path[-1] if path else 0, ())


def built(size, *sources, exactly=False, calibration=None, bias=None, **limits):
    sources = Sources(sources, None, calibration or Calibration())
    tree = DraftTree(0, str, sources, Limits(**limits), bias)
    tree.build(size, exactly)
    return tree


def test_siblings_share_a_position_and_never_see_each_other():
    assert EXAMPLE.depths == (0, 1, 1, 2, 2, 2)
    cat = WORDS.index("猫")
    assert [word for word, seen in zip(WORDS, EXAMPLE.mask[cat], strict=True) if seen] == [
        "我",
        "喜欢",
        "猫",
    ]


@pytest.mark.parametrize("parents", [(), (0,), (-1, 1), (-1, -1), (-1, 2, 0)])
def test_rows_out_of_order_are_refused(parents):
    with pytest.raises(ValueError, match="not a tree"):
        Tree(parents)


def test_the_best_node_of_the_frontier_comes_next():
    table = {(): [(1, 0.6), (2, 0.3)], (1,): [(3, 0.4)], (2,): [(4, 0.7), (5, 0.2)]}
    draft = built(32, Table("a", table))
    assert draft.paths == [(), (1,), (2,), (1, 3), (2, 4), (2, 5)]
    assert draft.chances() == pytest.approx([0.6, 0.3, 0.24, 0.21, 0.06])
    assert draft.shape(6) == EXAMPLE
    assert (draft.child_with(2, 5, rows=6), draft.child_with(2, 5, rows=5)) == (5, None)
    assert draft.child_with(2, 3, rows=6) is None


def test_no_row_is_spent_on_a_stop_token_or_beyond_it():
    table = Table("a", {(): [(9, 0.8), (1, 0.1)], (9,): [(2, 0.9)]})
    draft = built(8, table, stop_tokens=frozenset({9}))
    assert (draft.paths, draft.chances()) == ([(), (1,)], [pytest.approx(0.1)])


def test_agreement_makes_one_likelier_node():
    draft = built(8, Table("a", {(): [(7, 0.5)]}), Table("b", {(): [(7, 0.6)]}))
    (node,) = draft.nodes[1:]
    assert (node.source, node.agreeing) == ("b", ("a",))
    assert 0.6 < node.p < 1


def test_a_source_that_is_confidently_wrong_stops_drowning_the_others_and_is_heard_again():
    sources = Table("loud", {(): [(1, 0.95)]}), Table("right", {(): [(2, 0.7)]})
    calibration = Calibration()
    for pick in (2, 1):
        for _ in range(40):
            tree = built(2, *sources, exactly=True, calibration=calibration)
            tree.learn({0: pick})
        assert tree.nodes[1].token == pick
        assert tree.nodes[1].p > 0.5


offers = st.dictionaries(st.integers(0, 5), st.floats(0.01, 1), min_size=1).map(
    lambda odds: sorted(
        ((token, value / (sum(odds.values()) + 0.1)) for token, value in odds.items()),
        key=lambda pair: -pair[1],
    )
)
tables = st.lists(st.dictionaries(st.integers(0, 5), offers), min_size=1, max_size=3)


@given(tables, st.integers(1, 32), st.integers(1, 8), st.booleans())
def test_the_first_n_rows_are_the_best_n_row_tree(tables, size, max_depth, sampled):
    sources = [ByLastToken(str(n), table) for n, table in enumerate(tables)]
    bias = (lambda path, token: luck(1, 9, 0.7)(len(path), token)) if sampled else None
    draft = built(size, *sources, exactly=True, bias=bias, depth=max_depth)
    tree = Tree(tuple(node.parent for node in draft.nodes))
    assert len(set(draft.paths)) == len(tree) <= size
    assert max(tree.depths) <= max_depth
    assert draft.chances() == sorted(draft.chances(), reverse=True)
    for row, (node, path) in enumerate(zip(draft.nodes, draft.paths, strict=True)):
        steps = [draft.nodes[step].p for step in tree.path_to(row)]
        assert node.path_p == pytest.approx(math.prod(steps))
        assert sum(p for p, *_ in draft.children(path)) <= 1 + 1e-9
        for p, token, *_ in draft.children(path):
            if (*path, token) not in draft.paths:
                assert len(tree) == size
                assert node.path_p * p <= draft.nodes[-1].path_p + 1e-12


@given(tables)
def test_a_chain_has_one_child_a_node(tables):
    sources = [ByLastToken(str(n), table) for n, table in enumerate(tables)]
    draft = built(12, *sources, children=1)
    assert Tree(tuple(node.parent for node in draft.nodes)).is_chain


class LevelByLevel(Table):
    """A drafter that knows a node's children once a pass has run that node."""

    unread = 0

    def __init__(self, hidden):
        super().__init__("draft", {})
        self.hidden = hidden

    def frontier(self, ends):
        paths = [path for path in ends if path in self.hidden and path not in self.table]
        return paths, sum(ends[path] for path in paths)

    def expand(self, anchor, paths, depth):
        self.table |= {path: self.hidden[path] for path in paths}

    def catch_up(self):
        return 0


@pytest.mark.parametrize(("row_ms", "extended"), [(0.5, True), (4, False)])
def test_a_second_choice_is_extended_only_where_its_child_could_pay_for_a_row(row_ms, extended):
    drafter = LevelByLevel({(): [(1, 0.75), (2, 0.2)], (1,): [(3, 0.7)], (2,): [(4, 0.7)]})
    budget, costs = Budget(), [30 + row_ms * rows for rows in range(32)]
    prices = Prices(1, range(1, 33), costs, costs, [True] * 32, 0.05, times_plain=False)
    tree = DraftTree(0, str, Sources((), drafter, budget.calibration))
    grow(tree, drafter, budget, prices, lambda: 0.0, None, tokens_left=100)
    assert (1, 3) in tree.paths
    assert ((2,) in drafter.table) == extended
