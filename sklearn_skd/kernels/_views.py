"""Views that leave the rows' geometry as it is, or take it from the user."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.utils import check_array, get_tags

from sklearn_skd._typing import Matrix
from sklearn_skd.kernels._rows import Pool, Rows, View, as_matrix


class SupervisedStepError(ValueError):
    """A step that must be label-blind asks for the labels."""


class AsGiven(View):
    """The rows themselves."""

    _measures_distance = True

    def _centred(self, pool: Pool) -> View:
        return pool.fit(Centred(self))


class Centred(View):
    """Another view less a typical row, so that a large offset costs no digits."""

    def __init__(self, parent: View) -> None:
        self.parent = parent

    def _key(self) -> Hashable:
        return Centred, self.parent

    def _fit(self, pool: Pool) -> None:
        rows = pool.view(self.parent)
        self._centre = None
        if not issparse(rows):
            some = np.sort(rows[:: max(1, len(rows) // 9)], axis=0)
            self._centre = some[len(some) // 2]

    def _apply(self, rows: Rows) -> Matrix:
        values = rows.view(self.parent)
        return values if self._centre is None else values - self._centre


class Foreign(AsGiven):
    """Any scikit-learn transformer, fitted without the labels."""

    _keeps_columns = False
    _one_to_one = None
    _measures_distance = False

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer
        self._title = type(transformer).__name__

    def _key(self) -> Hashable:
        return id(self.transformer)

    def _fit(self, pool: Pool) -> None:
        self._fitted = seed_unseeded(clone(self.transformer), 0)
        pool.views[self] = self._checked(fit_blind(self._fitted, pool.data.copy()))

    def _apply(self, rows: Rows) -> Matrix:
        return self._checked(self._fitted.transform(rows.data.copy()))

    def _checked(self, values: Any) -> Matrix:
        name = f"the output of {self._title}"
        return as_matrix(check_array(values, accept_sparse=True, dtype=np.float64, input_name=name))


def seed_unseeded(estimator: Any, seed: int) -> Any:
    """Give a seed to each part that would otherwise draw from NumPy's global state."""
    params = estimator.get_params()
    unseeded = [k for k, v in params.items() if k.split("__")[-1] == "random_state" and v is None]
    return estimator.set_params(**dict.fromkeys(unseeded, seed % 2**32))


def fit_blind(transformer: Any, X: Any) -> Any:
    """Fit and transform without labels. If it needs some, say what to use instead."""
    try:
        if hasattr(transformer, "fit_transform"):
            return transformer.fit_transform(X, None)
        return transformer.fit(X, None).transform(X)
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        # Tags do not tell: SelectKBest, for one, declares its labels optional.
        if not get_tags(transformer).target_tags.required:
            try:
                clone(transformer).fit(X, np.arange(np.shape(X)[0]) % 2)
            except Exception:
                raise error from None
        raise SupervisedStepError(
            f"{transformer!r} needs the labels. A step that has seen them makes the p-value "
            "invalid: put it in a HoldoutTwoSampleTest, which fits it on one part of the rows "
            "and tests the other."
        ) from error
