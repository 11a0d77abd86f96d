"""Contrasts: the weight that a unit gets from its group, as (contrasts, groups)."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from sklearn_skd._typing import Floats, Ints

#: With more groups than this, each has a contrast of its own, and no matrix mixes them.
MANY_GROUPS = 32


def standard_contrasts(labels: Ints, strata: Ints) -> Floats:
    """Return contrasts that are uncorrelated and equally variable within the strata.

    A group then counts by how well the strata let it be compared, and not by its size.
    """
    sizes = np.bincount(labels)
    if len(sizes) == 2:
        return np.array([[-1.0, 1.0]])
    table = csr_array((np.ones(len(labels)), (strata, labels)))
    covariance = np.diag(sizes) - (table.T @ diags_array(1 / np.bincount(strata)) @ table).toarray()
    if len(sizes) > MANY_GROUPS:
        return np.diag(1 / np.sqrt(covariance.diagonal() / (1 - sizes / len(labels))))
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-9 * values.max()
    return (vectors[:, kept] / np.sqrt(values[kept])).T


def pair_contrasts(sizes: Ints, pair_weights: Floats) -> Floats:
    """Factor a weighted sum of squared distances between the groups' means.

    With ``v = contrasts[:, labels]``, the sum over j of ``v[j] @ K @ v[j]`` is that over
    g < h of ``pair_weights[g, h] * d²(g, h)``.
    """
    if len(sizes) == 2:
        return np.sqrt(pair_weights[0, 1]) * np.array([[-1, 1]]) / sizes
    values, vectors = np.linalg.eigh(np.diag(pair_weights.sum(axis=1)) - pair_weights)
    return (vectors[:, 1:] * np.sqrt(values[1:])).T / sizes
