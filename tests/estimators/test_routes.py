import tracemalloc

import numpy as np
import pytest
import reference
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone

from sklearn_skd import (
    EnergyTwoSampleTest,
    MedianKernelTwoSampleTest,
    SupKernelTwoSampleTest,
    two_sample_test,
)
from sklearn_skd._engine import bins
from sklearn_skd.kernels import _routes

ROUTES = pytest.mark.parametrize("route", ["bins", "landmarks"])
TESTS = pytest.mark.parametrize(
    "make", [SupKernelTwoSampleTest, MedianKernelTwoSampleTest, EnergyTwoSampleTest]
)


@pytest.fixture
def coarse(monkeypatch):
    """Let a hundred rows take the paths of a million."""
    monkeypatch.setattr(bins, "_TARGET_BINS", 16)
    monkeypatch.setattr(bins, "_BINS_PER_GROUP", 6)
    monkeypatch.setattr(_routes, "N_LANDMARKS", 12)
    monkeypatch.setattr(_routes, "TILE", 70)
    monkeypatch.setattr(_routes, "_POOL_ROWS", 50)
    monkeypatch.setattr(_routes, "find_cells", lambda X, rows: None)


@pytest.mark.parametrize(("n", "route"), [(1200, None), (1202, "bins"), (16_896, "landmarks")])
def test_auto_goes_by_size(rng, n, route):
    test = EnergyTwoSampleTest(n_permutations=9).fit(rng.normal(size=(n, 2)), np.arange(n) % 2)
    assert test.approximation_ == route


def test_bins_keep_the_energy_statistic(rng):
    X, y = reference.pooled(rng.normal(size=(900, 3)), rng.normal(0.1, size=(600, 3)))
    assert EnergyTwoSampleTest().fit(X, y).statistic_ == pytest.approx(reference.energy(X, y))


@ROUTES
@TESTS
def test_routes_agree_with_all_pairs(rng, make, route):
    X, y = reference.pooled(rng.normal(size=(500, 5)), rng.normal(0.4, size=(600, 5)))
    exact = make(n_permutations=99, random_state=0).fit(X, y)
    test = clone(exact).set_params(approximation=route).fit(X, y)
    assert (test.approximation_, test.pvalue_) == (route, 0.01)
    assert test.distance_ == pytest.approx(exact.distance_, rel=0.03)
    np.testing.assert_allclose(test.confidence_interval(), exact.confidence_interval(), rtol=0.1)
    new = rng.normal(size=(200, 5))
    assert np.corrcoef(test.decision_function(new), exact.decision_function(new))[0, 1] > 0.9


@ROUTES
@pytest.mark.parametrize("design", ["rows", "strata", "pairs", "clusters"])
def test_level(coarse, route, design):
    block = {
        "rows": [np.zeros(60, int), np.zeros(60, int)],
        "strata": [np.repeat([0, 1], [40, 20]), np.repeat([0, 1], [20, 40])],
        "pairs": [np.arange(60), np.arange(60)],
        "clusters": [np.arange(60) // 2, 30 + np.arange(60) // 2],
    }[design]

    def sampler(rng):
        effects = 2 * rng.normal(size=(60, 2))
        return [effects[b] + rng.normal(size=(60, 2)) for b in block]

    test = SupKernelTwoSampleTest(n_permutations=99, approximation=route)
    role = "clusters" if design == "clusters" else "strata"
    reference.assert_level(reference.simulate(sampler, 150, test, **{role: block}), 0.2)


def test_landmarks_leave_the_distance_unbiased(coarse, rng):
    X, y = reference.pooled(rng.normal(size=(60, 12)), rng.normal(0.6, size=(60, 12)))
    test = SupKernelTwoSampleTest("rbf", gammas=[0.05], n_permutations=0)
    exact = test.fit(X, y).distance_ ** 2
    test.set_params(approximation="landmarks")
    squares = [test.set_params(random_state=i).fit(X, y).distance_ ** 2 for i in range(100)]
    assert np.mean(squares) == pytest.approx(exact, rel=0.05)


@TESTS
def test_a_tiny_group_beside_a_huge_one(rng, make):
    huge, tiny = rng.normal(size=(100_000, 3)), rng.normal(2, size=(6, 3))
    result = two_sample_test(huge, tiny, estimator=make(n_permutations=999), random_state=0)
    assert result.pvalue < 0.01
    assert result.estimator.confidence_interval().low < result.distance


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("kind", "tolerance"), [("categories", 1e-9), ("numbers", 2e-3)])
def test_cells_agree_with_all_pairs(rng, monkeypatch, hold, kind, tolerance):
    y = np.arange(5120) % 2
    X = rng.lognormal(0.1 * y)[:, None]
    X = hold(X if kind == "numbers" else np.eye(6)[np.minimum(X[:, 0], 5).astype(int)])
    test = SupKernelTwoSampleTest(["rbf", "energy", "linear"], gammas=[0.1, 30], random_state=0)
    results = []
    for _ in range(2):
        table = test.fit(X, y).kernel_results_
        results.append([*table["distance"], *table["statistic"], *test.decision_function(X[:9])])
        monkeypatch.setattr(_routes, "find_cells", lambda X, rows: None)
    assert results[0] != results[1]
    np.testing.assert_allclose(*results, rtol=10 * tolerance, atol=tolerance)


def test_level_on_cells():
    def sampler(rng):
        return np.split(rng.lognormal(size=4400).round(1), [1000])

    pvalues = reference.simulate(sampler, 150, EnergyTwoSampleTest(n_permutations=99))
    reference.assert_level(pvalues, 0.2)


def test_many_pairs(rng):
    subjects = 5 * rng.normal(size=(20_000, 2))
    before, after = (subjects + rng.normal(m, size=subjects.shape) for m in (0, 0.06))
    result = two_sample_test(before, after, estimator=EnergyTwoSampleTest(), paired=True)
    assert result.pvalue < 0.001
    assert result.estimator.n_samples_used_ > 39_000


@ROUTES
def test_sparse_rows(coarse, rng, route):
    X, y = rng.poisson(0.5, size=(200, 9)), np.arange(200) % 2
    test = SupKernelTwoSampleTest(approximation=route, random_state=0, n_permutations=0)
    expected = test.fit(X, y).kernel_results_["statistic"]
    actual = test.fit(sparse.csr_array(X), y).kernel_results_["statistic"]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_memory_is_bounded_and_too_much_is_refused_first(rng):
    X, y = rng.normal(size=(60_000, 4)), np.arange(60_000) % 2
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"about \d+.* GiB.*approximation='auto'"):
        SupKernelTwoSampleTest(approximation=None).fit(X, y)
    with config_context(working_memory=16):
        with pytest.raises(ValueError, match="working_memory"):
            EnergyTwoSampleTest(approximation=None).fit(X[:5000], y[:5000])
        EnergyTwoSampleTest().fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 2**20
