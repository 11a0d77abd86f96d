import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, stats

from sklearn_skd import SupKernelTwoSampleTest
from sklearn_skd._core import screen as module
from sklearn_skd._core.pvalues import Budget
from sklearn_skd._core.screen import Blocks, rank_blocks, rank_features, screen


def plan_of(X, y, approximation="auto", **design):
    return SupKernelTwoSampleTest(approximation=approximation, random_state=0).plan(X, y, **design)


def slow_features(column):
    """The features of one column, row by row, by least squares."""
    quantiles = stats.rankdata(column) / (len(column) + 1)
    scores, made = stats.norm.ppf(quantiles), [np.ones(len(column))]
    raw = scores, scores**2, np.cos(3 * np.pi * quantiles), np.cos(4 * np.pi * quantiles)
    for index, feature in enumerate([*raw, 1.0 * (column == 0), column]):
        earlier = np.column_stack(made if index < 4 else made[:1])
        rest = feature - earlier @ np.linalg.lstsq(earlier, feature)[0]
        made.append(rest / rest.std() if rest.std() > 1e-8 else 0 * rest)
    return np.column_stack(made[1:])


def slow_evidence(features, weights, joint, labellings):
    """Each look's evidence under each labelling, from its correlation ratio."""
    live = features.std(axis=0) > 0
    scores, n_groups = stats.zscore(features[:, live], ddof=1), labellings.max() + 1
    members = [labellings == group for group in range(n_groups)]
    squares = sum((m @ scores) ** 2 / m[0].sum() for m in members)
    weights, dofs = weights[live], np.full(live.sum(), n_groups - 1)
    if joint:
        squares = np.column_stack([squares, squares.sum(axis=1)])
        weights, dofs = np.append(weights, joint), np.append(dofs, dofs.sum())
    critical = stats.chi2.isf(1e-3 * weights / weights.sum(), dofs)
    slope = stats.chi2.pdf(critical, dofs) / stats.chi2.sf(critical, dofs)
    return (np.log(1000) + slope * (squares - critical)).max(axis=1)


@given(arrays(float, (12, 3), elements=st.sampled_from([-2.5, 0, 0, 0, 1, 2, 3, 40])))
def test_rank_features_equal_a_slow_reference(X):
    expected = np.hstack([slow_features(column) for column in X.T])
    np.testing.assert_allclose(rank_features(X), expected, atol=1e-7)
    shifted = rank_features(sparse.csr_array(X))
    assert shifted.nnz <= 6 * np.count_nonzero(X)
    np.testing.assert_allclose(shifted.toarray() - shifted.mean(axis=0), expected, atol=1e-7)


def test_a_gap_gets_the_mean_of_each_feature(rng):
    column, gaps = rng.poisson(2, 30).astype(float), np.arange(30) % 4 == 0
    features = rank_features(np.where(gaps, np.nan, column)[:, None])
    np.testing.assert_allclose(features[~gaps], slow_features(column[~gaps]), atol=1e-9)
    assert not features[gaps].any()


@pytest.mark.parametrize("joint", [0, 1])
@pytest.mark.parametrize("n_groups", [2, 3])
def test_screen_equals_a_slow_reference(rng, n_groups, joint):
    y = np.arange(60) % n_groups
    X = rng.poisson(np.geomspace(0.05, 9, 12) * (1 + 0.5 * (y == 1)[:, None])).astype(float)
    ranked = rank_blocks(X)
    blocks = Blocks(ranked.features, ranked.widths, ranked.weights, np.full(12, joint))
    test = SupKernelTwoSampleTest(n_permutations=1999, random_state=0).fit(X, y)
    labellings = np.vstack([y, reference.relabellings(test, X, y)])
    evidence = np.array(
        [slow_evidence(slow_features(c), ranked.weights[:6], joint, labellings) for c in X.T]
    )
    # Counts tie with the data in many draws, and those must count.
    bars = evidence[:, :1] - 2e-4 * (1 + np.abs(evidence[:, :1]))
    full = screen(test.plan(X, y), Budget(1999, False), [blocks])
    np.testing.assert_allclose(full.statistic, evidence[:, 0], atol=1e-9)
    np.testing.assert_allclose(full.pvalue, (evidence >= bars).mean(axis=1))
    np.testing.assert_allclose(full.pvalue_max_t, (evidence.max(axis=0) >= bars).mean(axis=1))

    early = screen(test.plan(X, y), Budget(1999, True), [blocks])
    counts = (evidence[:, 1:] >= bars).cumsum(axis=1)
    stopped, last = counts[:, -1] >= 100, (counts >= 100).argmax(axis=1) + 1
    assert 0 < stopped.sum() < 12
    np.testing.assert_array_equal(early.n_draws, np.where(stopped, last, 1999))
    np.testing.assert_allclose(early.pvalue, np.where(stopped, 100 / last, full.pvalue))


@pytest.mark.parametrize("size", [6, 9])
def test_few_labellings_give_fishers_exact_test(size):
    y = np.repeat([0, 1], size)
    X = np.column_stack([y, y * (np.arange(2 * size) % 3 > 0)]).astype(float)
    results = screen(plan_of(X[:, :1], y), Budget(99_999, True), [Blocks(X, [1, 1])])
    for column, pvalue in zip(X.T, results.pvalue, strict=True):
        exact = stats.fisher_exact(stats.contingency.crosstab(y, column).count).pvalue
        # Above 9,999 labellings, a large p-value stops early.
        assert pvalue == pytest.approx(exact, rel=0.3 if size == 9 and exact > 0.002 else 1e-9)


@pytest.mark.parametrize("approximation", [None, "bundles"])
def test_chunks_and_storage_change_nothing(rng, monkeypatch, approximation):
    y = np.arange(300) % 2
    X = rng.poisson(0.3 + 0.1 * y[:, None], (300, 20)).astype(float)
    plan, budget = plan_of(X, y, approximation), Budget(2999, True)
    whole = screen(plan, budget, [rank_blocks(X)])
    monkeypatch.setattr(module, "_PIECE_CELLS", 5000)
    monkeypatch.setattr(module, "_WAITING_CELLS", 20_000)
    parts = (rank_blocks(sparse.csr_array(part)) for part in np.split(X, [7], axis=1))
    np.testing.assert_allclose(screen(plan, budget, parts).pvalue, whole.pvalue)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_feature_that_is_not_finite_has_no_pvalue(rng, container):
    X, y = rng.normal(size=(40, 5)), np.arange(40) % 2
    plan = plan_of(X, y)
    X[3, 1], X[4, 2], X[:, 3] = np.nan, np.inf, 0.1
    results = screen(plan, Budget(99, False), [Blocks(container(X), [2, 1, 1, 1])])
    for pvalues in (results.pvalue, results.pvalue_max_t):
        np.testing.assert_array_equal(pvalues[:3], [np.nan, np.nan, 1])
        assert 0 < pvalues[3] <= 1
