"""Views that sum up a row in one number. A kernel on one costs almost nothing.

Each is offset by 1, so that a summary that is constant but for rounding is seen to be so.
"""

from __future__ import annotations

import numpy as np

from sklearn_skd._arrays import squared_norms
from sklearn_skd._typing import Floats
from sklearn_skd.kernels._blend import BlendedScores
from sklearn_skd.kernels._columns import Residuals
from sklearn_skd.kernels._components import Components
from sklearn_skd.kernels._rows import Pool, Rows, View
from sklearn_skd.kernels._scores import NormalScores
from sklearn_skd.kernels._views import AsGiven

# These keep the logarithm finite for a row at the centre of the pool.
_TINY_POWER, _TINY_MISFIT = 1e-3, 0.01


class _Summary(View):
    keeps_columns = False
    one_to_one = False

    def learn(self, pool: Pool) -> None:
        self._scores = pool.fit(BlendedScores())

    def apply(self, rows: Rows) -> Floats:
        return 1 + self._summarise(rows)[:, None]

    def _summarise(self, rows: Rows) -> Floats:
        raise NotImplementedError


class RowLevel(_Summary):
    """The mean of a row's blended scores. It moves when the columns rise or fall together."""

    title = "row level"
    qualifier = ", all columns together"

    def _summarise(self, rows: Rows) -> Floats:
        scores = rows.view(self._scores)
        return scores.sum(axis=1) / scores.shape[1]


class RowKurtosis(_Summary):
    """How far a few of a row's blended scores dominate the rest. It follows the tails."""

    title = "row kurtosis"

    def _summarise(self, rows: Rows) -> Floats:
        second, fourth = self._scores.power_sums(rows)
        return np.log((fourth + _TINY_POWER) / (second**2 + _TINY_POWER))


class RowMisfit(_Summary):
    """The log of a row's mean squared residual: how far it breaks the columns' relations."""

    title = "row misfit"

    def learn(self, pool: Pool) -> None:
        self._residuals = pool.fit(Residuals())

    def _summarise(self, rows: Rows) -> Floats:
        residuals = rows.view(self._residuals)
        return np.log(squared_norms(residuals) / residuals.shape[1] + _TINY_MISFIT)


class RowAlignment(_Summary):
    """How well a row's normal scores agree with the pooled correlations between columns."""

    title = "row alignment"

    def learn(self, pool: Pool) -> None:
        self._components = pool.fit(Components(pool.fit(NormalScores())))

    def _summarise(self, rows: Rows) -> Floats:
        components = self._components
        return rows.view(components) ** 2 @ (components.variances / components.typical - 1)


class LeadingSpread(_Summary):
    """A row's squared coordinate on the first principal axis."""

    title = "first principal axis, squared"

    def learn(self, pool: Pool) -> None:
        self._components = pool.fit(Components(pool.fit(AsGiven()).centred(pool)))

    def _summarise(self, rows: Rows) -> Floats:
        components = self._components
        return (rows.view(components)[:, :1] ** 2).sum(axis=1) / components.typical
