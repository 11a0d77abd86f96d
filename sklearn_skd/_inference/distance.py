"""Bias-corrected kernel distances between the groups."""

from itertools import combinations

import numpy as np

from sklearn_skd._engine.centring import Centred, centre_within
from sklearn_skd._typing import Floats, Ints


def group_totals(matrices: Floats, members: Floats) -> Floats:
    """Return ``matrices @ members``. For a few groups, a product for each is faster."""
    if members.shape[1] > 3:
        return matrices @ members
    return np.stack([matrices @ member for member in members.T.copy()], axis=-1)


def block_means(centred: Centred, labels: Ints) -> Floats:
    """Return the mean kernel value between distinct units, as (kernels, groups, groups).

    For a group of one unit, that unit's own value stands in.
    """
    sizes = np.bincount(labels)
    members = np.eye(len(sizes))[labels]
    pairs = sizes * sizes[:, None] - np.diag(sizes)
    means = members.T @ group_totals(centred.matrices, members) / np.maximum(pairs, 1)
    additive = centred.additive @ members / sizes
    means += additive[:, None] + additive[:, :, None]
    if sizes.min() == 1:
        np.einsum("kgg->kg", means)[:] += centred.diagonal @ members * (sizes == 1)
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
            sums = [np.vdot(gram[np.ix_(units, units)], weights) for gram in grams]
            largest = np.maximum(largest, np.array(sums) / total)
    return largest


def squared_mean_differences(features: Floats, labels: Ints) -> Floats:
    """Return the unbiased squared distance of each column's linear kernel."""
    sizes = np.bincount(labels)[:, None]
    average = np.eye(len(sizes))[labels].T / sizes
    means = average @ features
    noise = average @ (features - means[labels]) ** 2 / np.maximum(sizes - 1, 1)
    return ((means - means[:, None]) ** 2 - noise - noise[:, None]).max(axis=(0, 1))
