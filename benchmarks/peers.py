"""Other ways to run a two-sample test. Each takes two samples, a number of resamples and a seed."""

import numpy as np
import pted as pted_library
from kt.mmdagg import mmdagg as mmdagg_port
from kt.mmdfuse import mmdfuse as mmdfuse_port
from sklearn.metrics import pairwise_kernels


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
