"""A basis for the ways in which the measurements and the labels depend on covariates.

A function of the covariates that is left out raises false alarms only if both the labels and
the measurements depend on it. Each one that is kept costs power. So the basis holds the
covariates, a few smooth functions of them, and those others that either side clearly depends
on: the double selection of Belloni, Chernozhukov and Hansen. How the labels go with the
measurements is never looked at.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.sparse import issparse
from scipy.special import betainccinv, chdtri

from sklearn_skd._arrays import averager, chunks, dense
from sklearn_skd._design.centring import Projector
from sklearn_skd._design.overlap import check_separation
from sklearn_skd._design.smooth import RANK, eigenfunctions, orthonormal, rank_scores, standardised
from sklearn_skd._design.units import Units
from sklearn_skd._typing import Floats, Ints, Matrix

# The smooth functions take at most this many cells (128 MiB), and so do the products.
_MAX_CELLS = 2**24
# There are at most this many smooth functions to select from. Half as many are ever selected.
_MAX_SMOOTH = 80
# More pairs of covariates than this are not multiplied. The smooth functions still mix them.
_MAX_PRODUCTS = 600
# One smooth function is kept unasked for this many units, which costs that share of the sample.
_UNITS_PER_FUNCTION = 30
# Selection adds at most one function for this many units.
_UNITS_PER_SELECTED = 4
# Up to this many measurements are regressed on the covariates one by one.
_FEW_COLUMNS = 24
# So are this many principal components, which are learnt on this many rows.
_COMPONENTS, _COMPONENT_ROWS = 6, 64
# The measurements select one function by chance for this many units, and this many at most.
_UNITS_PER_SLIP, _MAX_SLIPS = 200, 3.0
# One that the labels select by chance costs more power, so they are allowed this share of that.
_LABEL_SLIPS = 0.4
# An outcome's fitted value gets one function for this many units, and this many at most.
_UNITS_PER_CURVE, _MAX_CURVES = 9, 10


def adjust_for(
    covariates: Floats, X: Matrix, labels: Floats, units: Units, blocks: Ints
) -> Projector:
    """Return the projector that removes the blocks, the covariates and functions of them.

    ``covariates`` has a row for each of the units' rows, and ``labels`` holds each unit's
    contrasts. A cluster gets the mean of each function over its rows.
    """
    covariates = standardised(covariates)
    basis = _Basis(units, blocks)
    basis.extend(basis.residuals(covariates))
    check_separation(basis.averages(covariates), units.labels, units.blocks)
    free = len(units) - (int(blocks.max()) + 1) - basis.size
    affordable = _MAX_CELLS // len(covariates)
    if free < _UNITS_PER_SELECTED or not covariates.shape[1]:
        return basis.projector

    scores = rank_scores(covariates)
    count = min(int(3 * math.sqrt(free)), _MAX_SMOOTH, affordable)
    smooth, _ = eigenfunctions(scores, count)
    unasked = min(free // _UNITS_PER_FUNCTION, count // 2)
    # The smoothest functions are close to the covariates themselves, which are in already.
    n_smooth = min(basis.size + unasked, smooth.shape[1])
    numeric = ((scores > scores.min(axis=0)) & (scores < scores.max(axis=0))).any(axis=0)
    values = covariates[:, numeric]  # an indicator has no curve
    powers = [scores[:, numeric], values**2, values**3, _products(covariates, affordable)]
    candidates = basis.residuals(np.hstack([smooth, standardised(np.hstack(powers))]))
    basis.extend(_leading(candidates[:, :n_smooth], unasked))
    limit = min(free // _UNITS_PER_SELECTED, _MAX_SMOOTH // 2, affordable)
    _select(basis, candidates, _Steps(values, units), labels, _summaries(X, basis), limit)
    return basis.projector


def with_fitted_outcome(projector: Projector, trend: Floats) -> Projector:
    """Add smooth functions of an outcome's fitted value to the basis.

    If y moves with the covariates, each of its curved features follows a curve of its own in
    that fitted value. ``trend`` holds the units' leading features.
    """
    assert projector.basis is not None
    free = round(projector.diagonal.sum())
    count = min(free // _UNITS_PER_CURVE, _MAX_CURVES)
    fitted = standardised((trend - projector(trend)).round(9))
    if not count or not fitted.shape[1]:
        return projector
    curves, _ = eigenfunctions(standardised(rank_scores(fitted) + fitted), count)
    basis = np.hstack([projector.basis, orthonormal(projector(curves))])
    return Projector(projector.strata, basis)


class _Basis:
    """Orthonormal functions on the units, orthogonal to the blocks, which can be added to."""

    def __init__(self, units: Units, blocks: Ints) -> None:
        self.units, self._blocks = units, blocks
        self._average = None if units.are_rows else averager(units.unit_of_row)
        self._columns = np.empty((len(units), 0))
        self.projector = Projector(blocks, self._columns)

    @property
    def size(self) -> int:
        return self._columns.shape[1]

    def averages(self, values: Floats) -> Floats:
        """Average some functions of the rows over each unit."""
        return values if self._average is None else self._average @ values

    def residuals(self, values: Floats) -> Floats:
        """Return what the basis leaves of those averages."""
        return self.projector(self.averages(values))

    def extend(self, residuals: Floats) -> Floats:
        """Add these residuals' span, and return its basis."""
        added = orthonormal(residuals)
        self._columns = np.hstack([self._columns, added])
        self.projector = Projector(self._blocks, self._columns)
        return added


