"""Views that sum up a row in one number. A kernel on one costs almost nothing.

Each is offset by 1, so that a summary that is constant but for rounding is seen to be so.
"""

from __future__ import annotations

import numpy as np

from sklearn_skd._typing import Floats
from sklearn_skd.kernels._components import Components
from sklearn_skd.kernels._rows import Pool, Rows, View
from sklearn_skd.kernels._scores import NormalScores
from sklearn_skd.kernels._views import AsGiven


class _Summary(View):
    keeps_columns = False
    one_to_one = False

    def learn(self, pool: Pool) -> None:
        self._scores = pool.fit(NormalScores())

    def apply(self, rows: Rows) -> Floats:
        return 1 + self._summarise(rows)[:, None]

    def _summarise(self, rows: Rows) -> Floats:
        raise NotImplementedError


class RowLevel(_Summary):
    """The mean of a row's normal scores. It moves when the columns rise or fall together."""

    title = "row level"

    def _summarise(self, rows: Rows) -> Floats:
        scores = rows.view(self._scores)
        return scores.sum(axis=1) / scores.shape[1]


class RowKurtosis(_Summary):
    """How far a few of a row's normal scores dominate the rest. It follows the tails."""

    title = "row kurtosis"

    def _summarise(self, rows: Rows) -> Floats:
        powers = (self._scores.power(rows, exponent) for exponent in (2, 4))
        second, fourth = (values.sum(axis=1) + offset.sum() for values, offset in powers)
        return np.log((fourth + 1e-3) / (second**2 + 1e-3))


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
