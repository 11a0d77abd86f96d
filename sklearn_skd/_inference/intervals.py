"""Confidence intervals for a supremum of distances (Theorem 3), and tests of a margin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

MIN_UNITS = 4
_SMALLEST_PVALUE = 1e-15


class ConfidenceInterval(NamedTuple):
    """Bounds for ``distance_``."""

    low: float
    high: float


@dataclass(frozen=True)
class MarginTestResult:
    """The result of ``equivalence_test`` or ``relevance_test``.

    Attributes
    ----------
    pvalue : float
        Small values support the alternative. None is lower than 1e-15.
    distance : float
        The estimated distance.
    margin : float
        The margin that it was compared with.
    alternative : {"less", "greater"}
        Where the alternative puts the distance, relative to the margin.
    """

    pvalue: float
    distance: float
    margin: float
    alternative: str


class Bounds(Protocol):
    """One-sided bounds for the largest of some distances. Each errs with chance ``alpha``."""

    def lower(self, alpha: float) -> float: ...

    def upper(self, alpha: float) -> float: ...


@dataclass(frozen=True)
class Uncertainty:
    """Bounds for the largest distance of all the parts, between two groups."""

    distance: float
    parts: tuple[Bounds, ...]
    n_units: float  #: the independent units of the smaller group
    #: The distance between two rows that have nothing in common. Infinite if it is unknown.
    diameter: float
    bounded: bool  #: whether no distance can be larger than that

    def lower(self, alpha: float) -> float:
        """Return a bound that exceeds the distance with probability at most ``alpha``."""
        # Any part can lift the bound, so they share the error.
        bound = max((part.lower(alpha / len(self.parts)) for part in self.parts), default=0.0)
        # The unseen units of one group may be like those of the other.
        return max(min(bound, self.distance * (1 - unseen_share(alpha, self.n_units))), 0.0)

    def upper(self, alpha: float) -> float:
        """Return a bound that the distance exceeds with probability at most ``alpha``."""
        # It fails only if that of the truly largest part does, so no error is shared.
        bound = max((part.upper(alpha) for part in self.parts), default=0.0)
        # The unseen units may be unlike any other.
        bound = max(bound, self.distance, self.diameter * unseen_share(alpha, self.n_units))
        return min(bound, self.diameter) if self.bounded else bound

    def pvalue(self, margin: float, alternative: str) -> float:
        """Return the smallest level at which the one-sided bound clears the margin."""

        def clearance(deviate: float) -> float:
            alpha = float(ndtr(-deviate))
            return (
                margin - self.upper(alpha) if alternative == "less" else self.lower(alpha) - margin
            )

        limit = -float(ndtri(_SMALLEST_PVALUE))
        if clearance(limit) > 0:
            return _SMALLEST_PVALUE
        if clearance(0) <= 0:  # the estimate itself does not clear it
            return 1.0
        return float(ndtr(-brentq(clearance, 0, limit)))


def unseen_share(alpha: float, n_units: float) -> float:
    """Return the share of a group that all its units miss with chance ``alpha``."""
    return float(1 - alpha ** (1 / n_units))
