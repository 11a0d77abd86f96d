"""A single column's distance: the largest difference between the groups' shares in a range.

The ranges are all that lies below a quantile, as in Kolmogorov and Smirnov's distance, and all
that lies between two opposite quantiles, which sees a change of spread. Each range is a kernel
of rank one, so this too is a supremum of kernel distances.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri, rel_entr

from sklearn_skd._arrays import chunks
from sklearn_skd._design.plan import Plan
from sklearn_skd._inference.bins import make_bins
from sklearn_skd._inference.cells import N_CELLS, Cells, rank_cells
from sklearn_skd._inference.regression import Regression
from sklearn_skd._inference.selection import kept_share, noise_ceiling
from sklearn_skd._typing import Floats, Matrix

_CELLS = np.arange(N_CELLS)[:, None]
#: Which cells each range holds, as (cells, ranges).
RANGES = np.hstack(
    [
        np.less(_CELLS, np.arange(1, N_CELLS)),
        np.minimum(_CELLS, N_CELLS - 1 - _CELLS) >= np.arange(1, N_CELLS // 2),
    ]
).astype(float)
_CHUNK_VALUES = 2**20
# The best of a column's ranges overstates a real difference by about this many standard errors,
# times the log of the column's looks.
_OPTIMISM = 0.2
# Shares that differ by less than this are equal but for rounding.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Shares:
    """Each group's share of rows in each range of some columns."""

    values: Floats  #: (groups, columns, ranges)
    #: The number of independent rows that would give each share its precision.
    sizes: Floats
    dof: Floats  #: of that precision, for each group; infinite for independent rows
    n_looks: Floats  #: for each column

    @cached_property
    def pooled(self) -> Floats:
        """The share of all the groups together, as (columns, ranges)."""
        pooled = (self.sizes * self.values).sum(axis=0) / self.sizes.sum(axis=0)
        return np.clip(pooled, _ROUNDING, 1 - _ROUNDING)

    @cached_property
    def likelihood_ratio(self) -> Floats:
        """The G statistic of equal shares. Unlike Pearson's, it has light tails for rare events."""
        return self._own_terms.sum(axis=0)

    def distances(self, n_looks: Floats | float) -> Floats:
        """Return each column's distance, less the noise of the largest of so many looks."""
        n_groups, looks = len(self.values), np.reshape(n_looks, (-1, 1))
        if n_groups == 2:
            evidence = _given_dof(self.likelihood_ratio, self.dof[0])
            kept = np.sqrt(kept_share(evidence, noise_ceiling(looks)))
            errors = np.sqrt((self.values * (1 - self.values) / self.sizes).sum(axis=0))
            optimism = _OPTIMISM * np.log(np.maximum(self.n_looks, 1))[:, None] * errors
            gaps = np.abs(self.values[1] - self.values[0]) - optimism
            return np.where(gaps > _ROUNDING, gaps * kept, 0).max(axis=1)
        # Each group's deviation is shrunk by its own evidence against the rest.
        deviations, rest = self.values - self.pooled, self.sizes.sum(axis=0) - self.sizes
        others = np.clip(self.pooled - deviations * (self.sizes / rest), 0, 1)
        evidence = self._own_terms + 2 * rest * _divergence(others, self.pooled)
        evidence = _given_dof(evidence, self.dof[:, None, None])
        kept = np.sqrt(kept_share(evidence, noise_ceiling(looks * n_groups)))
        # Groups may also differ as a whole though none stands out: shrink as James and Stein do.
        ceiling = chdtri(n_groups - 1, np.exp(-noise_ceiling(looks) / 2))
        # In tiny groups the G statistic runs high. Pearson's has the right mean.
        pearson = (self.sizes * deviations**2).sum(axis=0) / (self.pooled * (1 - self.pooled))
        evidence = _given_dof(np.minimum(self.likelihood_ratio, pearson), self.dof.sum())
        kept = np.maximum(kept, 1 - ceiling / np.maximum(evidence, ceiling))
        return np.ptp(deviations * kept, axis=0).max(axis=1)

    @cached_property
    def _own_terms(self) -> Floats:
        return 2 * self.sizes * _divergence(self.values, self.pooled)


def column_distances(X: Matrix, plan: Plan) -> Floats:
    """Return the default ``distance_`` of each column of X, as if it were tested alone.

    X is dense or sparse, and has all the rows that the plan was made for.
    """
    bins = make_bins(plan)
    cells = rank_cells(X, plan.units.rows, bins.labels[bins.of_row])
    parts = measure_shares(cells, Regression(bins))
    return np.concatenate([np.empty(0), *(shares.distances(shares.n_looks) for shares in parts)])


def measure_shares(cells: Cells, regression: Regression) -> Iterator[Shares]:
    """Yield the shares of the columns, a few at a time."""
    bins = regression.bins
    labels = bins.labels[bins.of_row]
    sizes = np.bincount(labels).astype(float)
    n_histograms = len(sizes) if bins.independent_rows else len(bins.labels)
    width = max(cells.offsets.size // max(len(cells.base), 1), n_histograms * RANGES.shape[1] * 4)
    for part in chunks(len(cells.base), width, _CHUNK_VALUES):
        batch = cells[part]
        if bins.independent_rows:
            values = np.clip(_in_ranges(batch.histograms(labels)), 0, 1)
            exact = np.full(len(sizes), np.inf)
            yield Shares(values, sizes[:, None, None], exact, batch.n_looks)
        else:
            yield _design_shares(batch, regression, regression.effective_sizes(sizes))


def _design_shares(cells: Cells, regression: Regression, sizes: Floats) -> Shares:
    """Return shares whose sizes allow for the design, as Korn and Graubard's do in surveys."""
    bins = regression.bins
    histograms = cells.histograms(bins.of_row, bins.row_weights)
    shape = (regression.n_groups, histograms.shape[1], RANGES.shape[1])
    in_bins = _in_ranges(histograms).reshape(len(histograms), -1)
    # The regression gives the shares up to a constant: centre them on the rows' own share.
    effects, portions = regression.means(in_bins), sizes / sizes.sum()
    centre = np.average(in_bins, axis=0, weights=bins.masses) - portions @ effects
    values = np.clip(effects + np.clip(centre, -effects.min(axis=0), 1 - effects.max(axis=0)), 0, 1)

    # Compare the variance of each group against the rest with that of independent rows.
    against_rest = (np.eye(len(sizes)) - portions) / (1 - portions[:, None])
    contrasts = against_rest @ regression.weights
    actual = contrasts**2 @ regression.residuals(in_bins) ** 2
    binomial = against_rest**2 @ (values * (1 - values) / sizes[:, None])
    # Both get the variance of one more event in each group, as they may have seen none.
    unseen = (against_rest**2 @ sizes**-2.0)[:, None]
    effective = sizes[:, None] * (binomial + unseen) / (actual + unseen)
    dof = regression.dof(contrasts)
    return Shares(values.reshape(shape), effective.reshape(shape), dof, cells.n_looks)


def _in_ranges(histograms: Floats) -> Floats:
    return (histograms.reshape(-1, N_CELLS) @ RANGES).reshape(*histograms.shape[:2], -1)


def _divergence(shares: Floats, pooled: Floats) -> Floats:
    """Return Kullback and Leibler's divergence between two coins."""
    return rel_entr(shares, pooled) + rel_entr(1 - shares, 1 - pooled)


def _given_dof(chi_squares: Floats, dof: Floats) -> Floats:
    """Discount statistics whose variance is itself uncertain, as the likelihood of t does."""
    return chi_squares if np.isinf(dof).all() else (dof + 0.5) * np.log1p(chi_squares / dof)
