"""Bias-corrected kernel distances between the groups."""

from itertools import combinations

import numpy as np

from sklearn_skd._design.centring import centre_within
from sklearn_skd._typing import Floats, Ints


def block_means(matrices: Floats, weights: Floats) -> Floats:
    """Return the mean kernel value between distinct bins, as (kernels, groups, groups).

    ``weights`` average each group's bins. For a group of one bin, its own value stands in.
    """
    means = weights.T @ (matrices @ weights)
    squares = weights**2
    own = squares.sum(axis=0)
    several = own < 1 - 1e-9
    within = np.einsum("kgg->kg", means)
    within -= np.einsum("kii->ki", matrices) @ squares * several
    within /= np.where(several, 1 - own, 1)
    return means


def squared_distances(means: Floats) -> Floats:
    """Return each kernel's unbiased squared distance, the largest over pairs of groups."""
    own = np.einsum("kgg->kg", means)
    return (own[:, None] + own[:, :, None] - 2 * means).max(axis=(1, 2))


def squared_distances_within(grams: Floats, labels: Ints, strata: Ints) -> Floats:
    """Return unbiased squared distances from comparisons within strata alone."""
    largest = np.zeros(len(grams))
    for first, second in combinations(range(labels.max() + 1), 2):
        units = np.flatnonzero((labels == first) | (labels == second))
        member = (labels[units] == first).astype(float)
        weights = np.outer(member, member)
        centre_within(weights[None], strata[units])
        total = np.vdot(weights, weights)
        if total > 1e-9:
            sums = np.tensordot(grams[:, units[:, None], units], weights)
            largest = np.maximum(largest, sums / total)
    return largest


def squared_mean_differences(features: Floats, weights: Floats) -> Floats:
    """Return the unbiased squared distance of each column's linear kernel."""
    features = features - features.mean(axis=0)
    return squared_distances(block_means(np.einsum("ik,jk->kij", features, features), weights))
