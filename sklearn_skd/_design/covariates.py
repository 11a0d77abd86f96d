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

from sklearn_skd._arrays import averager, chunks, dense
from sklearn_skd._design.centring import Projector
from sklearn_skd._design.overlap import check_separation
from sklearn_skd._design.smooth import RANK, eigenfunctions, orthonormal, rank_scores, standardised
from sklearn_skd._design.units import Units
from sklearn_skd._typing import Floats, Ints, Matrix

# The smooth functions take at most this many cells (256 MiB), and so do the products.
_MAX_CELLS = 2**25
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
_LABEL_FACTOR, _X_FACTOR = 2.0, 1.2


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
    check_separation(basis.projector, units.labels, blocks)
    free = len(units) - (int(blocks.max()) + 1) - basis.size
    affordable = _MAX_CELLS // len(covariates)
    if free < _UNITS_PER_SELECTED or not covariates.shape[1]:
        return basis.projector

    scores = rank_scores(covariates)
    smooth, _ = eigenfunctions(scores, min(int(3 * math.sqrt(free)), affordable))
    unasked = min(free // _UNITS_PER_FUNCTION, int(math.sqrt(free)))
    # The smoothest functions are close to the covariates themselves, which are in already.
    n_smooth = min(basis.size + unasked, smooth.shape[1])
    candidates = basis.residuals(np.hstack([smooth, _powers(covariates, scores, affordable)]))
    basis.extend(_leading(candidates[:, :n_smooth], unasked))
    targets = np.hstack([labels, _summaries(X, basis)])
    limit = min(free // _UNITS_PER_SELECTED, int(3 * math.sqrt(free)), affordable)
    _select(basis, candidates, scores, targets, labels.shape[1], limit)
    return basis.projector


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

    def residuals(self, values: Floats) -> Floats:
        """Average some functions of the rows over each unit, and regress the basis out."""
        return self.projector(values if self._average is None else self._average @ values)

    def extend(self, residuals: Floats) -> Floats:
        """Add these residuals' span, and return its basis."""
        added = orthonormal(residuals)
        self._columns = np.hstack([self._columns, added])
        self.projector = Projector(self._blocks, self._columns)
        return added


def _leading(columns: Floats, count: int) -> Floats:
    """Return the leading principal components of some centred columns."""
    return columns @ np.linalg.eigh(columns.T @ columns)[1][:, ::-1][:, :count]


def _powers(covariates: Floats, scores: Floats, affordable: int) -> Floats:
    """Return the covariates' scores, squares, cubes and products, which people's models hold."""
    first, second = np.triu_indices(covariates.shape[1], 1)
    numeric = (scores != scores.min(axis=0)) & (scores != scores.max(axis=0))
    numeric = numeric.any(axis=0)  # an indicator has no curve
    values = covariates[:, numeric]
    columns = [scores[:, numeric], values**2, values**3]
    if len(first) <= min(_MAX_PRODUCTS, affordable):
        columns.append(covariates[:, first] * covariates[:, second])
    return standardised(np.hstack(columns))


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
    origin = dense(X[rows[:1]] @ anchors.T)
    products = np.vstack([dense(X[rows[part]] @ anchors.T) - origin for part in parts])
    columns = _leading(products - products.mean(axis=0), _COMPONENTS)
    columns = columns[:, columns.var(axis=0) > RANK * columns[:, 0].var()]
    if X.shape[1] <= _FEW_COLUMNS:
        own = dense(X[rows])
        columns = np.hstack([columns[:, : X.shape[1] // 4], own])
    residuals = basis.residuals(rank_scores(columns))
    spread = np.sqrt((residuals**2).sum(axis=1, keepdims=True))
    return np.hstack([residuals, standardised(spread)])


def _select(
    basis: _Basis, candidates: Floats, scores: Floats, targets: Floats, n_labels: int, limit: int
) -> None:
    """Add up to ``limit`` functions to the basis, one by one, while some target depends on one.

    The first ``n_labels`` targets are the labels' contrasts.
    """
    candidates, targets = basis.projector(candidates), basis.projector(standardised(targets))
    orders = [np.argsort(column, kind="stable") for column in scores.T if len(set(column[:64])) > 2]
    numeric = [column for column in scores.T if len(set(column[:64])) > 2]
    # The largest of k squared normal deviates is about 2 log k.
    n_tried = candidates.shape[1] + 8 * len(orders) + 1
    n_measured = targets.shape[1] - n_labels
    thresholds = np.repeat(
        [
            _LABEL_FACTOR * math.log(n_tried * n_labels),
            _X_FACTOR * math.log(n_tried * max(n_measured, 1)),
        ],
        [n_labels, n_measured],
    )
    for _ in range(limit):
        targets[:, (targets**2).mean(axis=0) < RANK] = 0
        steps = _steps(numeric, orders, targets, n_labels, basis.units)
        tried = np.hstack([candidates, basis.residuals(steps)])
        squares = tried**2
        # Each score is divided by its own sandwich variance, so a few units cannot make it large.
        strengths = (tried.T @ targets) ** 2 / np.maximum(squares.T @ targets**2, 1e-300)
        strengths = (strengths / thresholds).max(axis=1) * (squares.mean(axis=0) > 10 * RANK)
        if strengths.max(initial=0) <= 1:
            return
        added = basis.extend(tried[:, [strengths.argmax()]])
        candidates -= added @ (added.T @ candidates)
        targets -= added @ (added.T @ targets)


def _steps(
    columns: list[Floats], orders: list[Ints], targets: Floats, n_labels: int, units: Units
) -> Floats:
    """Return each covariate's likeliest step for the labels, and for the measurements.

    At a step that the basis has missed, the running sum of the residuals peaks.
    """
    lengths = np.maximum(np.linalg.norm(targets, axis=0), 1e-300)
    of_rows = (targets / lengths / units.sizes[:, None])[units.unit_of_row]
    steps = np.empty((len(of_rows), 2 * len(columns)))
    for index, (column, order) in enumerate(zip(columns, orders, strict=True)):
        cuts = np.flatnonzero(np.diff(column[order]))
        sums = np.abs(of_rows[order].cumsum(axis=0)[cuts])
        for side, part in enumerate((sums[:, :n_labels], sums[:, n_labels:])):
            peak = cuts[part.max(axis=1, initial=0).argmax()]
            steps[:, 2 * index + side] = column > column[order[peak]]
    return steps
