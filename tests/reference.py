"""Slow, obvious versions of every statistic, in float64, and small helpers for the tests."""

from itertools import combinations, permutations

import numpy as np
from scipy.spatial.distance import cdist, pdist
from scipy.stats import binom

from sklearn_skd import two_sample_test


def pooled(*samples):
    rows = [np.reshape(sample, (len(sample), -1)) for sample in samples]
    return np.vstack(rows), np.repeat(np.arange(len(rows)), [len(r) for r in rows])


def squared_distance(gram, a, b):
    weights = a / a.sum() - b / b.sum()
    return weights @ gram @ weights


def unbiased_squared_distance(gram, a, b):
    def within(group):
        block = gram[np.ix_(group, group)]
        return (block.sum() - block.trace()) / (len(block) * (len(block) - 1))

    return within(a) + within(b) - 2 * gram[np.ix_(a, b)].mean()


def energy(X, y, exponent=1.0, metric="euclidean"):
    gram = -(cdist(X, X, metric) ** exponent)
    pairs = [(y == g, y == h) for g, h in combinations(np.unique(y), 2)]
    return sum(
        a.sum() * b.sum() / (a.sum() + b.sum()) * squared_distance(gram, a, b) for a, b in pairs
    )


def gkd(X, y):
    distances = pdist(X)
    median = np.median(distances) or np.median(distances[distances > 0])
    gram = np.exp(-cdist(X, X, "sqeuclidean") / median**2)
    return np.sqrt(max(squared_distance(gram, y == 0, y == 1), 0))


def skd(X, y):
    norms = (X**2).sum(axis=1)
    exponent = cdist(X, X, "sqeuclidean") + 0.1 * (norms + norms[:, None])
    grams = (np.exp(-gamma * exponent) for gamma in np.logspace(-4, -1, 11))
    return np.sqrt(max(0, *(squared_distance(gram, y == 0, y == 1) for gram in grams)))


def u_centred(gram):
    n = len(gram)
    hollow = gram - np.diag(gram.diagonal())
    sums = hollow.sum(axis=1)
    centred = hollow - (sums + sums[:, None]) / (n - 2) + sums.sum() / ((n - 1) * (n - 2))
    return centred - np.diag(centred.diagonal())


def alignment(gram, y):
    """The calibrated test's raw statistic, <C, A>."""
    same = (y[:, None] == y) / np.bincount(y)[y]
    return np.sum(u_centred(gram) * u_centred(same))


def all_labellings(y):
    return np.array(sorted(set(permutations(y))))


def relabellings(test, X, y):
    """Return the labellings that a fitted test drew, with the rows in X's order."""
    plan = test.plan(X, y)
    draws = plan.labellings.draw(0, 2 * test.n_permutations_, plan.seed)[: test.n_permutations_]
    return plan.units.groups[draws[:, np.argsort(plan.units.rows)]]


def assert_level(pvalues, level=0.05, *, exact=True):
    """Fail unless the false alarms fit the level. One fair run in 1,000 would fail."""
    alarms = np.count_nonzero(np.asarray(pvalues) <= level)
    low, high = binom.interval(0.999, len(pvalues), level)
    assert (low if exact else 0) <= alarms <= high, f"{alarms} alarms in {len(pvalues)} runs"


def simulate(sampler, n_runs, estimator=None, **design):
    """Return the p-values of seeded runs."""
    return [
        two_sample_test(
            *sampler(np.random.default_rng([1, run])),
            estimator=estimator,
            random_state=run,
            **design,
        ).pvalue
        for run in range(n_runs)
    ]
