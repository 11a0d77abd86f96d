"""Which kinds of change a column of numbers shows, once it is known to differ.

A test of equal distributions reacts to every kind of change, so it cannot name one. Each
statistic here stays as it is under the other kinds, and has a standard error that allows for them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from sklearn_skd._report import lmoments as lm
from sklearn_skd._report.finding import Kind
from sklearn_skd._report.sides import Sides, two_sided
from sklearn_skd._report.variables import Variable, midranks
from sklearn_skd._typing import Floats

#: The statistics that a column's kinds are chosen from: 2 of location, 2 of spread, 4 of shape.
N_STATISTICS = 8
# If the mean lies more trimmed scales than this from the centre, outliers have put it there.
_MAX_LEAN = 2.0
# Values are wild beyond this many times the range of the middle 90%: 18 deviations, if normal.
_FENCE = 5
# A shape's standard error is too small by about 1 + this / units, in variance, with heavy tails.
_SHAPE_UNITS = 12
# Shape leads only if its z-score is this many times the others': it says the least to a reader.
_SHAPE_HANDICAP = 1.5
# A fill value is this many times as common as any value on the other side; or else its z-score
# is this many times that of any change in the remaining values.
_TOWERS, _EXPLAINS = 3.0, 1.5
# The end of a scale is a fill value only if one side holds it less often than this.
_BOUND_SHARE = 0.05
# The best of a few z-scores is taken for noise below this.
_NOISE = 2.7
# One side is higher throughout if this share of the area between the two distribution functions
# lies on one side. Shape then counts for half of the shift at most.
_ORDERED = 0.8
# Where only the upper halves move, as with rare counts, location and spread tie. Location leads.
_TIE_BREAK = 0.999


@dataclass(frozen=True)
class Change:
    """The evidence for one kind of change."""

    kind: Kind
    zscore: float  #: above 0 if side 1 has more of it
    size: float  #: on a scale that a column's kinds share
    #: For location, whether the means show it. For shape, whether it is the skew, not the tails.
    plain: bool = True

    @property
    def claim(self) -> float:
        """Its claim to be the column's kind. Shape is the best of more tries, and says less."""
        return abs(self.zscore) / (_SHAPE_HANDICAP if self.kind == "shape" else 1)


def diagnose(variable: Variable, sides: Sides) -> list[Change]:
    """Return the evidence for a change of location, of spread and of shape."""
    masses = sides.masses(variable)
    held = np.count_nonzero(masses, axis=1)
    if not held.all():
        return []
    # Centred and scaled, so that no digits are lost and no square overflows.
    support = variable.support - lm.median(variable.support, masses.mean(axis=0))
    support = support / (masses.mean(axis=0) @ np.abs(support) or 1)
    fenced = [fence(support, own) for own in masses]
    moments = list(map(lm.l_moments, fenced, masses))

    def zscores(estimates: list[lm.Estimate]) -> Floats:
        influences = np.stack([estimate.influences for estimate in estimates])
        values = np.stack([estimate.values for estimate in estimates])
        own = influences[sides.side, variable.codes]
        return sides.zscores(sides.pseudo_values(values, own, variable.known))

    if np.count_nonzero(masses.sum(axis=0)) <= 2:  # one share says all there is to say
        return [Change("location", zscores([m[[lm.MEAN]] for m in moments])[0], 1.0)]
    lean = _lean(moments, masses, sides) if held.min() > 1 else 0.0
    variances = map(lm.variance, fenced, masses)
    statistics = partial(_statistics, lean=lean, varies=held.min() > 1)
    z = zscores(list(map(statistics, moments, variances)))
    (z_mean, z_robust), z_spreads, z_shapes = z[:2], z[2:5], z[5:]

    z_shapes /= np.sqrt(1 + _SHAPE_UNITS / sides.count_units(variable.known).min())
    z_shape = _strongest(z_shapes)
    z_spread = _strongest(z_spreads[:2])
    if abs(z_shape) > max(_NOISE, abs(z_spread) / _SHAPE_HANDICAP):
        # Two shapes can each be the wider by some measure. Then all the measures must agree.
        agree = (np.sign(z_spreads) == np.sign(z_spread)).all()
        z_spread = z_spreads[np.abs(z_spreads).argmin()] if agree else 0.0
    # The robust estimate of the mean assumes one shape, so it counts only where it leads.
    robust = abs(z_robust) > max(abs(z_mean), abs(z_spread), abs(z_shape))
    z_location = z_robust if robust else z_mean
    shift, moved = np.diff([own.values[[lm.MEAN, lm.CENTRE]] for own in moments], axis=0)[0]
    # The means are quoted if they show the change, and are not the work of a few far values.
    plain = z_mean * z_location >= z_location**2 / 2
    plain &= abs((masses[1] - masses[0]) @ support - shift) <= abs(shift) / 2

    # The mean moves by the average of its two halves' moves, and the mean deviation by half their
    # difference. So location is the larger if the halves move together, and spread if apart.
    deviations = [
        own @ np.abs(x - lm.median(x, own)) for x, own in zip(fenced, masses, strict=True)
    ]
    location = Change("location", z_location, abs(moved if robust and not plain else shift), plain)
    spread = Change("spread", z_spread, _TIE_BREAK * abs(deviations[1] - deviations[0]))
    # Shape has no size in the column's unit, so it gets one in proportion to its z-score.
    stronger = max(location, spread, key=lambda change: abs(change.zscore))
    size = stronger.size * abs(z_shape) / max(_SHAPE_HANDICAP * abs(stronger.zscore), 1)
    areas = np.cumsum(masses[1] - masses[0])[:-1] * np.diff(support)
    if abs(areas.sum()) >= _ORDERED * np.abs(areas).sum():
        size = min(size, location.size / 2)
    skewed = abs(_strongest(z_shapes[:2])) >= abs(z_shape)
    return [location, spread, Change("shape", z_shape, size, skewed)]


