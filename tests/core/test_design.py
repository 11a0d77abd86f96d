from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from sklearn_skd._arrays import cross_table
from sklearn_skd._design.labellings import Labellings

DESIGNS = [
    ([0, 0, 1, 1, 1], [0] * 5, 10),
    ([0, 1, 1, 2, 2], [0] * 5, 30),
    ([0, 1] * 4, [0, 0, 1, 1, 2, 2, 3, 3], 16),
    ([1, 2, 2, 0, 1, 2, 0, 0], [0, 0, 0, 1, 1, 1, 2, 2], 18),
    ([*range(9), 9, 9, 0], [0, 0, 0, 1, 1, 2, 2, 3, 4, 5, 5, 5], 72),
    ([2, 2, 0, 1, 0, 1], [0, 0, 1, 1, 1, 1], 6),
]


@pytest.mark.parametrize(("labels", "strata", "count"), DESIGNS)
def test_draws_are_uniform_over_the_enumeration(labels, strata, count):
    design = Labellings(np.array(labels), np.array(strata))
    everything = list(map(tuple, design.everything()))
    assert len(set(everything)) == len(everything) == design.count == count
    seen = Counter(map(tuple, design.draw(0, 20_000, 0)))
    assert set(seen) == set(everything)
    assert chisquare(list(seen.values())).pvalue > 1e-3


@given(st.integers(1, 299), st.integers(30, 900), st.integers(1, 40), st.integers(2, 12))
def test_batches_keep_the_counts_and_do_not_change_the_sequence(cut, n, n_strata, n_groups):
    rng = np.random.default_rng(n)
    labels, strata = rng.permutation(n) % n_groups, np.arange(n) % min(n_strata, n)
    design = Labellings(labels, strata)
    whole = design.draw(0, 300, 3)
    parts = np.vstack([design.draw(0, cut, 3), design.draw(cut, 300 - cut, 3)])
    np.testing.assert_array_equal(whole, parts)
    assert len(whole) > 270
    for draw in whole[::10]:
        np.testing.assert_array_equal(cross_table(strata, draw, n_groups), design.table)
