"""The plan of a test: everything about it that the kernels do not decide."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from sklearn_skd._arrays import combine, renumber, varies_within
from sklearn_skd._data.study import OutcomeKernel, Study
from sklearn_skd._design.bundles import MIN_PIECE, Bundles, Dealt, bundle_shape, deal
from sklearn_skd._design.cautions import warn_if_coarse, warn_of_duplicates
from sklearn_skd._design.centring import Projector
from sklearn_skd._design.comparison import Comparison
from sklearn_skd._design.contrasts import standard_contrasts
from sklearn_skd._design.covariates import adjust_for, with_fitted_outcome
from sklearn_skd._design.flips import Flips, Swaps, find_neighbourhoods
from sklearn_skd._design.labellings import Labellings
from sklearn_skd._design.limit_law import LimitLaw
from sklearn_skd._design.order import canonical_order
from sklearn_skd._design.outcome import average_over_clusters
from sklearn_skd._design.overlap import check_residuals
from sklearn_skd._design.permutations import Permutations
from sklearn_skd._design.serial import cut_into_stretches, warn_if_serial
from sklearn_skd._design.unequal import (
    ScaledPermutations,
    cautious_scales,
    least_noise_share,
    noise_ratio,
)
from sklearn_skd._design.units import Units, form_units, in_mixed_strata
from sklearn_skd._seeds import BUNDLES, stream
from sklearn_skd._typing import Flags, Floats, Ints, Matrix

#: Under "auto", more units than this go into bundles, whose Gram matrices are about as large.
MAX_SINGLE_UNITS = 640
#: Under "auto", more rows than this are compared with landmarks, not with each other.
MAX_PAIRED_ROWS = 4096
# Work grows with the contrasts, so beyond these many the two limits above shrink.
_UNIT_CONTRASTS, _ROW_CONTRASTS = 8, 4
# The limit law, and clusters whose size goes with the group, keep single units up to here.
_MAX_UNBUNDLED = 2048
# Size goes with the group if it changes a contrast's variance by more than this factor.
_LOPSIDED = 1.2
# Fewer units than this are never bundled.
_MIN_BUNDLED = 4 * MIN_PIECE
# Signs on fewer units than this are too coarse a null.
_MIN_FLIPPED = 16


@dataclass(frozen=True)
class Plan:
    """The units of a study, the draws that its design allows, and the route for its size."""

    comparison: Comparison
    units: Units
    canonical_rows: Ints  #: the units' rows in an order that no seed changes, for subsamples
    seed: int
    labellings: Labellings
    #: The kind of design, where it permutes. Otherwise it flips the residuals of ``projector``.
    kind: type[Permutations] = Permutations
    projector: Projector | None = None
    outcome: Floats | None = None  #: the contrasts of an outcome, as (features, groups)
    dealt: Dealt | None = None
    landmarks: bool = False
    least_noise_share: float = 0.0  #: for clusters that are scaled to one variance
    neighbourhoods: Ints | None = None  #: within which residuals are swapped, and not flipped
    outcome_kernels: tuple[OutcomeKernel, ...] = ()

    @property
    def approximation(self) -> str | None:
        return "landmarks" if self.landmarks else "bundles" if self.dealt else None

    @property
    def method(self) -> str:
        return "asymptotic" if self.kind is LimitLaw else "permutation"

    def contrasts(self) -> Floats:
        """Return the contrasts of a calibrated test, as (contrasts, groups)."""
        if self.outcome is not None:
            return self.outcome
        return standard_contrasts(self.units.labels, self.units.blocks)

    def by_outcome_kernel(self) -> list[Plan]:
        """Return a plan for each of an outcome's kernels, or this one if it compares groups."""
        return [
            replace(self, outcome=self.contrasts()[kernel.features], outcome_kernels=(kernel,))
            for kernel in self.outcome_kernels
        ] or [self]

    def unit_design(self, contrasts: Floats) -> Permutations | Flips:
        """Return the design whose draws weigh single units."""
        if self.projector is not None:
            values = contrasts.T[self.units.labels]
            if self.neighbourhoods is not None:
                return Swaps(values, self.projector, self.neighbourhoods)
            return Flips(values, self.projector)
        if self.kind is ScaledPermutations:
            sizes, share = self.units.sizes, self.least_noise_share
            return ScaledPermutations(self.labellings, contrasts, sizes, share)
        return self.kind(self.labellings, contrasts)

    def design(self, contrasts: Floats) -> Permutations | Flips | Bundles:
        """Return the design whose draws the test uses."""
        design = self.unit_design(contrasts)
        return Bundles(design, self.dealt, self.units.sizes, self.seed) if self.dealt else design

    def warn_if_coarse(self, *, two_sided: bool = True) -> None:
        """Warn if no data could give a significant result under this design."""
        if self.neighbourhoods is not None:
            swaps = Labellings(self.units.labels, self.neighbourhoods)
            if swaps.count < math.inf:
                warn_if_coarse(swaps.count, 1)
        elif self.projector is not None:
            movers = _count_movers(self.units.labels, self.units.blocks)
            if len(self.units) - movers >= _MIN_FLIPPED > movers:
                warn_if_coarse(2**movers, 1 + two_sided)
        elif self.kind is not LimitLaw and self.labellings.count < math.inf:
            twins = self.labellings.n_twins if two_sided and self.outcome is None else 1
            warn_if_coarse(self.labellings.count, twins)


