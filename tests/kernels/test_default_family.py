"""The default's members: their formulas, their limits, and awkward columns."""

import tracemalloc
from unittest import mock

import numpy as np
import oracle
import pandas as pd
import pytest
import reference
from scipy import sparse
from sklearn.base import clone

from sklearn_skd import KernelFamily, SupKernelTwoSampleTest, default_families
from sklearn_skd.kernels import BlendedScores, Residuals, _blend, _catalogue, _measures, _views

QUICK = SupKernelTwoSampleTest(n_permutations=99, random_state=0)


def fit(X, y, *, strata=None, clusters=None, **params):
    return clone(QUICK).set_params(**params).fit(X, y, strata=strata, clusters=clusters)


def mixed_table(rng, n):
    """Columns that are normal, skewed, counts, two-valued, rare, and with a far outlier."""
    X = rng.normal(size=(n, 6))
    X[:, 1], X[:, 2] = np.exp(X[:, 0] + X[:, 1]), rng.poisson(1.5, n)
    X[:, 3], X[:, 4], X[2, 5] = X[:, 3] > 0, np.arange(n) % 50 == 1, -300
    return X


@pytest.mark.parametrize(
    ("y", "strata"),
    [
        ([0] * 6 + [1] * 6, [0] * 12),
        ([0] * 17 + [1] * 2, [0] * 19),
        ([0, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0, 1, 1], [0] * 6 + [1] * 7),
    ],
    ids=["equal", "unequal", "strata"],
)
def test_the_statistic_and_its_null_equal_the_oracle(rng, y, strata):
    y, strata = np.array(y), np.array(strata)
    X = mixed_table(rng, len(y)) + 0.7 * np.outer(y, [1, 1, 0, 0, 0, 0])
    weights = np.array([family.weight for family in default_families() if not family.matched_only])
    assert weights.sum() == pytest.approx(1)
    terms = weights[:, None] * oracle.inverse_pvalues(X, y, strata)
    null = np.log(terms.sum(axis=0))
    test = fit(X, y, strata=strata if strata.any() else None, n_permutations=2000)
    tolerance = 1e-4 if strata.any() else 1e-7  # with strata the moments are taken in float32
    np.testing.assert_allclose(test.kernel_results_["statistic"], np.log(terms[:, 0]), 0, tolerance)
    assert test.statistic_ == pytest.approx(null[0], abs=tolerance)
    np.testing.assert_allclose(np.sort(test.null_distribution_), np.sort(null), atol=tolerance)
    assert test.pvalue_ == pytest.approx(np.mean(null >= null[0] - 1e-9))


def test_a_weight_of_the_default_can_be_set(rng):
    X, y = rng.normal(size=(40, 3)), np.arange(40) % 2
    before, after = (fit(X, y, **p).kernel_results_ for p in ({}, {"kernel__0__weight": 5.0}))
    gain = after["statistic"] - before["statistic"]
    assert gain[0] - gain[1:] == pytest.approx(np.log(5 / default_families()[0].weight))


def test_the_default_calls_scikit_learn_once_for_each_view(rng):
    spies = {
        name: mock.Mock(wraps=getattr(module, name))
        for module, name in [(_measures, "pairwise_kernels"), (_catalogue, "manhattan_distances")]
    }
    with (
        mock.patch.object(_measures, "pairwise_kernels", spies["pairwise_kernels"]),
        mock.patch.object(_catalogue, "manhattan_distances", spies["manhattan_distances"]),
    ):
        fit(rng.normal(size=(40, 3)), np.arange(40) % 2)
    assert [spy.call_count for spy in spies.values()] == [3, 1]


@pytest.mark.parametrize("approximation", [None, "bundles", "landmarks"])
@pytest.mark.parametrize("n_extra", [0, 300])
def test_sparse_rows_give_the_result_of_dense_ones(rng, approximation, n_extra):
    extra = rng.normal(size=(120, n_extra)) * (rng.random((120, n_extra)) < 0.1)
    X, y = np.c_[mixed_table(rng, 120), 1e6 + rng.random(120), extra], np.arange(120) % 3
    dense, thin = (fit(A, y, approximation=approximation) for A in (X, sparse.csr_array(X)))
    statistics = (test.kernel_results_["statistic"] for test in (dense, thin))
    np.testing.assert_allclose(*statistics, atol=1e-3)
    assert thin.pvalue_ == dense.pvalue_
    new = 2 * X[:5]
    np.testing.assert_allclose(thin.decision_function(new), dense.decision_function(new), 0, 1e-3)


