"""Blocks of rows and pairs of blocks, which compute each view and each measure once."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_skd._arrays import as_matrix, dense
from sklearn_skd._typing import Floats, Ints, Matrix

T = TypeVar("T")
V = TypeVar("V", bound="View")


class View(TransformerMixin, BaseEstimator):
    """A label-blind transformer that shares its work with the other views of a test.

    Any transformer can be a family's view. Subclass this one to build on other views, which
    are then fitted and applied only once. Define ``apply``, and ``learn`` if there is
    something to learn. A view must treat every row alike, whatever its position.

    Attributes
    ----------
    title : str
        How a kernel's name refers to the view.
    qualifier : str
        What follows the description of a test of its columns, as in "location of column 3".
    keeps_columns : bool
        Whether the output's columns are the input's.
    one_to_one : bool or None
        Whether two different rows stay different, so that no change is lost. None if unknown.
    measures_distance : bool
        Whether bounded kernels on this view are preferred for ``distance_``.

    Examples
    --------
    >>> from sklearn_skd.kernels import NormalScores
    >>> class LargestScore(View):
    ...     title, keeps_columns, one_to_one = "largest score", False, False
    ...     def learn(self, pool):
    ...         self.scores_ = pool.fit(NormalScores())
    ...     def apply(self, rows):
    ...         return rows.view(self.scores_).max(axis=1, keepdims=True)
    >>> LargestScore().fit_transform([[1, 9], [2, 8], [3, 7]]).ravel().round(2)
    array([0.67, 0.  , 0.67])
    """

    title = ""
    qualifier = ""
    keeps_columns = True
    one_to_one: bool | None = None
    measures_distance = False

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn the view from the pooled rows. ``y`` is ignored."""
        X = as_matrix(validate_data(self, X, accept_sparse="csr", dtype=np.float64, copy=True))
        self._sparse = issparse(X)
        self.learn(Pool(X))
        self.apply(Rows(X[:1]))  # what a view prepares only for new rows belongs to its fit
        return self

    def transform(self, X: ArrayLike) -> Matrix:
        """Return the view of the rows."""
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        return self.apply(Rows(as_matrix(X, self._sparse)))

    def learn(self, pool: Pool) -> None:
        """Learn from ``pool.data``. ``pool.fit(view)`` returns another view, fitted."""

    def apply(self, rows: Rows) -> Matrix:
        """Return the view of ``rows.data``. ``rows.view(fitted)`` returns another view of them."""
        return rows.data

    def input_column(self, column: int) -> int:
        """Return the input's column that an output's stands for, if the view keeps columns."""
        return column

    def key(self) -> Hashable:
        """Return what tells two views apart. Views with equal keys are fitted once."""
        return type(self), *map(id, vars(self).values())

    def centred(self, pool: Pool) -> View:
        """Return a view with the same distances, whose rows lie around the origin."""
        return self

    def squared_distances(self, pairs: Pairs) -> Floats | None:
        """Return the view's squared distances, if it has a shortcut to them."""
        return None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Rows:
    """Some rows, and their positions in the training data."""

    def __init__(self, data: Matrix, index: Ints | None = None) -> None:
        self.data, self.index = data, index
        self.views: dict[View, Matrix] = {}

    @classmethod
    def of(cls, X: Matrix, index: Ints) -> Self:
        """Return a copy of these rows of X, in float64."""
        return cls(X[index].astype(np.float64, copy=False), index)

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def __getitem__(self, part: slice | Ints) -> Rows:
        rows = Rows(self.data[part], None if self.index is None else self.index[part])
        rows.views = {view: values[part] for view, values in self.views.items()}
        return rows

    def __reduce__(self) -> tuple[Any, ...]:
        return Rows, (self.data, self.index)  # the views can be worked out again

    def view(self, view: View) -> Matrix:
        """Return a fitted view of these rows, which the caller must not change."""
        if view not in self.views:
            self.views[view] = view.apply(self)
        return self.views[view]


class Pool(Rows):
    """The pooled rows, from which everything about the kernels is learnt."""

    def __init__(self, data: Matrix, index: Ints | None = None) -> None:
        super().__init__(data, index)
        self._fitted: dict[Hashable, tuple[View, Any]] = {}

    def is_wider_than(self, n_columns: int) -> bool:
        """Whether more than so many columns vary. Constant ones cost nothing, and do not count."""
        return self.data.shape[1] > n_columns and self._n_varying > n_columns

    @cached_property
    def _n_varying(self) -> int:
        extremes = self.data.max(axis=0), self.data.min(axis=0)
        highest, lowest = map(dense, extremes)
        return int(np.count_nonzero(highest > lowest))

    def fit(self, view: V) -> V:
        """Return a fitted copy of the view."""
        key = view.key()
        if key not in self._fitted:
            fitted = copy.copy(view)
            fitted.learn(self)
            self._fitted[key] = view, fitted  # a key holds identities, so the view must live on
        return self._fitted[key][1]


class Pairs:
    """Every row of one block against every row of another."""

    def __init__(self, left: Rows, right: Rows) -> None:
        self.left, self.right = left, right
        self._known: dict[Hashable, Any] = {}

    def get(self, measure: Callable[[Pairs], T]) -> T:
        """Return ``measure(self)``, which the caller must not change."""
        if measure not in self._known:
            self._known[measure] = measure(self)
        return self._known[measure]