def make_plan(
    X: Matrix,
    study: Study,
    seed: int,
    approximation: str | None = "auto",
    method: str = "permutation",
    *,
    cautions: bool = True,
    complete: Flags | None = None,
) -> Plan:
    """Plan the test of these rows. With ``cautions``, warn of a design that looks wrong.

    ``complete`` flags the rows that had no gap. Only those can be told to be duplicates.
    """
    declared = study
    rows: Ints = np.arange(len(study.labels))
    if study.serial:
        study, rows = cut_into_stretches(X, study)
    if study.outcome is not None and study.clusters is not None:
        declared = study = average_over_clusters(study, rows)
    order = _in_canonical_order(X, study, in_mixed_strata(study, rows))
    units = form_units(study, order)
    canonical_rows = units.rows

    n_contrasts = len(units.groups) - 1 if study.outcome is None else study.outcome.shape[1]
    adjusted = study.covariates is not None or units.crossed
    unequal = _sizes_matter(units)
    limit_law = method == "asymptotic"
    if limit_law and (adjusted or unequal or units.blocks.any()):
        raise ValueError(
            "The limit law does not cover strata, covariates, or clusters of several sizes. "
            "Use method='permutation'."
        )
    bundled = _is_bundled(len(units), n_contrasts, approximation, limit_law)
    if bundled and unequal and approximation == "auto" and len(units) <= _MAX_UNBUNDLED:
        # Where size goes with the group, the one scale that bundles allow would cost power.
        ratio = noise_ratio(units, _contrasts(units, study.outcome))
        bundled = adjusted or n_contrasts > _UNIT_CONTRASTS or 1 / _LOPSIDED < ratio < _LOPSIDED

    dealt, blocks = None, units.blocks
    if bundled:
        units, dealt = _bundle(units, n_contrasts, seed)
        blocks = dealt.pieces  # residuals are centred within their own bundle
        if unequal and not adjusted:
            dealt = replace(dealt, scales=cautious_scales(units, _contrasts(units, study.outcome)))
    projector, neighbourhoods = _adjust(X, study, units, blocks) if adjusted else (None, None)
    kind: type[Permutations] = Permutations
    if not bundled:
        if limit_law:
            kind = LimitLaw
        elif unequal:
            kind = ScaledPermutations
    uneven = not units.are_rows and bool(varies_within(units.blocks, units.sizes).any())
    approximate = adjusted or uneven or study.serial or kind is LimitLaw
    plan = Plan(
        Comparison.of(declared, units, approximate=approximate),
        units,
        canonical_rows,
        seed,
        Labellings(units.labels, units.blocks),
        kind,
        projector,
        None if study.outcome is None else study.outcome[units.groups].T,
        dealt,
        # In bundles, the covariates are regressed out of the kernels' landmark features.
        _uses_landmarks(len(units.rows), n_contrasts, approximation) or (bundled and adjusted),
        least_noise_share(X, units) if kind is ScaledPermutations and not adjusted else 0.0,
        neighbourhoods,
        study.outcome_kernels,
    )
    if adjusted and projector is not None:
        contrasts = plan.by_outcome_kernel()[0].contrasts()
        check_residuals(projector, contrasts.T[units.labels], blocks)
    if cautions:
        plan.warn_if_coarse()
        if study.clusters is None:
            warn_of_duplicates(
                X, order if complete is None else order[complete[order]], study.labels
            )
            if study.covariates is None:
                warn_if_serial(X, study)
    return plan


