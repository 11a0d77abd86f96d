"""A basis for the ways in which the measurements and the labels may depend on covariates."""

from __future__ import annotations

import math

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtri
from scipy.stats import rankdata

from sklearn_skd._arrays import averager, chunks
from sklearn_skd._design.centring import Projector
from sklearn_skd._design.units import Units
from sklearn_skd._typing import Floats, Ints

# The smooth functions are learnt on this many rows at most, and take at most this many cells.
_ANCHORS, _MAX_CELLS = 512, 2**26
# A direction this much shorter than the longest is rounding error.
_RANK = 1e-7
# Labels whose residuals keep less of their variance than this are decided by the covariates.
_MIN_OVERLAP = 0.02


def adjust_for(covariates: Floats, units: Units, blocks: Ints) -> Projector:
    """Return the projector that removes the blocks, the covariates and smooth functions of them.

    ``covariates`` has a row for each of the units' rows. A cluster gets the mean of each
    function over its rows.
    """
    centre = Projector(blocks)

    def of_units(values: Floats) -> Floats:
        return values if units.are_rows else averager(units.unit_of_row) @ values

    varying = covariates[:, np.ptp(covariates, axis=0) > 0]
    standard = (varying - varying.mean(axis=0)) / varying.std(axis=0)
    linear = _orthonormal(centre(of_units(standard)), math.sqrt(len(units)))
    _check_overlap(units, blocks, linear)
    # More functions remove more confounding, and leave less room to compare the groups.
    free = len(units) - (int(blocks.max()) + 1)
    wanted = min(free // 4 - linear.shape[1] // 2, int(3 * math.sqrt(free)))
    wanted = min(wanted, _MAX_CELLS // len(covariates))
    if wanted <= 0 or not varying.shape[1]:
        return Projector(blocks, linear)
    smooth = Projector(blocks, linear)(of_units(_smooth_functions(varying, wanted)))
    return Projector(blocks, np.hstack([linear, _orthonormal(smooth, math.sqrt(len(units)))]))


def _smooth_functions(covariates: Floats, count: int) -> Floats:
    """Return a kernel's leading eigenfunctions on the rows, each of about unit variance."""
    scores = ndtri(rankdata(covariates, axis=0) / (len(covariates) + 1))
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    anchors = scores[:: -(-len(scores) // _ANCHORS)]

    def kernel(rows: Floats) -> Floats:
        # A Gaussian on all the covariates sees their interactions. A Laplacian on each has
        # rough eigenfunctions too, which follow steps.
        n_columns = rows.shape[1]
        values = np.exp(-cdist(rows, anchors, "sqeuclidean") / (2 * n_columns))
        for own, other in zip(rows.T, anchors.T, strict=True):
            values += np.exp(-np.abs(own[:, None] - other) / 2) / n_columns
        return values

    values, vectors = np.linalg.eigh(kernel(anchors))
    kept = np.flatnonzero(values > _RANK * values[-1])[-count:]
    mix = vectors[:, kept] / values[kept] * math.sqrt(len(anchors))
    return np.vstack([kernel(scores[part]) @ mix for part in chunks(len(scores), len(anchors))])


def _orthonormal(columns: Floats, length: float) -> Floats:
    """Return a basis of the columns' span, where a column of full size has this ``length``."""
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = values > _RANK * max(length**2, values.max(initial=0))
    return columns @ (vectors[:, kept] / np.sqrt(values[kept]))


def _check_overlap(units: Units, blocks: Ints, linear: Floats) -> None:
    """Refuse covariates from which the labels can be read off."""
    if len(units.groups) > len(units) / 2 > 2:  # an outcome, whose residuals are checked later
        return
    members = np.eye(len(units.groups))[units.labels]
    residuals = Projector(blocks, linear)(members)
    fitted = members - residuals
    # With many covariates for few units a line separates any labels, by chance.
    by_chance = 4 * (linear.shape[1] + blocks.max() + 1) > len(units)
    apart = all(
        values[member == 1].min() > values[member == 0].max()
        for values, member in zip(fitted.T, members.T, strict=True)
    )
    if apart and not by_chance:
        raise no_overlap_error()


def check_residuals(projector: Projector, values: Floats, blocks: Ints) -> None:
    """Refuse a design in which the labels' contrasts hardly vary, given the covariates."""
    left, whole = ((p(values) ** 2).sum() for p in (projector, Projector(blocks)))
    if left < _MIN_OVERLAP * whole or projector.diagonal.sum() < 2.5:
        raise no_overlap_error()


def no_overlap_error() -> ValueError:
    return ValueError(
        "The covariates leave the groups no overlap: they all but decide each row's label, so no "
        "rows with equal covariates can be compared. Drop the covariate that does so, keep the "
        "range in which the groups overlap, or use fewer covariates for so few rows or clusters. "
        "Strata that split a cluster count as covariates."
    )
