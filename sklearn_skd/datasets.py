"""The four models of the paper's section 4.

Each function is a sampler for :func:`~sklearn_skd.estimate_power`: it takes a source of
randomness and a number of rows per group, and returns two samples.
"""

from __future__ import annotations

import math

import numpy as np

from sklearn_skd._estimators.docstrings import fill
from sklearn_skd._parameters import check_count, check_positive
from sklearn_skd._seeds import draw_seed
from sklearn_skd._typing import Floats, Seed

__all__ = ["make_equicorrelated", "make_scaled_noise", "make_shifted_curves", "make_shifted_noise"]

_document = fill(
    parameters="""\
random_state : int, Generator or RandomState, default=None
n_samples : int, default=250
    Rows in each sample.
n_features : int, default=205
    Columns.""",
    returns="first, second : ndarray of shape (n_samples, n_features)",
)


@_document
def make_shifted_noise(
    random_state: Seed = None, n_samples: int = 250, *, n_features: int = 205, shift: float = 0.02
) -> tuple[Floats, Floats]:
    """Draw Model 1.1: white noise, against white noise with every column shifted.

    Parameters
    ----------
    {parameters}
    shift : float, default=0.02
        The paper's μ.

    Returns
    -------
    {returns}

    Examples
    --------
    >>> first, second = make_shifted_noise(0, 30, n_features=5)
    >>> second.shape
    (30, 5)
    """
    first, second = _noise(random_state, n_samples, n_features)
    return first, second + shift


@_document
def make_shifted_curves(
    random_state: Seed = None, n_samples: int = 250, *, n_features: int = 205, shift: float = 0.2
) -> tuple[Floats, Floats]:
    """Draw Model 1.2: a Gaussian process, against the same with a constant added.

    The covariance is ``exp(-|s - t| / 2)``, on an even grid over [0, 1]. The paper compares
    these curves in L², as :class:`~sklearn_skd.FunctionalEmbedding` does.

    Parameters
    ----------
    {parameters}
    shift : float, default=0.2
        The paper's μ.

    Returns
    -------
    {returns}
    """
    curves = _noise(random_state, n_samples, n_features)
    memory = math.exp(-0.5 / max(1, n_features - 1))
    curves[..., 1:] *= math.sqrt(1 - memory**2)
    for point in range(1, n_features):
        curves[..., point] += memory * curves[..., point - 1]
    return curves[0], curves[1] + shift


@_document
def make_scaled_noise(
    random_state: Seed = None,
    n_samples: int = 250,
    *,
    n_features: int = 205,
    variance: float = 10**0.02,
) -> tuple[Floats, Floats]:
    """Draw Model 2.1: white noise, against white noise of another variance.

    Parameters
    ----------
    {parameters}
    variance : float, default=10**0.02
        The paper's σ².

    Returns
    -------
    {returns}
    """
    first, second = _noise(random_state, n_samples, n_features)
    return first, second * math.sqrt(check_positive("variance", variance))


@_document
def make_equicorrelated(
    random_state: Seed = None,
    n_samples: int = 250,
    *,
    n_features: int = 205,
    correlation: float = 0.05,
) -> tuple[Floats, Floats]:
    """Draw Model 2.2: white noise, against columns that all have one correlation.

    Parameters
    ----------
    {parameters}
    correlation : float, default=0.05
        The paper's ρ, in [0, 1].

    Returns
    -------
    {returns}
    """
    if check_positive("correlation", correlation, zero=True) > 1:
        raise ValueError(f"correlation must lie in [0, 1]; got {correlation!r}.")
    first, second = _noise(random_state, n_samples, n_features)
    # The covariance has one eigenvalue along the diagonal, and another across it.
    along, across = math.sqrt(1 + (n_features - 1) * correlation), math.sqrt(1 - correlation)
    return first, across * second + (along - across) * second.mean(axis=1, keepdims=True)


def _noise(random_state: Seed, n_samples: int, n_features: int) -> Floats:
    check_count("n_samples", n_samples, 1)
    check_count("n_features", n_features, 1)
    rng = np.random.default_rng(draw_seed(random_state))
    return rng.standard_normal((2, n_samples, n_features))
