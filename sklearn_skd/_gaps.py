"""Filling the gaps in curves, so that a filled curve has the law of an observed one.

A straight line through a gap is smoother than the data, so a test tells a group with many gaps
from one with few. Here a gap is predicted from the rest of its curve by ridge regression over
all the curves, and another curve's leave-one-out error on the same points is added. The
regression needs complete curves, so the two steps alternate, as in chained imputation.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import hypergeom

from sklearn_skd._typing import Floats, Ints

_MIN_CURVES = 10  # fewer cannot support a regression
_MIN_WITH_GAPS = 3  # one or two filled curves cannot set a group apart
_SWEEPS = 8  # of regression and filling; each shrinks what is left of the straight lines
_CANDIDATES, _DONORS = 32, 12  # of so many random curves, so many best observed may lend an error
_TRIAL_GAPS = 12  # the penalty is chosen on this many curves' gaps
_PENALTIES = np.logspace(-5, 1, 7)  # in units of a point's mean sum of squares
_USUAL_STEP = 1.5  # times a curve's median step: one missed visit makes 2, and is a gap
_SEARCHED_POINTS = 500  # separate grids are sought among so many points, which bounds the memory
_BY_CHANCE = 0.02  # grids count as separate below this chance; 4 against 4 curves have 1/70


def check_grids_overlap(curves: Floats, grid: Floats) -> None:
    """Refuse (curves, points) that fall into sets with grids of their own.

    No curve then shows how the points of one grid go with those of the other. Whatever fills
    the gaps leaves the grid's mark on a curve, and a test finds that mark.
    """
    observed, n_curves = ~np.isnan(curves), len(curves)
    counts = observed.sum(axis=0)
    partial = np.flatnonzero((counts >= _MIN_WITH_GAPS) & (counts <= n_curves - _MIN_WITH_GAPS))
    # Points that the same curves have count once. Those that split the curves evenly come first.
    points = partial[np.unique(observed[:, partial], axis=1, return_index=True)[1]]
    points = points[np.argsort(abs(2 * counts[points] - n_curves))[:_SEARCHED_POINTS]]
    has = observed[:, points].astype(float)
    pairs = np.triu_indices(len(points), 1)
    both, first, second = (has.T @ has)[pairs], points[pairs[0]], points[pairs[1]]
    # Half of the curves have one of two points, and hardly any has both.
    apart = np.flatnonzero(
        (both < _MIN_WITH_GAPS) & (2 * (counts[first] + counts[second]) >= n_curves)
    )
    chance = hypergeom.cdf(both[apart], n_curves, counts[first[apart]], counts[second[apart]])
    if len(apart) and chance.min() * len(both) < _BY_CHANCE:  # Bonferroni's bound over the pairs
        pair = apart[chance.argmin()]
        a, b = sorted((first[pair], second[pair]))
        raise ValueError(
            f"The curves lie on separate grids: {counts[a]} have a value at {grid[a]:g} and "
            f"{counts[b]} at {grid[b]:g}, but {both[pair]:g} at both. A test would take the grids "
            "for a difference. Keep only the points that the grids share, or resample smooth "
            "curves onto one grid with scipy's CubicSpline. If a curve's grid has nothing to do "
            'with its group, use FunctionalEmbedding(fill="interpolate").'
        )


def interpolate(curves: Floats, grid: Floats) -> Floats:
    """Return the curves with straight lines through their gaps, and their ends repeated."""
    filled, gaps = curves.copy(), np.isnan(curves)
    for row in np.flatnonzero(gaps.any(axis=1)):
        filled[row] = np.interp(grid, grid[~gaps[row]], curves[row, ~gaps[row]])
    return filled


def near_observations(curves: Floats, grid: Floats) -> NDArray[np.bool_]:
    """Mark each curve's observed points, and those within a step of its own usual length."""
    near = ~np.isnan(curves)
    for row in np.flatnonzero(~near.all(axis=1) & (near.sum(axis=1) > 2)):
        seen = np.flatnonzero(near[row])
        lengths, counts = np.diff(grid[seen]), np.diff(seen)
        usual = lengths <= _USUAL_STEP * np.median(lengths)
        near[row, seen[0] : seen[-1]] |= np.repeat(usual, counts)
    return near


