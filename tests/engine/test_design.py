from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from sklearn_skd._engine.design import Design, cross_table
from sklearn_skd._engine.layout import arrange

DESIGNS = [
    ([0, 0, 1, 1, 1], [0] * 5, 10),
    ([0, 1, 1, 2, 2], [0] * 5, 30),
    ([0, 1] * 4, [0, 0, 1, 1, 2, 2, 3, 3], 16),
    ([1, 2, 2, 0, 1, 2, 0, 0], [0, 0, 0, 1, 1, 1, 2, 2], 18),
    ([2, 2, 0, 1, 0, 1], [0, 0, 1, 1, 1, 1], 6),
]


@pytest.mark.parametrize(("labels", "strata", "count"), DESIGNS)
def test_draws_are_uniform_over_the_enumeration(labels, strata, count):
    design = Design(np.array(labels), np.array(strata), seed=0)
    everything = list(map(tuple, design.everything().values))
    assert len(set(everything)) == len(everything) == design.count == count
    seen = Counter(map(tuple, design.draw(0, 20_000).values))
    assert set(seen) == set(everything)
    assert chisquare(list(seen.values())).pvalue > 1e-3


@given(st.integers(1, 299), st.integers(30, 900), st.integers(1, 40), st.integers(2, 4))
def test_batches_keep_the_counts_and_do_not_change_the_sequence(cut, n, n_strata, n_groups):
    rng = np.random.default_rng(n)
    labels, strata = rng.permutation(n) % n_groups, np.arange(n) % min(n_strata, n)
    design = Design(labels, strata, seed=3)
    whole = design.draw(0, 300).values
    parts = np.vstack([design.draw(0, cut).values, design.draw(cut, 300 - cut).values])
    np.testing.assert_array_equal(whole, parts)
    assert len(whole) > 270
    for draw in whole[::10]:
        np.testing.assert_array_equal(cross_table(strata, draw, n_groups), design.table)


@given(
    st.sampled_from([1, 2, 7, 150, 1500]),
    st.sampled_from([0.01, 0.3, 0.5]),
    st.integers(2, 3),
    st.booleans(),
)
def test_bins_are_pure_and_equal_within_a_stratum(n_strata, share, n_groups, clustered):
    rng = np.random.default_rng(n_strata)
    units = 6000
    labels = np.where(rng.random(units) < share, 0, rng.integers(1, n_groups, units))
    strata = np.arange(units) % n_strata
    clusters = np.repeat(np.arange(units), rng.integers(1, 4, units) if clustered else 1)
    labels, strata = labels[clusters], strata[clusters]
    layout = arrange(rng.permutation(len(labels)), labels, strata, clusters, "bins", 0)
    assert len(np.unique(layout.rows)) == len(layout.rows)
    assert len(layout.sizes) <= 2000
    np.testing.assert_array_equal(
        labels[layout.rows], layout.groups[layout.labels][layout.unit_of_row]
    )
    assert set(layout.labels) == set(range(n_groups))
    rows = np.split(layout.rows, np.cumsum(layout.sizes)[:-1])
    make_up = {}
    for block, members in zip(layout.strata, rows, strict=True):
        own = sorted(strata[members])
        assert make_up.setdefault(block, own) == own
