"""How far a tree is grown: the free sources first, then passes of the drafter while they pay."""

from collections.abc import Callable

from app.engine.budget.budget import Budget
from app.engine.budget.choice import Prices
from app.engine.drafters.protocol import DraftState, TokenPath
from app.engine.tree.builder import DraftTree

Clock = Callable[[], float]  # milliseconds

_MAX_PASSES = 12
_PAYBACK_ROUNDS = 64  # what a drafter reads to catch up also serves the rounds that follow
_FIRST_GUESS = 2 / 3  # about the p of a drafter's best guess


def grow(
    tree: DraftTree,
    drafter: DraftState,
    budget: Budget,
    prices: Prices,
    clock: Clock,
    fixed_rows: int | None,
    tokens_left: int,
) -> None:
    """Deepens a built tree, one drafter pass at a time. A fixed size always gets the first."""
    fit, size = tree.drafter_fit(drafter), fixed_rows or budget.rows_to_build(prices)
    depth = fixed_rows - 1 if fixed_rows else budget.depth_to_draft()
    rows, score = _weigh(tree, prices, fixed_rows)
    for level in range(_MAX_PASSES):
        price = 0.0 if fixed_rows else _row_price(tree, rows, prices)
        paths, chance = drafter.frontier(_promising_ends(tree, drafter, rows, price))
        chance = _net(chance, price)
        unread = drafter.unread / min(tokens_left, _PAYBACK_ROUNDS)
        pays = budget.drafter_pays(level, chance, fit, unread)
        if not paths or not (pays or (fixed_rows and not level)):
            return
        if not _catch_up(drafter, budget, prices, clock):
            return
        began, read, old_score = clock(), drafter.unread, score
        drafter.expand(tree.nodes[0].token, paths, depth)
        tree.build(size, exactly=bool(fixed_rows))
        rows, score = _weigh(tree, prices, fixed_rows)
        time = (clock() - began) / prices.plain_ms
        budget.observe_drafter(level, chance, fit, score - old_score, time, read)


def _promising_ends(
    tree: DraftTree, drafter: DraftState, rows: int, price: float
) -> dict[TokenPath, float]:
    """The nodes whose next guess could pay for a row, and those that a pass may yet make likelier.

    It looks one row past the choice, since a pass may make that row worth verifying.
    """
    return {
        path: end
        for path, end in tree.ends(rows + 1).items()
        if end * _FIRST_GUESS >= price or not (path and drafter.candidates(path[:-1]))
    }


def _catch_up(drafter: DraftState, budget: Budget, prices: Prices, clock: Clock) -> bool:
    """Whether the drafter is ready. It reads a chunk a round, so that the reply flows on."""
    began = clock()
    if read := drafter.catch_up():
        budget.observe_reading(read, (clock() - began) / prices.plain_ms)
    return not (read and drafter.is_behind)


def _row_price(tree: DraftTree, rows: int, prices: Prices) -> float:
    """What a new guess must be worth: one more row, or the place of the least likely one."""
    displaced = tree.nodes[rows - 1].path_p
    return min(displaced, prices.rate * prices.row_cost(rows * prices.replies))


def _net(chance: float, price: float) -> float:
    """What is left of a chance once the row is paid for, averaged over guesses of every q."""
    return (chance - price) ** 2 / chance if chance > price else 0.0


def _weigh(tree: DraftTree, prices: Prices, fixed_rows: int | None) -> tuple[int, float]:
    """The rows that the budget would verify, and their score, if every reply had such a tree."""
    chances, replies = tree.chances(), prices.replies
    if fixed_rows:
        return 1 + len(chances), sum(chances)
    added, score = prices.best([p for p in chances for _ in range(replies)], replies)
    return 1 + added // replies, score / replies
