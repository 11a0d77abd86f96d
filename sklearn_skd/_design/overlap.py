"""Refusals of covariates that leave no like rows to compare."""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import linprog
from scipy.special import gammaln

from sklearn_skd._arrays import combine
from sklearn_skd._design.centring import Projector
from sklearn_skd._design.smooth import orthonormal
from sklearn_skd._typing import Flags, Floats, Ints

# Labels whose residuals keep less of their variance than this are decided by the covariates.
_MIN_OVERLAP = 0.01
# Groups that lie apart are refused if random labels would do so less often than this.
_BY_CHANCE = 0.01
# A comparison needs residuals with this many degrees of freedom.
_MIN_FREE = 3
# The labels of more groups than this are not checked one by one.
_MAX_GROUPS = 32
# Two groups are well mixed if this share of each reaches past that share of the other.
_MIXED = 0.1
# With fewer units than this in a group for each covariate, a plane parts groups that do overlap.
_UNITS_PER_COVARIATE = 8
# The plane is fitted on this many units at most.
_PROGRAM_UNITS = 2000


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


def check_separation(covariates: Floats, labels: Ints, blocks: Ints) -> None:
    """Refuse the units' covariates if they part the groups, as chance would hardly do."""
    n_groups, n_units = int(labels.max()) + 1, len(labels)
    if n_groups > _MAX_GROUPS or not covariates.shape[1]:
        return
    # The labellings that the strata allow, as a logarithm.
    cells = np.bincount(combine(blocks, labels))
    possible = gammaln(np.bincount(blocks) + 1).sum() - gammaln(cells + 1).sum()
    rare = possible + math.log(_BY_CHANCE)

    # Along one covariate, each group keeps to a range or two of its own.
    for column in covariates.T:
        order = np.argsort(column)
        changes = np.diff(labels[order]) != 0
        n_changes = int(changes.sum())
        if n_changes < 2 * n_groups - 1 and np.diff(column[order])[changes].all():
            # The groups' sizes fix the places of all but these many changes.
            alike = _log_choices(n_units, n_changes - n_groups + 1) + gammaln(n_groups + 1)
            if alike + math.log(covariates.shape[1]) < rare:
                raise NoOverlapError

    if n_groups == 2:
        basis = orthonormal(Projector(blocks)(covariates))
        enough = np.bincount(labels).min() >= _UNITS_PER_COVARIATE * basis.shape[1] > 0
        if enough and _has_parting_plane(basis, labels == 1):
            raise NoOverlapError


def _has_parting_plane(basis: Floats, member: Flags) -> bool:
    fitted = basis @ (basis.T @ member)
    # Where least squares leaves the groups well mixed, no plane will part them.
    if np.quantile(fitted[member], _MIXED) < np.quantile(fitted[~member], 1 - _MIXED):
        return False
    signs = np.where(member, 1, -1)
    sides = signs[:, None] * np.column_stack([basis * math.sqrt(len(basis)), np.ones(len(basis))])
    # A linear program on the units nearest to the other group proposes the plane.
    nearest = np.argsort(signs * (fitted - fitted[member].min()))[:_PROGRAM_UNITS]
    costs, margins = np.zeros(sides.shape[1]), np.ones(len(nearest))
    plane = linprog(costs, -sides[nearest], -margins, bounds=(None, None))
    return bool(plane.success and (sides @ plane.x > 0).all())


def _log_choices(items: int, chosen: int) -> float:
    return float(gammaln(items + 1) - gammaln(chosen + 1) - gammaln(items - chosen + 1))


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
