"""Kernels in terms of their values on the anchors: whitened ones, and Nyström's features.

Whitening in a kernel's feature space is that of Fisher's discriminant (Harchaoui, Bach and
Moulines 2007). It uses no label, and the result is still a kernel.
"""

import numpy as np

from sklearn_skd._typing import Floats
from sklearn_skd.kernels._kernel import Kernel
from sklearn_skd.kernels._measures import Inner

# Eigenvalues, or a whole centred matrix, this much smaller than the largest are rounding error.
_ROUNDING = 1e-11


def double_centre(gram: Floats) -> Floats:
    means = gram.mean(axis=0)
    return gram - means - (means - means.mean())[:, None]


def regularised_inverse(gram: Floats, ridge: float) -> tuple[Floats, float]:
    """Return ``(C + a I)⁻¹`` and ``a``, for the doubly centred matrix C; zeros if C is nothing."""
    centred = double_centre(gram)
    trace, diagonal = np.trace(centred), np.einsum("ii->i", centred)
    if not trace > _ROUNDING * len(gram) * np.abs(gram[0]).max():
        return np.zeros_like(gram), 0.0
    shift = ridge * np.vdot(centred, centred) / trace
    diagonal += shift
    # NumPy's routines, not SciPy's: those have threads of their own, which fight with NumPy's.
    try:
        np.linalg.cholesky(centred)
    except np.linalg.LinAlgError:
        raise ValueError(
            "A whitened kernel is not positive semidefinite on these rows. Raise `whiten`, or "
            "choose another kernel."
        ) from None
    return np.linalg.inv(centred), float(shift)


def whiten(gram: Floats, ridge: float) -> None:
    """Replace a Gram matrix by ``n C (C + a I)⁻¹``, in place. The factor n keeps its scale."""
    inverse, shift = regularised_inverse(gram, ridge)
    np.multiply(inverse, -shift * len(gram), out=gram)
    np.einsum("ii->i", gram)[:] += len(gram) * (shift > 0)


def feature_map(kernel: Kernel, gram: Floats) -> Floats:
    """Return W, such that ``k(x, anchors) @ W`` are the features of x, up to a constant.

    ``gram`` holds the kernel's values between the anchors, before any whitening.
    """
    linear = kernel.formula is not None and isinstance(kernel.formula.measure, Inner)
    largest = np.abs(gram).max()
    if kernel.whiten or linear or np.trace(gram) <= 0 or gram.sum() < 0:
        # On differences of rows, the energy's kernel is positive and the linear one has no origin.
        gram = double_centre(gram)
    values, vectors = np.linalg.eigh(gram)
    kept = values > _ROUNDING * max(np.abs(values).max(), largest)
    values, vectors = values[kept], vectors[:, kept]
    if kernel.whiten and kept.any():
        values = values * (values + kernel.whiten * (values @ values) / values.sum()) / len(gram)
    return vectors / np.sqrt(values)
