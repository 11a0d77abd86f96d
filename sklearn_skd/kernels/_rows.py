"""Blocks of rows and pairs of blocks, which compute each view and each distance once."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_skd._engine.order import squared_norms
from sklearn_skd._typing import Floats, Ints, Matrix

# Below this share of a row's squared length, inner products lose half their digits.
_CANCELLATION = 1e-7


class View(TransformerMixin, BaseEstimator):
    """A label-blind transformer that shares its work with the other views of a test."""

    #: How a kernel's name refers to the view.
    _title = ""
    #: Whether the output's columns are the input's.
    _keeps_columns = True
    #: Whether two different rows stay different, so that no change is lost.
    _one_to_one: bool | None = True
    #: Whether Gaussian kernels on this view count towards ``distance_``.
    _measures_distance = False

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn the view from the pooled rows. ``y`` is ignored."""
        X = as_matrix(validate_data(self, X, accept_sparse="csr", dtype=np.float64))
        self._sparse = issparse(X)
        self._fit(Pool(X))
        return self

    def transform(self, X: ArrayLike) -> Matrix:
        """Return the view of the rows."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        return self._apply(Rows(as_matrix(X, self._sparse)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _key(self) -> object:
        """Views with equal keys are fitted once."""
        return type(self)

    def _fit(self, pool: Pool) -> None:
        """Learn from the pool."""

    def _apply(self, rows: Rows) -> Matrix:
        return rows.data

    def _centred(self, pool: Pool) -> View:
        """Return a view with the same distances, whose rows lie around the origin."""
        return self

    def _squared(self, pairs: Pairs) -> Floats:
        return squared_distances(pairs.left.view(self), pairs.right.view(self))


class Rows:
    """Some rows, and their positions in the training data."""

    def __init__(self, data: Matrix, index: Ints | None = None) -> None:
        self.data, self.index = data, index
        self.views: dict[View, Matrix] = {}

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def __getitem__(self, part: slice) -> Rows:
        rows = Rows(self.data[part], None if self.index is None else self.index[part])
        rows.views = {view: values[part] for view, values in self.views.items()}
        return rows

    def view(self, view: View) -> Matrix:
        if view not in self.views:
            self.views[view] = view._apply(self)
        return self.views[view]


class Pool(Rows):
    """The pooled rows, from which everything about the kernels is learnt."""

    def __init__(self, data: Matrix, index: Ints | None = None) -> None:
        super().__init__(data, index)
        self._fitted: dict[object, Any] = {}

    def fit(self, view: View) -> Any:
        """Return a fitted copy of the view."""
        key = view._key()
        if key not in self._fitted:
            self._fitted[key] = fitted = copy.copy(view)
            fitted._fit(self)
        return self._fitted[key]


class Pairs:
    """Every row of one block against every row of another."""

    def __init__(self, left: Rows, right: Rows) -> None:
        self.left, self.right = left, right
        self.known: dict[Hashable, Any] = {}

    def get(self, measure: Callable[..., Any], *args: Hashable) -> Any:
        """Return ``measure(self, *args)``, which the caller must not change."""
        key = (measure, *args)
        if key not in self.known:
            self.known[key] = measure(self, *args)
        return self.known[key]


def as_matrix(X: Matrix, sparse: bool | None = None) -> Matrix:
    """Return X as a dense array or as a CSR array with no repeated entry."""
    if not (issparse(X) if sparse is None else sparse):
        return X.toarray() if issparse(X) else X
    X = csr_array(X, copy=True)
    X.sum_duplicates()
    return X


def inner_products(left: Matrix, right: Matrix) -> Floats:
    products = left @ right.T
    return products.toarray() if issparse(products) else products


def squared_distances(left: Matrix, right: Matrix) -> Floats:
    """Return squared Euclidean distances, by one matrix product. Equal rows get exactly 0."""
    squared = inner_products(left, right)
    same = left is right
    norms = squared.diagonal().copy() if same else squared_norms(left)
    squared *= -2
    squared += norms if same else squared_norms(right)
    squared += norms[:, None]
    unsure = squared < _CANCELLATION * norms[:, None]
    if same:
        np.fill_diagonal(unsure, False)
    if unsure.any():
        i, j = np.divmod(np.flatnonzero(unsure), squared.shape[1])
        step = max(1, 2**17 // (left.size // len(norms) + 1))
        for start in range(0, len(i), step):
            a, b = i[start : start + step], j[start : start + step]
            squared[a, b] = squared_norms(left[a] - right[b])
    return squared


def squared(pairs: Pairs, view: View) -> Floats:
    """Measure squared Euclidean distances in a view."""
    return view._squared(pairs)