def _in_canonical_order(X: Matrix, study: Study, rows: Ints) -> Ints:
    """Sort these rows by their measurements, and equal ones by anything but their labels."""
    if len(rows) < len(study.labels):
        X, study = X[rows], study.subset(rows)
    covariates = None if study.covariates is None else study.covariates.sum(axis=1)
    return rows[canonical_order(X, covariates, study.clusters, study.strata)]


def _bundle(units: Units, n_contrasts: int, seed: int) -> tuple[Units, Dealt]:
    """Deal the units into bundles, and list them bundle after bundle."""
    n_bundles, n_labellings = bundle_shape(_count_movers(units.labels, units.blocks), n_contrasts)
    pieces, bundles = deal(units.blocks, n_bundles, stream(seed, BUNDLES))
    order = np.argsort(bundles.astype(np.uint8), kind="stable")
    return units.reordered(order), Dealt(pieces[order], bundles[order], n_labellings)


def _adjust(X: Matrix, study: Study, units: Units, blocks: Ints) -> tuple[Projector, Ints | None]:
    """Return what regresses out the covariates, and where the residuals may be swapped."""
    members: Floats
    if study.outcome is None:
        # The groups are in order of size, and the largest one follows from the others.
        members = np.eye(len(units.groups))[units.labels, :-1]
    else:
        members = study.outcome[units.groups[units.labels]]
    projector = adjust_for(_adjusters(study, units), X, members, units, blocks)
    if study.outcome_kernels:
        projector = with_fitted_outcome(projector, members[:, study.outcome_kernels[0].features])
    return projector, find_neighbourhoods(members, projector, units, study.outcome is None)


def _contrasts(units: Units, outcome: Floats | None) -> Floats:
    if outcome is None:
        return standard_contrasts(units.labels, units.blocks)
    return outcome[units.groups].T


def _sizes_matter(units: Units) -> bool:
    """Whether clusters of different sizes swap labels. In a pair, that only flips a sign."""
    if units.are_rows:
        return False
    return bool((varies_within(units.blocks, units.sizes) & (np.bincount(units.blocks) > 2)).any())


def _is_bundled(n_units: int, n_contrasts: int, approximation: str | None, limit_law: bool) -> bool:
    if approximation is None or n_units < _MIN_BUNDLED:
        return False
    if limit_law:
        return n_units > _MAX_UNBUNDLED
    work = n_units**2 * max(1, n_contrasts / _UNIT_CONTRASTS)
    return approximation in ("bundles", "bins") or work > MAX_SINGLE_UNITS**2


def _uses_landmarks(n_rows: int, n_contrasts: int, approximation: str | None) -> bool:
    work = n_rows**2 * max(1, n_contrasts / _ROW_CONTRASTS)
    return approximation == "landmarks" or (approximation == "auto" and work > MAX_PAIRED_ROWS**2)


def _count_movers(labels: Ints, blocks: Ints) -> int:
    """Count the units outside their block's largest group."""
    if not blocks.any():
        return int(len(labels) - np.bincount(labels).max())
    cells = combine(blocks, labels)
    largest = np.zeros(blocks.max() + 1, np.intp)
    np.maximum.at(largest, blocks, np.bincount(cells)[cells])
    return int(len(labels) - largest.sum())


def _adjusters(study: Study, units: Units) -> Floats:
    """Return the covariates of the units' rows. Strata that cross the clusters join them."""
    columns = [] if study.covariates is None else [study.covariates[units.rows]]
    if units.crossed and study.strata is not None:
        strata = renumber(study.strata[units.rows])
        if strata.max() >= len(units):
            raise ValueError(
                f"The clusters reach across {strata.max() + 1} strata, too many to adjust for "
                f"with {len(units)} units. Pass the clusters alone, or merge the strata."
            )
        columns.append(np.eye(strata.max() + 1)[strata])
    return np.hstack(columns)
