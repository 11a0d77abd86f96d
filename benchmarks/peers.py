"""Other ways to run a two-sample test. Each takes two samples, a number of resamples and a seed."""

import numpy as np
import pandas as pd
import pted as pted_library
from kt.mmdagg import mmdagg as mmdagg_port
from kt.mmdfuse import mmdfuse as mmdfuse_port
from scipy.stats import mannwhitneyu, norm
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import pairwise_kernels
from sklearn.preprocessing import StandardScaler

from sklearn_skd import EnergyTwoSampleTest


def one_hot(x, y):
    """Return two samples as arrays of floats, with a column for each category."""
    rows = pd.get_dummies(pd.concat([pd.DataFrame(x), pd.DataFrame(y)])).to_numpy(float)
    return np.split(rows, [len(x)])


def standardised(x, y):
    """Return two arrays with each column at a pooled mean of 0 and variance of 1."""
    return np.split(StandardScaler().fit_transform(np.vstack([x, y])), [len(x)])


def _pooled(x, y):
    return np.vstack([x, y]), np.repeat([0, 1], [len(x), len(y)])


def energy(x, y, n_resamples, seed=0):
    """Return whether the energy test rejects at 0.05."""
    test = EnergyTwoSampleTest(n_permutations=n_resamples, random_state=seed)
    return test.fit(*_pooled(x, y)).pvalue_ <= 0.05


def hotelling(x, y, n_resamples, seed=0):
    """Return whether Hotelling's permuted T² rejects, with 0.5 added to each pooled variance."""
    rows, labels = _pooled(x, y)
    axes, lengths, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    whitened = axes * lengths / np.sqrt(lengths**2 / len(rows) + 0.5)
    draws = np.random.default_rng(seed).permuted(np.tile(labels, (n_resamples, 1)), axis=1)
    values = ((np.vstack([labels, draws]) @ whitened) ** 2).sum(axis=1)
    return np.mean(values >= values[0] * (1 - 1e-9)) <= 0.05


def forest_rate(samples):
    """Return how often a forest's out-of-bag margin is significant, over a problem's runs.

    Each run has one refit on shuffled labels, and a normal law is fitted to all of those.
    """
    margins, rng = [], np.random.default_rng(0)
    for seed, (x, y) in enumerate(samples):
        rows, labels = _pooled(x, y)
        for own in (labels, rng.permutation(labels)):
            forest = RandomForestClassifier(oob_score=True, random_state=seed).fit(rows, own)
            votes = forest.oob_decision_function_[:, 1]
            margins.append(votes[own == 1].mean() - votes[own == 0].mean())
    observed, null = np.reshape(margins, (-1, 2)).T
    return float(np.mean(observed > norm.isf(0.05, null.mean(), null.std(ddof=1))))


def boosting(x, y, n_resamples=None, seed=0):
    """Return whether gradient boosting, fitted on half the rows, ranks the others above chance."""
    rows, labels = _pooled(x, y)
    train, test = np.array_split(np.random.default_rng(seed).permutation(len(rows)), 2)
    model = HistGradientBoostingClassifier(random_state=seed).fit(rows[train], labels[train])
    scores, second = model.decision_function(rows[test]), labels[test] == 1
    return mannwhitneyu(scores[second], scores[~second], alternative="greater").pvalue <= 0.05


def mmdagg(x, y, n_resamples, seed=0):
    """Return whether MMDAgg rejects at 0.05. Its two stages share the resamples."""
    first = n_resamples // 2
    return bool(mmdagg_port(x, y, B1=first, B2=n_resamples - first, seed=seed))


def mmdfuse(x, y, n_resamples, seed=0):
    """Return whether MMD-FUSE rejects at 0.05."""
    return bool(mmdfuse_port(x, y, number_permutations=n_resamples, seed=seed))


def pted(x, y, n_resamples, seed=0, n_landmarks=None):
    """Return the p-value of pted's energy test."""
    return pted_library.pted(
        x, y, permutations=n_resamples, two_tailed=False, n_landmarks=n_landmarks, rng=seed
    )


def textbook(x, y, n_resamples, seed=0):
    """Return the paper's p-value: per gamma, one Gram matrix and one float64 product."""
    rows = np.vstack([x, y])
    observed = np.repeat([1 / len(x), -1 / len(y)], [len(x), len(y)])
    draws = np.random.default_rng(seed).permuted(np.tile(observed, (n_resamples, 1)), axis=1)
    weights, norms = np.vstack([observed, draws]), (rows**2).sum(axis=1)
    supremum = np.zeros(len(weights))
    for gamma in np.logspace(-4, -1, 11):
        mollifier = np.exp(-0.1 * gamma * norms)
        gram = pairwise_kernels(rows, metric="rbf", gamma=gamma) * np.outer(mollifier, mollifier)
        supremum = np.maximum(supremum, np.einsum("bi,bi->b", weights @ gram, weights))
    return np.mean(supremum >= supremum[0])
