"""Two of the groups, weighted so that the design lets them be compared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from sklearn_skd._arrays import averager, varies_within
from sklearn_skd._data.study import Study
from sklearn_skd._design.centring import Projector
from sklearn_skd._design.flips import Flips
from sklearn_skd._design.plan import Plan, make_plan
from sklearn_skd._report.variables import Variable
from sklearn_skd._typing import Flags, Floats, Ints, Matrix

# Rounds of balancing the weights and cutting off the negative ones.
_BALANCING_ROUNDS = 20
# A difference this much smaller than the values is rounding error.
_ROUNDING = 1e-9


class Sides:
    """The rows of two groups. Side 0 is the reference, and side 1 is described against it.

    A unit's weight is the residual of its label, given the strata and the covariates: the
    overlap weights, under which both sides have the same mix of strata and covariates. So
    a weighted difference is the one that the adjusted test sees.
    """

    def __init__(
        self, plan: Plan, study: Study, rows: Ints, names: Sequence[str], proviso: str
    ) -> None:
        self.plan, self.study = plan, study
        units = self._units = plan.units
        #: Where these rows are in the pooled table, and the side of each.
        self.rows, self.side = rows, study.labels
        #: What the sides are called, and the words that say what was held equal.
        self.names, self.proviso = names, proviso
        projector = plan.projector
        if projector is None or projector.basis is None:
            projector = Projector(units.blocks)
        signs = 2.0 * units.groups[units.labels][:, None] - 1
        self._flips = Flips(signs, projector)
        balanced = signs
        for _ in range(1 if projector.basis is None else _BALANCING_ROUNDS):
            balanced = signs * np.maximum(signs * projector(balanced), 0)
        weights = np.zeros(len(rows))
        weights[units.rows] = (np.abs(balanced[:, 0]) / units.sizes)[units.unit_of_row]
        if study.serial and study.clusters is None and not proviso:
            weights[:] = 1  # the rows between the stretches of time describe their group too
        self.weights = weights / np.bincount(self.side, weights)[self.side]
        #: Each row's unit, or -1 if it is not compared.
        self.unit = np.full(len(rows), -1)
        self.unit[units.rows] = units.unit_of_row
        self._average = None if units.are_rows else averager(units.unit_of_row)

    def masses(self, variable: Variable) -> Floats:
        """Return each side's share at each value among its known rows, as (2, values)."""
        width = len(variable.support) + 1
        cells = np.bincount(self.side * width + variable.codes + 1, self.weights, 2 * width)
        masses = cells.reshape(2, width)[:, 1:]
        return masses / np.maximum(masses.sum(axis=1, keepdims=True), 1e-300)

    def share(self, flags: Flags) -> Floats:
        """Return the share of each side's rows that are flagged."""
        return np.bincount(self.side, self.weights * flags, 2).astype(float)

    def count_units(self, flags: Flags) -> Ints:
        """Count each side's units that hold a flagged row."""
        held = np.bincount(
            self.unit[flags & (self.weights > 0)] + 1, minlength=len(self._units) + 1
        )
        return np.bincount(self._units.groups[self._units.labels][held[1:] > 0], minlength=2)

    def means(self, values: Floats, among: Flags | bool = True) -> Floats:
        """Return each side's mean over the known values in some rows, or NaN if it has none."""
        used = among & ~np.isnan(values)
        totals = np.bincount(self.side, self.weights * np.where(used, values, 0), 2)
        shares = self.share(used)
        return totals / np.where(shares > 0, shares, np.nan)

    def pseudo_values(self, estimates: Floats, influences: Floats, used: Flags) -> Floats:
        """Turn a statistic of each side into a mean over its rows, as the jackknife does.

        ``estimates`` is (2, statistics). ``influences`` is (rows, statistics), and is read
        only in the rows that the statistics ``used``.
        """
        shares = np.maximum(self.share(used), 1e-300)[self.side, None]
        return estimates[self.side] + np.where(used[:, None], influences, 0) / shares

    def mean_pseudo_values(self, values: Floats, among: Flags | bool = True) -> Floats:
        """Return the pseudo-values of ``means``, as one column."""
        means, used = self.means(values, among)[:, None], among & ~np.isnan(values)
        return self.pseudo_values(means, values[:, None] - means[self.side], used)

    def zscores(self, values: Floats) -> Floats:
        """Return how many standard errors each column's mean on side 1 is above side 0's.

        The variance is that of the core's sign flips, which lets the sides differ in spread,
        or that of a permutation if it is larger, as when a small side lacks a rare value.
        """
        flips, values = self._flips, np.nan_to_num(values[self._units.rows].astype(float))
        values = values if self._average is None else self._average @ values
        labels, residuals = flips.residuals[:, 0], flips.projector(values)
        squares, totals = residuals**2, labels @ residuals
        flipped = flips.errors[:, 0] ** 2 @ squares
        permuted = labels @ labels * squares.sum(axis=0) / flips.projector.diagonal.sum()
        real = np.abs(totals) > _ROUNDING * (np.abs(labels) @ np.abs(values))
        return real * totals / np.sqrt(np.maximum(np.maximum(flipped, permuted), 1e-300))

    def zscore(self, values: Floats, among: Flags | bool = True) -> float:
        """Return the z-score of the difference in ``means``."""
        return float(self.zscores(self.mean_pseudo_values(values, among))[0])

    def halve(self, rng: np.random.Generator) -> Flags:
        """Flag a random half of the rows. A cluster, a pair or a matched set stays whole."""
        units, blocks = self._units, self._units.blocks
        flags = rng.permutation(len(units)) % 2 == 0
        # In a matched set, or a cluster that lies in both groups, each side has one unit.
        matched = varies_within(blocks, units.labels) & (np.bincount(blocks) == 2)
        whole = rng.permutation(len(matched)) % 2 == 0
        return np.where(matched[blocks], whole[blocks], flags)[self.unit]


def two_sided(zscore: float, n_tries: float = 1) -> float:
    """Return a z-score's p-value, with Bonferroni's correction for the best of several."""
    return float(min(1.0, 2 * ndtr(-abs(zscore)) * n_tries))


class Groups:
    """All the groups, from which any two can be set side by side."""

    def __init__(
        self, matrix: Matrix, study: Study, seed: int, names: Sequence[str], proviso: str
    ) -> None:
        self.plan = make_plan(matrix, study, seed, cautions=False)
        self.study, self.names, self.proviso = study, names, proviso
        self._matrix = matrix
        self._sides: dict[tuple[int, int], Sides | None] = {}

    def sides(self, first: int, second: int) -> Sides | None:
        """Return two groups, the earlier as the reference, or None if the design parts them."""
        pair = min(first, second), max(first, second)
        if pair not in self._sides:
            self._sides[pair] = self._set_side_by_side(pair)
        return self._sides[pair]

    def against_first(self) -> list[Sides]:
        """Return each group beside the first one that was compared."""
        first, *others = sorted(self.plan.units.groups.tolist())
        return [sides for other in others if (sides := self.sides(first, other))]

    def _set_side_by_side(self, pair: tuple[int, int]) -> Sides | None:
        study, plan, rows = self.study, self.plan, np.flatnonzero(np.isin(self.study.labels, pair))
        if len(self.names) > 2:
            labels = (study.labels[rows] == pair[1]).astype(np.intp)
            study = replace(study.subset(rows), labels=labels, classes=study.classes[list(pair)])
            try:
                plan = make_plan(self._matrix[rows], study, plan.seed, cautions=False)
            except ValueError:  # they share no stratum, or no range of the covariates
                return None
        return Sides(plan, study, rows, [self.names[group] for group in pair], self.proviso)
