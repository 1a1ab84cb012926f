from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from app.engine.drafters.lookup import Lookup
from app.engine.drafters.recycling import Recycling, RecyclingTable


def tokens_of(candidates):
    return [token for token, _ in candidates]


def test_lookup_prefers_the_longest_match_and_follows_it():
    lookup = Lookup([1, 2, 3, 4, 5, 6, 9, 3, 7, 1, 2, 3])
    assert tokens_of(lookup.candidates(()))[0] == 4
    assert tokens_of(lookup.candidates((4, 5))) == [6]
    assert lookup.candidates((4, 5))[0][1] > lookup.candidates(())[0][1]
    assert not lookup.candidates((8,))


@given(st.lists(st.integers(0, 3), min_size=1, max_size=60), st.integers(0, 60))
def test_lookup_proposes_only_what_followed_the_last_token(text, split):
    lookup = Lookup(text[:split])
    lookup.extend(text[split:])
    followers = {after for before, after in pairwise(text) if before == text[-1]}
    proposed = lookup.candidates(())
    assert set(tokens_of(proposed)) <= followers
    assert bool(proposed) == bool(followers)
    assert sum(q for _, q in proposed) < 1


def test_recycling_prefers_the_longest_context_and_learns_from_rejected_rows():
    table = RecyclingTable()
    table.learn((1, 2, 3), [(10, 0.9)], on_path=True)
    table.learn((8, 9, 3), [(20, 0.9)], on_path=True)
    table.learn((8, 9, 3, 4), [(30, 0.9)], on_path=False)
    table.learn((8, 9, 3), [(40, 0.9)], on_path=False)
    assert tokens_of(table.after((2, 3))) == [10]
    assert tokens_of(table.after((7, 3))) == [20]
    assert tokens_of(table.after((7, 4))) == [30]


def test_recycling_has_a_guess_from_the_first_round():
    assert tokens_of(Recycling([5, 6, 5, 7]).candidates(()))[0] == 5
