"""Measures of pairs of rows, and the profiles that turn them into kernels."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import gammaln, kve

from sklearn_skd._engine.order import squared_norms
from sklearn_skd._typing import Floats
from sklearn_skd.kernels._rows import Pairs, View, inner_products, squared

# exp is many times slower where its result underflows.
_LOWEST_EXPONENT = -700.0
_MATERN_POLYNOMIALS = {0.5: [1.0], 1.5: [1.0, 1.0], 2.5: [1.0, 1.0, 1 / 3]}


def inner(pairs: Pairs, view: View) -> Floats:
    return inner_products(pairs.left.view(view), pairs.right.view(view))


def mollified(pairs: Pairs, view: View, centred: View, smoothing: float) -> Floats:
    left, right = (smoothing * squared_norms(rows.view(view)) for rows in (pairs.left, pairs.right))
    total = pairs.get(squared, centred) + right
    total += left[:, None]
    return total


def pairwise(pairs: Pairs, view: View, function: Callable[..., Floats], sign: int) -> Floats:
    """Call one of scikit-learn's pairwise functions."""
    right = None if pairs.left is pairs.right else pairs.right.view(view)
    return sign * np.asarray(function(pairs.left.view(view), right), dtype=float)


def precomputed(pairs: Pairs, index: int, n_matrices: int) -> Floats:
    """Look up one of the matrices whose entries are interleaved along each row."""
    return pairs.left.data[:, index::n_matrices].take(pairs.right.index, axis=1)


def identity(values: Floats, out: Floats) -> None:
    out[:] = values


def exponential(values: Floats, out: Floats, gamma: float) -> None:
    np.multiply(values, -gamma, out=out)
    np.exp(np.maximum(out, _LOWEST_EXPONENT, out=out), out=out)


def inverse_multiquadric(values: Floats, out: Floats, gamma: float) -> None:
    np.multiply(values, gamma, out=out)
    out += 1
    np.reciprocal(np.sqrt(out, out=out), out=out)


def matern(values: Floats, out: Floats, gamma: float, nu: float) -> None:
    """scikit-learn's Matern with length scale 1 / sqrt(2 gamma), which tends to rbf(gamma)."""
    if nu == math.inf:
        return exponential(values, out, gamma)
    radius = np.sqrt(values * (4 * nu * gamma))
    exponential(radius, out, 1.0)
    if nu in _MATERN_POLYNOMIALS:
        out *= polyval(radius, _MATERN_POLYNOMIALS[nu])
    else:
        radius = np.clip(radius, 1e-12, -_LOWEST_EXPONENT)
        factor = nu * np.log(radius / 2) + np.log(2 * kve(nu, radius)) - gammaln(nu)
        out *= np.exp(np.where(np.isfinite(factor), factor, radius))


def negative_power(values: Floats, out: Floats, exponent: float) -> None:
    if exponent == 0.5:
        np.negative(np.sqrt(values, out=out), out=out)
    else:
        np.negative(values if exponent == 1 else np.power(values, exponent, out=out), out=out)
