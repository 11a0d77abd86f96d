"""Bias-corrected kernel distances between the groups, from the bins' Gram matrices."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri

from sklearn_skd._inference.regression import Regression
from sklearn_skd._inference.selection import kept_share
from sklearn_skd._typing import Floats

# The chance that noise alone gives equal groups a distance above 0, once it is shrunk.
_FALSE_READING = 0.15
# The law of a kernel's noise is read from this many bins at most.
_NOISE_BINS = 256
# A chi-square with this many degrees of freedom is as good as normal.
_MAX_DOF = 10_000


def kernel_distance(gram: Floats, regression: Regression, *, shrink: bool) -> float:
    """Return the root of the unbiased squared distance, the largest over pairs of groups.

    With ``shrink``, allow for the noise of that largest one.
    """
    residual = regression.residual_gram(gram)
    products = regression.means(np.ascontiguousarray(regression.means(gram).T))
    squares = _between(products) - _variances(regression, residual.diagonal())
    return _largest(squares, regression, _noise_law(residual, regression) if shrink else None)


def feature_distance(feature: Floats, regression: Regression, *, shrink: bool) -> float:
    """Return the same for the linear kernel on one feature, of shape (bins, 1)."""
    means, noise = regression.means(feature), regression.residuals(feature)[:, 0] ** 2
    squares = (means - means.T) ** 2 - _variances(regression, noise)
    law = float(np.mean(noise * regression.bins.masses)), 1.0
    return _largest(squares, regression, law if shrink else None)


def _between(products: Floats) -> Floats:
    """Turn the groups' inner products into their squared distances."""
    return products.diagonal() + products.diagonal()[:, None] - 2 * products


def _variances(regression: Regression, noise: Floats) -> Floats:
    """Return the variance of each two groups' difference, given that of each bin."""
    if not regression.is_plain:
        return _between(regression.means(regression.weights.T * noise[:, None]))
    own = np.bincount(regression.bins.labels, regression.own_weights**2 * noise)
    variances = np.add.outer(own, own)
    np.fill_diagonal(variances, 0)
    return variances


def _noise_law(residual: Floats, regression: Regression) -> tuple[float, float]:
    """Return the size and the degrees of freedom of a chi-square like the kernel's noise.

    They match the second and third powers of its spectrum, for bins of mass 1.
    """
    bins, some = regression.bins, slice(None, None, -(-len(residual) // _NOISE_BINS))
    # Residuals in a block or a small group add up to 0, so their products are not noise.
    apart = bins.labels[some, None] != bins.labels[some]
    if regression.n_groups == 2:
        apart = ~np.eye(len(apart), dtype=bool)
    if bins.blocks is not None:
        apart &= bins.blocks[some, None] != bins.blocks[some]
    roots, links = np.sqrt(bins.masses[some]), apart.astype(float)
    products = residual[some, some] * links * roots * roots[:, None]
    size = np.sqrt(np.vdot(products, products) / max(links.sum(), 1))
    if not size > 0:
        return 0.0, 1.0
    products /= size
    skew = np.vdot(products @ products, products) / max(np.vdot(links @ links, links), 1)
    return float(size), float(np.clip(skew, _MAX_DOF**-0.5, 1) ** -2)


def _largest(squares: Floats, regression: Regression, law: tuple[float, float] | None) -> float:
    if law is not None and law[0] > 0:
        (size, dof), n_groups = law, len(squares)
        quantile = chdtri(dof, _FALSE_READING / (n_groups * (n_groups - 1) / 2))
        scales = _variances(regression, size / regression.bins.masses)
        ceilings = scales * ((quantile - dof) / np.sqrt(dof))
        clear = squares > ceilings
        squares = squares[clear] * kept_share(squares[clear], ceilings[clear] + 1e-300)
    return float(np.sqrt(squares.max(initial=0)))
