"""Refusals of covariates that leave no like rows to compare."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import gammaln

from sklearn_skd._design.centring import Projector
from sklearn_skd._typing import Floats, Ints

# Labels whose residuals keep less of their variance than this are decided by the covariates.
_MIN_OVERLAP = 0.01
# Groups that lie apart are refused if random labels would do so less often than this.
_BY_CHANCE = 0.01
# A comparison needs residuals with this many degrees of freedom.
_MIN_FREE = 3
# The labels of more groups than this are not checked one by one.
_MAX_GROUPS = 32


class NoOverlapError(ValueError):
    """The covariates decide the labels."""

    def __init__(self, message: str | None = None) -> None:
        super().__init__(
            message
            or "The covariates leave the groups no overlap: they all but decide each row's label "
            "or outcome, so no rows with equal covariates can be compared. Drop the covariate "
            "that does so, or keep the range in which the groups overlap. Strata that split a "
            "cluster count as covariates."
        )


def check_separation(linear: Projector, labels: Ints, blocks: Ints) -> None:
    """Refuse covariates in which a plane parts each group from all the others."""
    assert linear.basis is not None
    n_units, n_covariates = linear.basis.shape
    if labels.max() >= _MAX_GROUPS or not n_covariates:
        return
    for group in range(labels.max() + 1):
        member = labels == group
        fitted = member - linear(member[:, None].astype(float))[:, 0]
        # In d dimensions, about 2 C(n, d - 1) of the labellings can be parted by a plane.
        parted = math.log(2) + _log_choices(n_units, n_covariates - 1)
        possible = _log_choices(np.bincount(blocks), np.bincount(blocks, member))
        apart = fitted[member].min() > fitted[~member].max() + 1e-9
        if not apart or parted - possible > math.log(_BY_CHANCE):
            return
    raise NoOverlapError


def _log_choices(items: Ints | int, chosen: Floats | int) -> float:
    return float(np.sum(gammaln(items + 1) - gammaln(chosen + 1) - gammaln(items - chosen + 1)))


def check_residuals(projector: Projector, values: Floats, blocks: Ints) -> None:
    """Refuse a design in which the labels' contrasts hardly vary, given the covariates."""
    free = round(projector.diagonal.sum())
    if free < _MIN_FREE:
        raise NoOverlapError(
            f"The covariates leave the groups no overlap: they take up all but {free} of the "
            f"{len(values)} independent rows or clusters. Use fewer covariates, or categories of "
            "fewer levels. Strata that split a cluster count as covariates."
        )
    # Per degree of freedom, as any covariates explain some of the labels by chance.
    centre = Projector(blocks)
    left, whole = ((p(values) ** 2).sum() / p.diagonal.sum() for p in (projector, centre))
    if left < _MIN_OVERLAP * whole and (free > 8 or left < 1e-9 * whole):
        raise NoOverlapError
