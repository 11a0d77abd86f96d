"""Which kinds of change a column of numbers shows, once it is known to differ.

A test of equal distributions reacts to every kind of change, so it cannot name one. Each
statistic here stays as it is under the other kinds, and has a standard error that allows for them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sklearn_skd._report import lmoments as lm
from sklearn_skd._report.finding import Kind
from sklearn_skd._report.sides import Sides, two_sided
from sklearn_skd._report.variables import Variable, midranks
from sklearn_skd._typing import Floats

#: The statistics that a column's kinds are chosen from: 2 of location, 2 of spread, 4 of shape.
N_STATISTICS = 8
# The mean lies at most this many trimmed scales from the centre, unless outliers put it there.
_MAX_LEAN = 0.25
# Shape leads only if its z-score is this many times the others': it says the least to a reader.
_SHAPE_HANDICAP = 1.5
# A fill value is this many times as common as any value on the other side; or else its z-score
# is this many times that of any change in the remaining values.
_TOWERS, _EXPLAINS = 3.0, 1.5
# A least or greatest value that both sides hold this often is a natural bound, as 0 is to counts.
_BOUND_SHARE = 0.05


@dataclass(frozen=True)
class Change:
    """The evidence for one kind of change."""

    kind: Kind
    zscore: float  #: above 0 if side 1 has more of it
    size: float  #: on a scale that a column's kinds share
    #: For location, whether the means show it. For shape, whether it is the skew, not the tails.
    plain: bool = True


def diagnose(variable: Variable, sides: Sides) -> list[Change]:
    """Return the evidence for a change of location, of spread and of shape."""
    masses = sides.masses(variable)
    held = np.count_nonzero(masses, axis=1)
    if not held.all():
        return []
    # Centred and scaled, so that no digits are lost and no square overflows.
    support = variable.support - lm.median(variable.support, masses.mean(axis=0))
    support = support / (masses.mean(axis=0) @ np.abs(support) or 1)
    moments = [lm.l_moments(support, own) for own in masses]

    def zscores(estimates: list[lm.Estimate]) -> Floats:
        influences = np.stack([estimate.influences for estimate in estimates])
        values = np.stack([estimate.values for estimate in estimates])
        own = influences[sides.side, variable.codes]
        return sides.zscores(sides.pseudo_values(values, own, variable.known))

    means, medians = masses @ support, [lm.median(support, own) for own in masses]
    if np.count_nonzero(masses.sum(axis=0)) <= 2:  # one share says all there is to say
        return [Change("location", zscores([m[[lm.MEAN]] for m in moments])[0], 1.0)]
    lean = _lean(moments, sides) if held.min() > 1 else 0.0
    z = zscores(
        [
            _statistics(own, lm.variance(support, mass), lean, varies=held.min() > 1)
            for own, mass in zip(moments, masses, strict=True)
        ]
    )
    (z_mean, z_robust), z_spreads, z_shapes = z[:2], z[2:5], z[5:]

    z_shape = _strongest(z_shapes)
    z_spread = _strongest(z_spreads[:2])
    if abs(z_shape) > abs(z_spread) / _SHAPE_HANDICAP:
        # Two shapes can each be the wider by some measure. Then all the measures must agree.
        agree = (np.sign(z_spreads) == np.sign(z_spread)).all()
        z_spread = z_spreads[np.abs(z_spreads).argmin()] if agree else 0.0
    # The robust estimate of the mean assumes one shape, so it counts only where it leads.
    robust = abs(z_robust) > max(abs(z_mean), abs(z_spread), abs(z_shape))
    z_location = z_robust if robust else z_mean
    plain = z_mean / z_location > 1 / 2 if z_location else True

    # The mean moves by the average of its two halves' moves, and the mean deviation by half their
    # difference. So location is the larger if the halves move together, and spread if apart.
    deviations = [own @ np.abs(support - m) for own, m in zip(masses, medians, strict=True)]
    shift = means[1] - means[0] if plain else np.diff([m.values[lm.CENTRE] for m in moments])[0]
    location = Change("location", z_location, abs(shift), plain)
    spread = Change("spread", z_spread, abs(deviations[1] - deviations[0]))
    stronger = max(location, spread, key=lambda change: abs(change.zscore))
    size = stronger.size * abs(z_shape) / max(_SHAPE_HANDICAP * abs(stronger.zscore), 1)
    skewed = abs(_strongest(z_shapes[:2])) >= abs(z_shape)
    return [location, spread, Change("shape", z_shape, size, skewed)]


def _lean(moments: list[lm.Estimate], sides: Sides) -> float:
    """Return how many trimmed scales the mean lies above the trimmed centre, on both sides."""
    values = np.array([own.values for own in moments])
    leans = (values[:, lm.MEAN] - values[:, lm.CENTRE]) / values[:, lm.TRIMMED_SCALE]
    return float(np.clip(np.average(leans, weights=np.bincount(sides.side)), -_MAX_LEAN, _MAX_LEAN))


def _statistics(
    moments: lm.Estimate, variance: lm.Estimate, lean: float, *, varies: bool
) -> lm.Estimate:
    """Return 2 estimates of the mean, 3 of the spread and, unless a side is constant, 4 of shape."""
    # If both sides have one shape, this is the mean again, with far less noise from the tails.
    trimmed, mix = moments[[lm.CENTRE, lm.TRIMMED_SCALE]], np.array([[1], [lean]])
    parts = [moments[[lm.MEAN]], lm.Estimate(trimmed.values @ mix, trimmed.influences @ mix)]
    spreads = [moments[[lm.SCALE, lm.TRIMMED_SCALE]], variance]
    if varies:
        shapes = moments[[lm.SKEW, lm.TRIMMED_SKEW, lm.TAILS, lm.TRIMMED_TAILS]]
        scales = moments[[lm.SCALE, lm.TRIMMED_SCALE] * 2]
        spreads = [*(spread.log() for spread in spreads), shapes.over(scales)]
    return lm.Estimate(
        np.concatenate([part.values for part in parts + spreads]),
        np.hstack([part.influences for part in parts + spreads]),
    )


def _strongest(zscores: Floats) -> float:
    return float(max(zscores, key=abs, default=0.0))


def find_fill_value(variable: Variable, sides: Sides) -> tuple[int, float] | None:
    """Return the code and the p-value of a single value whose share changed apart from the rest.

    A shift of whole numbers changes the shares of many values, and is none.
    """
    masses, repeated = sides.masses(variable), variable.counts > 1
    present = np.flatnonzero(masses.sum(axis=0))
    if len(present) <= 2 or not repeated.any() or not masses.any(axis=1).all():
        return None
    code = _most_changed(masses)
    lower, higher = np.argsort(masses[:, code])
    if code in present[[0, -1]] and masses[lower, code] >= _BOUND_SHARE:
        return None
    zscore = abs(sides.zscore(variable.indicators(np.array([code]))[:, 0]))
    if masses[higher, code] < _TOWERS * masses[lower].max():
        rest = variable.without(code)
        ranks = midranks(rest.counts) - 0.5
        runner_up = np.arange(len(ranks)) == _most_changed(sides.masses(rest))
        others = [abs(sides.zscore(rest.per_row(f))) for f in (ranks, np.abs(ranks), runner_up)]
        if zscore < _EXPLAINS * max(others):
            return None
    return code, two_sided(zscore, np.count_nonzero(repeated))


def _most_changed(masses: Floats) -> int:
    """Return the value whose share changed most, on the scale on which shares have equal noise."""
    roots = np.arcsin(np.sqrt(np.minimum(masses, 1)))
    return int(np.abs(roots[1] - roots[0]).argmax())
