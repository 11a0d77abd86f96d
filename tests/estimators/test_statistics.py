import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import skew
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_skd import EnergyTwoSampleTest, MedianKernelTwoSampleTest, SupKernelTwoSampleTest
from sklearn_skd._core import resampling
from sklearn_skd._core.moments import Evidence

PLUG_IN = [
    (EnergyTwoSampleTest(), reference.energy),
    (MedianKernelTwoSampleTest(), reference.gkd),
    (SupKernelTwoSampleTest.from_paper(), reference.skd),
]
DRAWS = {
    "normal": lambda rng, n: rng.normal(size=(n, 30)),
    "binary": lambda rng, n: (rng.random((n, 2)) < 0.3).astype(float),
    "zeros": lambda rng, n: rng.normal(size=(n, 2)) * (rng.random((n, 2)) < 0.1),
    "copies": lambda rng, n: rng.normal(size=(6, 40))[rng.integers(6, size=n)],
    "cauchy": lambda rng, n: rng.standard_cauchy((n, 3)),
}


@pytest.mark.filterwarnings("ignore::sklearn_skd.exceptions.ResolutionWarning")
@pytest.mark.parametrize(("exponent", "expected"), [(1, 35.2766732), (1.5, 171.0623923)])
def test_energy_of_dcor(exponent, expected):
    a, b = np.arange(1, 17).reshape(4, 4), [[1, 0, 0, 1], [0, 1, 1, 1], [1, 1, 1, 1]]
    test = EnergyTwoSampleTest(exponent=exponent).fit(*reference.pooled(a, b))
    assert test.statistic_ == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("left_out", "expected"), [(2, 123.55381), (1, 195.30396), (0, 38.85415), (None, 357.71193)]
)
def test_energy_of_r(left_out, expected):
    X, y = load_iris(return_X_y=True)
    test = EnergyTwoSampleTest(n_permutations=0).fit(X[y != left_out], y[y != left_out])
    assert test.statistic_ == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("sizes", [(30, 30), (8, 55)])
@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize(("test", "formula"), PLUG_IN)
def test_statistic_and_pvalue_equal_the_reference(rng, test, formula, draw, sizes):
    X, y = reference.pooled(*np.split(DRAWS[draw](rng, sum(sizes)), sizes[:1]))
    test = clone(test).set_params(n_permutations=199, random_state=0).fit(X, y)
    observed = formula(X, y)
    assert test.statistic_ == pytest.approx(observed, rel=1e-8, abs=1e-8)
    null = np.array([formula(X, labels) for labels in reference.relabellings(test, X, y)])
    np.testing.assert_allclose(test.null_distribution_, null, atol=2e-3 * null.max())
    assert test.pvalue_ == (1 + np.sum(null >= observed - 1e-10)) / 200


@given(st.lists(st.integers(2, 9), min_size=2, max_size=4), st.sampled_from([0.5, 1, 2]))
@pytest.mark.filterwarnings("ignore::sklearn_skd.exceptions.ResolutionWarning")
def test_energy_of_any_groups(sizes, exponent):
    rng = np.random.default_rng(sizes)
    X, y = reference.pooled(*(rng.normal(size=(n, 3)) for n in sizes))
    test = EnergyTwoSampleTest("cityblock", exponent=exponent, n_permutations=0).fit(X, y)
    assert test.statistic_ == pytest.approx(reference.energy(X, y, exponent, "cityblock"))


def test_calibrated_supremum_equals_the_enumeration(rng):
    X, y = reference.pooled(rng.normal(size=(3, 2)), rng.normal(1, size=(5, 2)))
    gammas, labellings = [0.1, 1, 5], reference.all_labellings(y)
    raw = np.array(
        [[reference.alignment(rbf_kernel(X, gamma=g), z) for z in labellings] for g in gammas]
    )
    scores = raw / raw.std(axis=1, keepdims=True)
    null = np.log(np.exp(Evidence(skew(raw, axis=1))(scores)).mean(axis=0))
    test = SupKernelTwoSampleTest("rbf", gammas=gammas).fit(X, y)
    assert test.statistic_ == pytest.approx(null[0], abs=1e-8)
    np.testing.assert_allclose(np.sort(test.null_distribution_), np.sort(null), atol=1e-8)
    assert test.pvalue_ == np.mean(null >= null[0])


@pytest.mark.parametrize("sizes", [(100, 100), (6, 150), (40, 50, 20)])
@pytest.mark.parametrize("draw", DRAWS)
def test_float32_gives_the_pvalue_of_float64(rng, monkeypatch, draw, sizes):
    X, y = DRAWS[draw](rng, sum(sizes)), np.repeat(np.arange(len(sizes)), sizes)
    test = SupKernelTwoSampleTest(n_permutations=1999, random_state=0)
    fast = clone(test).fit(X, y)
    monkeypatch.setattr(resampling, "_FLOAT64_UNITS", 1000)
    assert test.fit(X, y).pvalue_ == fast.pvalue_
    np.testing.assert_allclose(fast.null_distribution_, test.null_distribution_, 2e-3, 1e-2)


def test_distance_is_the_largest_unbiased_one(rng):
    X, y = reference.pooled(*(rng.normal(m, size=(n, 2)) for m, n in [(0, 9), (1, 14), (2, 6)]))
    test = SupKernelTwoSampleTest("rbf", gammas=[0.1, 1], n_permutations=0).fit(X, y)
    expected = [
        max(
            reference.unbiased_squared_distance(rbf_kernel(X, gamma=gamma), y == g, y == h)
            for g, h in [(0, 1), (0, 2), (1, 2)]
        )
        for gamma in (0.1, 1)
    ]
    np.testing.assert_allclose(test.kernel_results_["distance"] ** 2, expected)
    assert test.distance_**2 == pytest.approx(max(expected))


def test_witness_is_the_difference_of_mean_similarities(rng):
    X, y = reference.pooled(rng.normal(size=(30, 2)), rng.normal(1, size=(12, 2)))
    new = rng.normal(size=(7, 2))
    witness = EnergyTwoSampleTest(n_permutations=0).fit(X, y).decision_function(new)
    near = [cdist(new, X[y == g]).mean(axis=1) for g in (0, 1)]
    own = [cdist(X[y == g], X[y == g]).sum() / (n * (n - 1)) for g, n in enumerate((30, 12))]
    np.testing.assert_allclose(witness, near[0] - near[1] - (own[0] - own[1]) / 2)


def test_score_is_a_permutation_z_score(rng):
    X, y = reference.pooled(*(rng.normal(m, size=(12, 2)) for m in range(3)))
    test = MedianKernelTwoSampleTest(n_permutations=0).fit(X, y)
    new, labels = rng.normal(size=(7, 2)), np.array([0, 0, 0, 1, 1, 2, 2])
    witness = test.decision_function(new)
    sums = np.array([witness[range(7), z].sum() for z in reference.all_labellings(labels)])
    assert test.score(new, labels) == pytest.approx((sums[0] - sums.mean()) / sums.std())
