"""L-moments of a weighted sample, and each value's influence on them (Hosking 1990).

An L-moment is an average of the quantile function Q under a weight J: the integral of Q(u) J(u).
A shift of the data changes only the first one, and a change of scale multiplies the others alike,
whatever the skew and the ties. So they keep location, spread and shape apart. The trimmed
versions (Elamir and Seheult 2003) give the ends of the sample no weight, for heavy tails.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Legendre, Polynomial
from numpy.polynomial.polynomial import polyint, polyvander

from sklearn_skd._typing import Floats

MEAN, SCALE, SKEW, TAILS, CENTRE, TRIMMED_SCALE, TRIMMED_SKEW, TRIMMED_TAILS = range(8)
_DEGREE = 5


def _weights() -> Floats:
    """Return the coefficients of each J, as (powers of u, moments), up to a factor each."""
    legendre = [Legendre.basis(r, domain=[0, 1]).convert(kind=Polynomial) for r in range(5)]
    taper = Polynomial([0, 3, -3])  # scaled so that the trimmed centre's weight adds up to 1
    weights = legendre[:4] + [taper * polynomial.deriv() for polynomial in legendre[1:]]
    return np.transpose([np.pad(j.coef, (0, _DEGREE + 1 - len(j.coef))) for j in weights])


_J = _weights()
_INTEGRAL_OF_J = polyint(_J)


@dataclass(frozen=True)
class Estimate:
    """Statistics of one sample, with the influence that each distinct value has on them."""

    values: Floats  #: (statistics,)
    influences: Floats  #: (distinct values, statistics)

    def __getitem__(self, statistics: list[int]) -> Estimate:
        return Estimate(self.values[statistics], self.influences[:, statistics])

    def over(self, other: Estimate) -> Estimate:
        """Return the ratios, with their influences by the delta method."""
        ratios = self.values / other.values
        return Estimate(ratios, (self.influences - ratios * other.influences) / other.values)

    def log(self) -> Estimate:
        return Estimate(np.log(self.values), self.influences / self.values)


def l_moments(support: Floats, masses: Floats) -> Estimate:
    """Return the eight moments of a distribution that has these masses on sorted values."""
    powers, steps = polyvander(np.cumsum(masses)[:-1], _DEGREE + 1), np.diff(support)[:, None]
    # By parts: Q rises by each step at the share of the sample that lies below that step.
    totals = _INTEGRAL_OF_J.sum(axis=0)
    values = support[0] * totals + (steps * (totals - powers @ _INTEGRAL_OF_J)).sum(axis=0)
    influences = np.zeros((len(support), len(values)))
    np.cumsum(steps * (powers[:, :-1] @ _J), axis=0, out=influences[1:])
    return Estimate(values, influences - masses @ influences)


def variance(support: Floats, masses: Floats) -> Estimate:
    squares = (support - masses @ support)[:, None] ** 2
    return Estimate(masses @ squares, squares - masses @ squares)


def quantiles(support: Floats, masses: Floats, shares: Floats | list[float]) -> Floats:
    """Return the least values at or below which these shares of the sample lie."""
    # Sums of equal masses land just beside a share such as 1/2, on either side.
    places = np.searchsorted(np.cumsum(masses), np.asarray(shares) - 1e-9)
    return support[np.minimum(places, len(support) - 1)]


def median(support: Floats, masses: Floats) -> float:
    """Return the median, midway between the two middle values if there are two."""
    return float(quantiles(support, masses, [0.5, 0.5 + 2e-9]).mean())
