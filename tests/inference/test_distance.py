import pickle

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.stats import norm

from sklearn_skd import EnergyTwoSampleTest, SupKernelTwoSampleTest, two_sample_test
from sklearn_skd._inference import joint
from sklearn_skd._inference.cells import rank_cells
from sklearn_skd._inference.columns import column_distances
from sklearn_skd.kernels import KernelFamily, default_families

QUICK = SupKernelTwoSampleTest(n_permutations=0, random_state=0)


def distance(*samples, **options):
    return two_sample_test(*samples, estimator=QUICK, **options).distance


@pytest.mark.parametrize("sizes", [(300, 300), (60, 500)])
def test_one_column_has_the_total_variation_distance_whatever_the_sizes(rng, sizes):
    a, b = (rng.permutation(norm.ppf((np.arange(n) + 0.5) / n)) for n in sizes)
    assert distance(a, b + 1) == pytest.approx(2 * norm.cdf(0.5) - 1, abs=0.035)
    crossing = np.sqrt(8 * np.log(2) / 3)
    spread = 2 * (norm.cdf(crossing) - norm.cdf(crossing / 2))
    assert distance(a, 2 * b) == pytest.approx(spread, abs=0.035)
    assert distance(a > 0, b > 1) == pytest.approx(np.mean(a > 0) - np.mean(b > 1))


@pytest.mark.parametrize("n", [100, 400])
def test_no_unit_order_route_or_seed_changes_the_distance(rng, n):
    X, y = rng.lognormal(size=(2 * n, 4)), np.repeat([0, 1], n)
    X[n:] = np.sort(X[:n], axis=0)[rng.permutation(n)]  # only the dependence differs
    expected = QUICK.fit(X, y).distance_, *QUICK.confidence_interval()
    assert expected[0] > 0.15
    other = SupKernelTwoSampleTest(n_permutations=0, approximation="landmarks", random_state=1)
    order = rng.permutation(2 * n)
    other.fit((X * [1000, 1, 0.01, 7])[order, ::-1], 1 - y[order])
    assert (other.distance_, *other.confidence_interval()) == pytest.approx(expected, rel=1e-5)


def test_other_columns_do_not_dilute_a_shift(rng):
    a, b = rng.normal(size=(2, 150, 100))
    b[:, 0] += 1
    assert distance(a, b) >= 0.75 * distance(a[:, 0], b[:, 0]) > 0.2


def test_small_shifts_in_many_columns_add_up(rng):
    a, b = rng.normal(size=(2, 40, 300))
    assert distance(a, b + 0.25) == pytest.approx(0.1, abs=0.03)


def test_a_sentinel_in_one_column_is_not_equivalent(rng):
    a, b = rng.normal(size=(2, 2000, 54))
    b[rng.random(2000) < 0.1, 7] = -999
    result = two_sample_test(a, b, estimator=QUICK)
    assert result.distance == pytest.approx(0.1, abs=0.03)
    assert result.equivalence_test(0.05).pvalue > 0.5


@pytest.mark.parametrize("test", [QUICK, EnergyTwoSampleTest(n_permutations=0)])
@pytest.mark.parametrize(("n_groups", "size"), [(10, 20), (50, 5)])
def test_many_equal_groups_read_near_zero_and_a_moved_one_does_not(rng, test, n_groups, size):
    y = np.arange(n_groups).repeat(size)
    samples = rng.normal(size=(7, len(y), 3))
    assert np.median([test.fit(X, y).distance_ for X in samples]) < 0.1
    assert test.fit(samples[0] + 5 * (y == 0)[:, None], y).distance_ > 0.7
    assert test.fit(samples[0] + 2 * (y % 2)[:, None], y).distance_ > 0.4


def test_many_equal_columns_read_near_zero(rng):
    assert np.median([distance(*rng.normal(size=(2, 20, 500))) for _ in range(7)]) < 0.1


@pytest.mark.parametrize("sizes", [(60, 60), (20, 100)])
@pytest.mark.parametrize("n_columns", [1, 50])
def test_distance_grows_with_a_shift_up_to_one(rng, sizes, n_columns):
    a, b = (rng.normal(size=(n, n_columns)) for n in sizes)
    distances = [distance(a, b + s * np.eye(n_columns)[0]) for s in (1, 1.5, 2, 3, 5, 1000)]
    assert np.diff(distances).min() >= 0
    assert distances[-1] == pytest.approx(1)