def test_wide_sparse_rows_stay_sparse(rng):
    X = sparse.random_array((300, 200_000), density=2e-4, format="csr", rng=rng)
    tracemalloc.start()
    fit(X, np.arange(300) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * np.prod(X.shape) / 4


def test_constant_columns_change_nothing(rng):
    X, y = mixed_table(rng, 60), np.arange(60) % 2
    padded = np.c_[np.full((60, 300), 7.0), X + 5 * np.outer(y, np.eye(6)[1])]
    plain, test = fit(padded[:, 300:], y), fit(padded, y)
    assert test.statistic_ == pytest.approx(plain.statistic_)
    named = [params["column"] for params in test.kernel_results_["params"] if "column" in params]
    assert named[0] == 301 and min(named) >= 300


@pytest.mark.parametrize(("n_columns", "n_kernels"), [(256, 10), (257, 7)])
def test_some_families_are_for_narrow_tables(rng, n_columns, n_kernels):
    X, y = rng.normal(size=(40, n_columns)), np.arange(40) % 2
    test = fit(X + 0.3 * y[:, None], y)
    assert (len(test.kernel_results_["name"]), test.pvalue_) == (n_kernels, 0.01)
    with pytest.raises(ValueError, match="max_columns"):
        fit(X, y, kernel=KernelFamily("energy", max_columns=n_columns - 1))


def test_the_savings_on_very_wide_rows(rng, monkeypatch):
    X, y = rng.normal(size=(30, 700)), np.arange(30) % 2
    X[:, 600] += 8 * y
    whole = fit(X, y)
    monkeypatch.setattr(_blend, "_COPY_CELLS", 4000)
    monkeypatch.setattr(_views, "_LARGE_CELLS", 4000)
    assert fit(X, y).statistic_ == pytest.approx(whole.statistic_)
    assert fit(X + 1e7, y).statistic_ == pytest.approx(whole.statistic_, abs=1e-5)
    monkeypatch.setattr(_catalogue, "MAX_SQUARED_COLUMNS", 699)
    for test in (whole, fit(X, y)):
        assert "location of column 600" in test.kernel_results_["description"]
        assert test.pvalue_ == 0.01


def test_an_outlier_leaves_its_column_and_the_units_leave_the_scores(rng):
    X = rng.normal(size=(100, 2))
    spoilt = X * [1e-9, 1e9]
    spoilt[0, 0] = 1e20
    clean, scores = BlendedScores().fit_transform(X), BlendedScores().fit_transform(spoilt)
    np.testing.assert_allclose(scores[:, 1], clean[:, 1], atol=1e-12)
    assert scores[1:, 0].std() > 0.85 * clean[1:, 0].std() and scores[0, 0] < 5


def test_new_rows_are_scored_as_the_pooled_ones_and_within_bounds(rng):
    X = np.c_[mixed_table(rng, 200), np.ones(200)]
    view = BlendedScores().fit(X)
    expected = np.transpose([oracle.blended(column) for column in X.T])
    np.testing.assert_allclose(view.transform(X), expected, atol=1e-12)
    far = view.transform(np.outer([-1e30, 1e30], np.ones(7)))
    assert (far[0] < 0).all() and (far[1] > 0).all() and np.abs(far).max() < 8
    residuals = Residuals().fit_transform(X)
    np.testing.assert_allclose(residuals, oracle.residuals(expected[:, :6]), atol=1e-9)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda X, r: X * [1, 1, 1, 1, 1, 2.5], "spread of column 'f'"),
        (lambda X, r: X + np.outer(r.normal(size=len(X)), [0.4, 0, 0, 0, 0, 0]), "other columns"),
    ],
)
def test_a_column_is_named_with_what_changed(rng, change, words):
    X, y = rng.normal(size=(300, 6)), np.repeat([0, 1], 150)
    X[:, 1] = X[:, 0] + 0.2 * X[:, 1]
    X[150:] = change(X[150:], rng)
    assert words in fit(pd.DataFrame(X, columns=list("abcdef")), y).best_kernel_.description


@pytest.mark.parametrize("approximation", [None, "bundles", "landmarks"])
def test_a_whitened_kernel_and_its_witness(rng, approximation):
    def draw():
        return reference.pooled(*(rng.normal([0, m], [30, 1], (60, 2)) for m in (0, 1.5)))

    (X, y), (new, labels) = draw(), draw()
    family = KernelFamily("linear", whiten=1e-4)
    test = fit(X, y, kernel=family, calibrate=False, approximation=approximation)
    covariance, difference = np.cov(X.T, bias=True), X[y == 1].mean(0) - X[y == 0].mean(0)
    ridge = 1e-4 * (covariance**2).sum() / covariance.trace()
    fisher = np.linalg.solve(covariance + ridge * np.eye(2), difference)
    assert test.statistic_**2 == pytest.approx(difference @ fisher)
    midpoint = X.mean(axis=0)
    np.testing.assert_allclose(test.decision_function(new), (new - midpoint) @ fisher, atol=1e-6)
    assert test.score(new, labels) > 5
