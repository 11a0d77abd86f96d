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
from sklearn_skd._core import routes, sweep
from sklearn_skd._design import plan

ROUTES = pytest.mark.parametrize("route", ["bundles", "landmarks"])
TESTS = pytest.mark.parametrize(
    "make", [SupKernelTwoSampleTest, MedianKernelTwoSampleTest, EnergyTwoSampleTest]
)


@pytest.fixture
def coarse(monkeypatch):
    """Let a hundred rows take the paths of a million."""
    monkeypatch.setattr(plan, "MAX_SINGLE_UNITS", 32)
    monkeypatch.setattr(plan, "_MIN_BUNDLED", 32)
    monkeypatch.setattr(plan, "bundle_shape", lambda movers, contrasts: (4, 20))
    monkeypatch.setattr(routes, "N_LANDMARKS", 12)
    monkeypatch.setattr(routes, "MAX_PAIRED_ROWS", 100)
    monkeypatch.setattr(sweep, "TILE_CELLS", 1200)


@pytest.mark.parametrize(
    ("n", "route"), [(640, None), (641, "bundles"), (4096, "bundles"), (4097, "landmarks")]
)
def test_auto_goes_by_size(rng, n, route):
    test = EnergyTwoSampleTest(n_permutations=9).fit(rng.normal(size=(n, 2)), np.arange(n) % 2)
    assert test.approximation_ == route


def test_bundles_keep_the_energy_statistic(rng):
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


def test_level_on_one_column_with_ties():
    def sampler(rng):
        return np.split(rng.lognormal(size=700).round(1), [200])

    pvalues = reference.simulate(sampler, 150, EnergyTwoSampleTest(n_permutations=99))
    reference.assert_level(pvalues, 0.2)


def test_many_pairs(rng):
    subjects = 5 * rng.normal(size=(20_000, 2))
    before, after = (subjects + rng.normal(m, size=subjects.shape) for m in (0, 0.06))
    result = two_sample_test(before, after, estimator=EnergyTwoSampleTest(), paired=True)
    assert result.pvalue < 0.001
    assert result.estimator.n_samples_used_ == 40_000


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


def test_what_the_process_has_no_room_for_is_refused_first(monkeypatch):
    monkeypatch.setattr("sklearn_skd._memory._room", lambda: 2**25)
    X = np.random.default_rng(0).normal(size=(20, 100_000))
    with pytest.raises(ValueError, match=r"about 0.05\d* GiB.*room for only"):
        SupKernelTwoSampleTest().fit(X, np.arange(20) % 2)