def fence(support: Floats, masses: Floats) -> Floats:
    """Pull in one side's wild values, such as a code for a gap, which would drown all the others.

    The fences move with a shift or a stretch of the side, so they make neither look like the other.
    """
    if masses.max() > 1 / 2:
        return support
    low, high = lm.quantiles(support, masses, [0.05, 0.95])
    return np.clip(support, low - _FENCE * (high - low), high + _FENCE * (high - low))


def _lean(moments: list[lm.Estimate], masses: Floats, sides: Sides) -> float:
    """Return how many trimmed scales the mean lies above the trimmed centre, on both sides."""
    values = np.array([own.values for own in moments])
    leans = (values[:, lm.MEAN] - values[:, lm.CENTRE]) / values[:, lm.TRIMMED_SCALE]
    lean = float(np.average(leans, weights=np.bincount(sides.side)))
    # Where most rows hold one value, such as 0, the others are the data and no outliers.
    return lean if abs(lean) <= _MAX_LEAN or masses.max() > 1 / 2 else 0.0


def _statistics(
    moments: lm.Estimate, variance: lm.Estimate, lean: float, *, varies: bool
) -> lm.Estimate:
    """Return 2 estimates of the mean, 3 of spread and, unless a side is constant, 4 of shape."""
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
    zscore = abs(sides.zscore(variable.indicators(np.array([code]))[:, 0]))
    rest = variable.without(code)
    ranks = midranks(rest.counts) - 0.5
    runner_up = np.arange(len(ranks)) == _most_changed(sides.masses(rest))
    others = [abs(sides.zscore(rest.per_row(f))) for f in (ranks, np.abs(ranks), runner_up)]
    if _is_bound(variable.support[present], variable.support[code]):
        # Fewer zeros among larger counts are a change of location.
        stands_out = masses[lower, code] < _BOUND_SHARE and max(others) < _NOISE
    else:
        towers = masses[higher, code] >= _TOWERS * masses[lower].max()
        stands_out = towers or zscore >= _EXPLAINS * max(others)
    return (code, two_sided(zscore, int(repeated.sum()))) if stands_out else None


def _is_bound(support: Floats, value: float) -> bool:
    """Whether a value ends a scale of whole steps, as 0 does for counts and -999 does not."""
    steps = np.diff(support)
    step = steps[0] if value == support[0] else steps[-1] if value == support[-1] else np.inf
    return bool(np.isclose(step, steps.min(), atol=0))


def _most_changed(masses: Floats) -> int:
    """Return the value whose share changed most, on the scale on which shares have equal noise."""
    roots = np.arcsin(np.sqrt(np.minimum(masses, 1)))
    return int(np.abs(roots[1] - roots[0]).argmax())
