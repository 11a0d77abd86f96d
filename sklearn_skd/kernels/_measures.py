"""Measures of pairs of rows: inner products and distances, from scikit-learn's functions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn import config_context
from sklearn.metrics import pairwise_kernels

from sklearn_skd._arrays import as_matrix, chunks, squared_norms
from sklearn_skd._typing import Floats, Matrix
from sklearn_skd.kernels._rows import Pairs, View

#: A function of all the pairs. Equal measures are computed once, so each is a frozen record.
Measure = Callable[[Pairs], Floats]

# Below this share of a row's squared length, inner products lose half their digits.
_CANCELLATION = 1e-7
# Up to this many columns, a product costs less than the passes over its result.
_NARROW = 64


def inner_products(left: Matrix, right: Matrix) -> Floats:
    if not left.shape[1]:
        return np.zeros((left.shape[0], right.shape[0]))
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return pairwise_kernels(left, None if right is left else right, metric="linear")


def squared_distances(left: Matrix, right: Matrix, products: Floats | None = None) -> Floats:
    """Return squared Euclidean distances, from the inner products. Equal rows get exactly 0."""
    same = left is right
    norms = squared_norms(left)
    others = norms if same else squared_norms(right)
    if products is None and _is_narrow_tile(left, right):
        # Two more columns put the norms into the product, which saves passes over the result.
        squared = inner_products(
            np.column_stack([left, norms, np.ones(len(left))]),
            np.column_stack([-2 * right, np.ones(len(right)), others]),
        )
    else:
        squared = (inner_products(left, right) if products is None else products) * -2
        squared += others
        squared += norms[:, None]
    unsure = squared < _CANCELLATION * norms[:, None]
    if same:
        np.fill_diagonal(squared, 0)
        np.fill_diagonal(unsure, False)
    if unsure.any():
        i, j = np.divmod(np.flatnonzero(unsure), squared.shape[1])
        for part in chunks(len(i), left.size // len(norms)):
            squared[i[part], j[part]] = squared_norms(left[i[part]] - right[j[part]])
    return squared


def _is_narrow_tile(left: Matrix, right: Matrix) -> bool:
    return left is not right and isinstance(left, np.ndarray) and left.shape[1] <= _NARROW


@dataclass(frozen=True)
class Inner:
    """Inner products in a view."""

    view: View

    def __call__(self, pairs: Pairs) -> Floats:
        return inner_products(pairs.left.view(self.view), pairs.right.view(self.view))


@dataclass(frozen=True)
class Squared:
    """Squared Euclidean distances in a view."""

    view: View

    def __call__(self, pairs: Pairs) -> Floats:
        shortcut = self.view.squared_distances(pairs)
        if shortcut is not None:
            return shortcut
        left, right = pairs.left.view(self.view), pairs.right.view(self.view)
        products = None if _is_narrow_tile(left, right) else pairs.get(Inner(self.view))
        return squared_distances(left, right, products)


@dataclass(frozen=True)
class Mollified:
    """Squared distances plus ``smoothing * (‖x‖² + ‖y‖²)``, the paper's mollifier."""

    distances: Squared
    view: View
    smoothing: float

    def __call__(self, pairs: Pairs) -> Floats:
        left, right = (squared_norms(rows.view(self.view)) for rows in (pairs.left, pairs.right))
        total = pairs.get(self.distances) + self.smoothing * right
        total += self.smoothing * left[:, None]
        return total


@dataclass(frozen=True)
class Pairwise:
    """One of scikit-learn's pairwise functions on a view, or its negative."""

    view: View
    function: Callable[..., Floats]
    sign: int = 1

    def __call__(self, pairs: Pairs) -> Floats:
        left = as_matrix(pairs.left.view(self.view))  # some metrics take 32-bit indices only
        right = None if pairs.left is pairs.right else as_matrix(pairs.right.view(self.view))
        return self.sign * np.asarray(self.function(left, right), dtype=float)


@dataclass(frozen=True)
class Precomputed:
    """One of the user's matrices, whose entries are interleaved along each row."""

    index: int = 0
    n_matrices: int = 1

    def __call__(self, pairs: Pairs) -> Floats:
        return pairs.left.data[:, self.index :: self.n_matrices].take(pairs.right.index, axis=1)
