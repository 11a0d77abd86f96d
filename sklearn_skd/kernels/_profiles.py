"""Profiles, which turn a measure of pairs into a kernel. Each writes into ``out``."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import gammaln, kve

from sklearn_skd._typing import Floats

Profile = Callable[[Floats, Floats], None]

# exp is many times slower where its result underflows.
_LOWEST_EXPONENT = -700.0
_MATERN_POLYNOMIALS = {0.5: [1.0], 1.5: [1.0, 1.0], 2.5: [1.0, 1.0, 1 / 3]}


def identity(values: Floats, out: Floats) -> None:
    out[:] = values


@dataclass(frozen=True)
class Exponential:
    gamma: float

    def __call__(self, values: Floats, out: Floats) -> None:
        np.multiply(values, -self.gamma, out=out)
        np.exp(np.maximum(out, _LOWEST_EXPONENT, out=out), out=out)


@dataclass(frozen=True)
class InverseMultiquadric:
    gamma: float

    def __call__(self, values: Floats, out: Floats) -> None:
        np.multiply(values, self.gamma, out=out)
        out += 1
        np.reciprocal(np.sqrt(out, out=out), out=out)


@dataclass(frozen=True)
class Matern:
    """scikit-learn's Matern with length scale 1 / sqrt(2 gamma), which tends to rbf(gamma)."""

    gamma: float
    nu: float

    def __call__(self, values: Floats, out: Floats) -> None:
        nu = self.nu
        if nu == math.inf:
            return Exponential(self.gamma)(values, out)
        radius = np.sqrt(values * (4 * nu * self.gamma))
        Exponential(1.0)(radius, out)
        if nu in _MATERN_POLYNOMIALS:
            out *= polyval(radius, _MATERN_POLYNOMIALS[nu])
        else:
            radius = np.clip(radius, 1e-12, -_LOWEST_EXPONENT)
            factor = nu * np.log(radius / 2) + np.log(2 * kve(nu, radius)) - gammaln(nu)
            out *= np.exp(np.where(np.isfinite(factor), factor, radius))


@dataclass(frozen=True)
class EnergyPlusLinear:
    """Of squared distances: the energy's kernel and the linear one, each times a factor."""

    energy: float
    linear: float

    def __call__(self, values: Floats, out: Floats) -> None:
        np.sqrt(values, out=out)
        out *= -self.energy
        out -= self.linear * values


@dataclass(frozen=True)
class NegativePower:
    exponent: float

    def __call__(self, values: Floats, out: Floats) -> None:
        if self.exponent == 0.5:
            values = np.sqrt(values, out=out)
        elif self.exponent != 1:
            values = np.power(values, self.exponent, out=out)
        np.negative(values, out=out)