def _leading(columns: Floats, count: int) -> Floats:
    """Return the leading principal components of some centred columns."""
    return columns @ np.linalg.eigh(columns.T @ columns)[1][:, ::-1][:, :count]


def _products(covariates: Floats, affordable: int) -> Floats:
    first, second = np.triu_indices(covariates.shape[1], 1)
    if len(first) > min(_MAX_PRODUCTS, affordable):
        return covariates[:, :0]
    return covariates[:, first] * covariates[:, second]


def _summaries(X: Matrix, basis: _Basis) -> Floats:
    """Return a few columns that show how the units' measurements depend on the covariates."""
    rows = basis.units.rows
    anchors = X[rows[:: -(-len(rows) // _COMPONENT_ROWS)]]
    if not issparse(X):
        variances = anchors.var(axis=0, dtype=float)
        live = np.ptp(anchors, axis=0) > 0
        anchors = (anchors - anchors.mean(axis=0, dtype=float)) / np.where(live, variances, np.inf)
    # Inner products with a few rows have about the principal components of all the columns.
    parts = chunks(len(rows), X.size // X.shape[0], _MAX_CELLS // 8)
    products = np.vstack([dense(X[rows[part]] @ anchors.T) for part in parts])
    columns = _leading(products - products.mean(axis=0), _COMPONENTS)
    columns = columns[:, columns.var(axis=0) > RANK * columns[:, 0].var()]
    if X.shape[1] <= _FEW_COLUMNS:
        columns = np.hstack([columns[:, : X.shape[1] // 4], dense(X[rows])])
    residuals = basis.residuals(rank_scores(columns))
    # The residuals' length shows a spread that changes with the covariates.
    spread = np.sqrt((residuals**2).sum(axis=1, keepdims=True))
    return np.hstack([residuals, standardised(spread)])


def _select(
    basis: _Basis, candidates: Floats, steps: _Steps, labels: Floats, measured: Floats, limit: int
) -> None:
    """Add up to ``limit`` functions, one by one, while the labels or a summary depend on one."""
    candidates = _directions(basis.projector(candidates))
    labels = _directions(basis.projector(standardised(labels)))
    measured = _directions(basis.projector(measured))
    # A search for a step's place among n units counts as about √n tries.
    n_tried = candidates.shape[1] + math.sqrt(len(labels)) * len(steps) + 1
    slips = min(len(labels) / _UNITS_PER_SLIP, _MAX_SLIPS, n_tried / 2)
    label_limit = chdtri(1, _LABEL_SLIPS * slips / (n_tried * max(labels.shape[1], 1)))
    chance = slips / (n_tried * max(measured.shape[1], 1))
    # Centring in small strata shrinks the residuals: in a pair, to half their variance.
    strata = basis.projector.strata
    shrinkage = Projector(strata).diagonal.clip(0.5)[:, None] if strata.any() else 1.0
    for _ in range(limit):
        proposed = _directions(basis.residuals(steps.likeliest(labels, measured)))
        tried = np.hstack([candidates, proposed])
        # The labels' score has a sandwich variance, so that a few units cannot make it large.
        variances = np.maximum((tried**2).T @ (labels**2 / shrinkage), 1e-300)
        of_labels = (tried.T @ labels) ** 2 / variances / label_limit
        # A squared partial correlation of normal scores has a beta law.
        free = basis.projector.diagonal.sum()
        of_measured = (tried.T @ measured) ** 2 / betainccinv(0.5, (free - 1) / 2, chance)
        strengths = np.hstack([of_labels, of_measured]).max(axis=1, initial=0)
        if strengths.max(initial=0) <= 1:
            return
        added = basis.extend(math.sqrt(len(tried)) * tried[:, [strengths.argmax()]])
        candidates, labels, measured = (
            _directions(part - added @ (added.T @ part)) for part in (candidates, labels, measured)
        )


def _directions(residuals: Floats) -> Floats:
    """Give columns the length 1. Drop those of which only rounding error is left."""
    squares = np.einsum("ij,ij->j", residuals, residuals)
    live = squares > RANK
    return (residuals if live.all() else residuals[:, live]) / np.sqrt(squares[live])


class _Steps:
    """Steps in each numeric covariate, at any place."""

    def __init__(self, columns: Floats, units: Units) -> None:
        self._columns, self._sizes = columns.T, units.sizes
        self._orders = np.argsort(self._columns, axis=1, kind="stable")

    def __len__(self) -> int:
        return len(self._columns)

    def likeliest(self, *sides: Floats) -> Floats:
        """Return, for each covariate and each set of the units' residuals, one step on the rows.

        At a step that the basis has missed, the running sum of the residuals peaks.
        """
        steps = [np.empty((self._columns.shape[1], 0))]
        for residuals in sides:
            of_rows = (residuals / self._sizes[:, None]).repeat(self._sizes, axis=0)
            for column, order in zip(self._columns, self._orders, strict=True):
                sums = np.abs(of_rows[order].cumsum(axis=0)).max(axis=1, initial=0)
                cuts = np.flatnonzero(np.diff(column[order]))
                steps.append(column[:, None] > column[order[cuts[sums[cuts].argmax()]]])
        return np.hstack(steps)
