"""Views that leave the rows' geometry as it is, or take it from the user."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from sklearn_skd._arrays import as_matrix
from sklearn_skd._steps import clone_step, fit_blind
from sklearn_skd._typing import Matrix
from sklearn_skd.kernels._rows import Pool, Rows, View

# A large table is not worth a centred copy if it lies within so many interquartile ranges of 0.
_LARGE_CELLS, _NEAR_ORIGIN = 2**22, 100


class AsGiven(View):
    """The rows themselves."""

    one_to_one: bool | None = True
    measures_distance = True

    def centred(self, pool: Pool) -> View:
        return pool.fit(Centred(self))


class Centred(View):
    """Another view less a typical row, so that a large offset costs no digits."""

    def __init__(self, parent: View) -> None:
        self.parent = parent

    def learn(self, pool: Pool) -> None:
        rows = pool.view(self.parent)
        self._centre = None
        if not issparse(rows):
            some = np.sort(rows[:: max(1, len(rows) // 9)], axis=0)
            centre = some[len(some) // 2].copy()
            spread = some[len(some) * 3 // 4] - some[len(some) // 4]
            near_origin = centre @ centre <= _NEAR_ORIGIN**2 * (spread @ spread)
            self._centre = None if near_origin and rows.size > _LARGE_CELLS else centre

    def apply(self, rows: Rows) -> Matrix:
        values = rows.view(self.parent)
        return values if self._centre is None else values - self._centre


class Foreign(AsGiven):
    """Any scikit-learn transformer, fitted without the labels."""

    keeps_columns = False
    one_to_one = None
    measures_distance = False

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer
        self.title = type(transformer).__name__

    def key(self) -> Hashable:
        return id(self.transformer)

    def learn(self, pool: Pool) -> None:
        self._fitted = clone_step(self.transformer, 0)
        pool.views[self] = self._checked(fit_blind(self._fitted, pool.data.copy()))

    def apply(self, rows: Rows) -> Matrix:
        return self._checked(self._fitted.transform(rows.data.copy()))

    def _checked(self, values: Any) -> Matrix:
        name = f"the output of {self.title}"
        return as_matrix(check_array(values, accept_sparse=True, dtype=np.float64, input_name=name))