@dataclass(frozen=True)
class Regression:
    """The ridge regression of any points of a curve on all its other points.

    With the centred curves in the rows of C, let P be the inverse of I + C'C / penalty. The
    error in predicting the points m of a curve x is inv(P[m, m]) @ (P @ x)[m]. P is kept as
    I - factor @ factor.T, which is no larger than the data.
    """

    mean: Floats
    factor: Floats  #: (points, rank)
    projected: Floats  #: P @ x for each fitted curve, as (curves, points)
    leverage: Floats  #: of each fitted curve, with all the points as predictors
    penalty: float

    @classmethod
    def for_each_penalty(cls, curves: Floats, penalties: Floats) -> list[Regression]:
        mean = curves.mean(axis=0)
        left, singular, right = np.linalg.svd(curves - mean, full_matrices=False)
        unit = (singular**2).sum() / curves.shape[1] or 1.0
        regressions = []
        for penalty in penalties * unit:
            kept = singular**2 / (singular**2 + penalty)
            projected = (left * singular * (1 - kept)) @ right
            leverage = left**2 @ kept + 1 / len(curves)  # the mean is fitted too
            regressions.append(cls(mean, right.T * kept**0.5, projected, leverage, penalty))
        return regressions

    def left_out_errors(self, rows: Ints, points: Ints) -> Floats:
        """Return fitted curves' errors at these points, each as if the fit had not seen it."""
        projected = self.projected[np.ix_(rows, points)]
        errors = self._solve(points, projected)
        # These points are not among the predictors, so their share of the leverage is taken off.
        leverage = self.leverage[rows] - (projected * errors).sum(axis=1) / self.penalty
        return errors / (1 - leverage[:, None])

    def error(self, curve: Floats, points: Ints) -> Floats:
        """Return a new curve's error at these points."""
        centred = curve - self.mean
        return self._solve(points, centred[points] - self.factor[points] @ (centred @ self.factor))

    def _solve(self, points: Ints, values: Floats) -> Floats:
        """Multiply rows by inv(P[points, points]), through the smaller of two systems."""
        part = self.factor[points]
        if len(points) <= part.shape[1]:
            return np.linalg.solve(np.eye(len(points)) - part @ part.T, values.T).T
        inner = np.eye(part.shape[1]) - part.T @ part  # Woodbury's identity
        return values + (part @ np.linalg.solve(inner, (values @ part).T)).T


@dataclass(frozen=True)
class GapModel:
    """Fills gaps. What a curve gets does not depend on the curves that come with it."""

    grid: Floats
    regression: Regression
    filled: Floats  #: the fitted curves
    gaps: NDArray[np.bool_]  #: where those had gaps
    rows: dict[bytes, int]  #: which of them a curve with gaps is, if any

    @classmethod
    def fit(cls, curves: Floats, grid: Floats) -> GapModel | None:
        """Fit on (curves, points), or return None if straight lines will have to do."""
        if len(curves) < _MIN_CURVES or np.isnan(curves).any(axis=1).sum() < _MIN_WITH_GAPS:
            return None
        # In sorted order, and with a fixed seed, the result depends on the set of curves alone.
        curves, rng = curves[np.lexsort(curves.T)], np.random.default_rng(0)
        gaps, filled = np.isnan(curves), interpolate(curves, grid)
        points: dict[int, Ints] = {
            row: np.flatnonzero(missing) for row, missing in enumerate(gaps) if missing.any()
        }
        trial = [points[row] for row in rng.choice(list(points), _TRIAL_GAPS)]
        for _ in range(_SWEEPS):
            regression = _best_regression(filled, gaps, trial)
            for row, missing in points.items():
                rows = np.array([row, _donor(curves[row], filled, gaps, rng)])
                own, lent = regression.left_out_errors(rows, missing)
                filled[row, missing] += lent - own
        return cls(grid, regression, filled, gaps, {_key(curves[row]): row for row in points})

    def fill(self, curves: Floats) -> Floats:
        filled = interpolate(curves, self.grid)
        for row in np.flatnonzero(np.isnan(curves).any(axis=1)):
            key, missing = _key(curves[row]), np.flatnonzero(np.isnan(curves[row]))
            if key in self.rows:  # the regression has seen it, and would predict it too well
                filled[row] = self.filled[self.rows[key]]
                continue
            rng = np.random.default_rng(zlib.crc32(key))
            donor = _donor(curves[row], self.filled, self.gaps, rng)
            (lent,) = self.regression.left_out_errors(np.array([donor]), missing)
            filled[row, missing] += lent - self.regression.error(filled[row], missing)
        return filled


def _best_regression(filled: Floats, gaps: NDArray[np.bool_], trial: list[Ints]) -> Regression:
    """Choose the penalty that best predicts observed values, where other curves have gaps."""
    rows = np.arange(len(filled))

    def loss(regression: Regression) -> float:
        return sum(
            (regression.left_out_errors(rows, points)[~gaps[:, points]] ** 2).sum()
            for points in trial
        )

    return min(Regression.for_each_penalty(filled, _PENALTIES), key=loss)


def _donor(curve: Floats, filled: Floats, gaps: NDArray[np.bool_], rng: np.random.Generator) -> int:
    """Draw a curve that was observed in this one's gaps, and resembles it elsewhere.

    Resemblance matters where the size of the errors depends on the level, as in skewed data.
    """
    missing, candidates = np.isnan(curve), rng.integers(len(gaps), size=_CANDIDATES)
    unobserved = gaps[np.ix_(candidates, missing)].mean(axis=1)
    donors = candidates[np.argsort(unobserved, kind="stable")[:_DONORS]]
    distances = ((filled[np.ix_(donors, ~missing)] - curve[~missing]) ** 2).sum(axis=1)
    return int(donors[np.where(distances > 0, distances, np.inf).argmin()])  # 0 is the curve itself


def _key(curve: Floats) -> bytes:
    return np.where(np.isnan(curve), np.inf, curve).tobytes()  # NaN has many bit patterns