def test_an_extended_default_keeps_its_scale(rng):
    X, y = reference.pooled(rng.normal(size=(40, 3)), rng.normal(1, size=(40, 3)))
    extended = SupKernelTwoSampleTest([*default_families(), KernelFamily("imq")], n_permutations=0)
    assert extended.fit(X, y).distance_ == QUICK.fit(X, y).distance_


def test_a_lazy_distance_is_of_the_rows_as_they_were(rng):
    X, y = reference.pooled(rng.normal(size=(40, 3)), rng.normal(1, size=(40, 3)))
    expected, test = QUICK.fit(X, y).distance_, QUICK.fit(X, y)
    X[:] = 0
    assert pickle.loads(pickle.dumps(test)).distance_ == test.distance_ == expected


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 90), min_size=2, max_size=4), st.integers(0, 1000))
def test_sparse_cells_are_the_dense_ones(sizes, seed):
    rng, labels = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    X = rng.integers(-2, 5, (len(labels), 30)) * (
        rng.random((len(labels), 30)) < rng.random(30) ** 3
    )
    rows = np.arange(len(labels))
    expected, cells = (rank_cells(Z, rows, labels) for Z in (X, csr_array(1.0 * X)))
    np.testing.assert_array_equal(cells.offsets.toarray() + cells.base, expected.offsets)
    np.testing.assert_array_equal(cells.n_occupied, expected.n_occupied)


@pytest.mark.parametrize("paired", [False, True])
def test_column_distances_are_those_of_single_columns(rng, paired):
    y = np.repeat([0, 1], 60)
    X = 1.0 * rng.poisson(np.outer(1 + 2 * y, [0, 0.03, 0.5, 4]))
    design = {"strata": np.tile(np.arange(60), 2)} if paired else {}
    expected = [QUICK.fit(X[:, [j]], y, **design).distance_ for j in range(4)]
    assert expected[0] == 0 < expected[3]
    for Z in (X, csr_array(X)):
        np.testing.assert_allclose(column_distances(Z, QUICK.plan(X, y, **design)), expected)


def test_the_paired_distance_leaves_out_each_pairs_own_terms(rng):
    a = rng.normal(size=(25, 2))
    b = a + rng.normal(1, size=a.shape)
    terms = cdist(a, b) + cdist(b, a) - cdist(a, a) - cdist(b, b)
    result = two_sample_test(a, b, paired=True, estimator=EnergyTwoSampleTest(n_permutations=0))
    assert result.distance**2 == pytest.approx(terms[~np.eye(25, dtype=bool)].mean())


@pytest.mark.parametrize("n", [50, 300])  # as single rows, and in bundles
def test_strata_that_lack_a_group_do_not_confound_it(rng, n):
    y, batch = np.repeat([0, 1, 0, 2], n), np.repeat([0, 1], 2 * n)
    X = rng.normal(size=(4 * n, 2)) + 9 * batch[:, None]
    for test in (QUICK, EnergyTwoSampleTest(n_permutations=0, random_state=0)):
        assert test.fit(X, y, strata=batch).distance_ < 0.35


@pytest.mark.parametrize("paired", [False, True])
def test_layers_agree_with_all_pairs(rng, monkeypatch, paired):
    a, b = rng.normal(size=(2, 600, 5))
    b = b if paired else b[:350]
    b = (b + rng.normal(size=(len(b), 1))) / np.sqrt(2)
    thick = distance(a, b, paired=paired)
    monkeypatch.setattr(joint, "_MANY_ROWS", 0)
    thin = distance(a, b, paired=paired)
    monkeypatch.undo()
    monkeypatch.setattr(joint, "_LAYER_ROWS", 1200)
    assert [thick, thin] == pytest.approx([distance(a, b, paired=paired)] * 2, abs=0.02)


def test_constant_columns_count_only_beside_events(rng):
    a, b = rng.normal(size=(2, 30, 20))
    padded = (np.pad(sample, [(0, 0), (0, 30)]) for sample in (a, b + 0.4))
    assert distance(*padded) == pytest.approx(distance(a, b + 0.4))
    # Most of these columns are constant in a small sample. A large one has the distance 0.0144.
    a, b = (1.0 * (rng.random((30, 1000)) < rate) for rate in (0.001, 0.01))
    assert 0 < two_sample_test(a, b, estimator=QUICK).confidence_interval().low < 0.0144
