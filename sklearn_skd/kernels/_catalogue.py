"""The named kernels: how each is built from the pooled rows and a point of its grid."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import pairwise_distances, pairwise_kernels
from sklearn.metrics.pairwise import additive_chi2_kernel, manhattan_distances

from sklearn_skd._arrays import dense, squared_norms
from sklearn_skd._parameters import check_positive
from sklearn_skd._typing import Floats
from sklearn_skd.kernels._columns import WithSquares
from sklearn_skd.kernels._grids import Scales, ScalesOf, median_gamma
from sklearn_skd.kernels._kernel import ANY_SHAPE, Formula, Kernel
from sklearn_skd.kernels._measures import Inner, Measure, Mollified, Pairwise, Precomputed, Squared
from sklearn_skd.kernels._neighbours import Isolation
from sklearn_skd.kernels._profiles import (
    EnergyPlusLinear,
    Exponential,
    InverseMultiquadric,
    Matern,
    NegativePower,
    Profile,
)
from sklearn_skd.kernels._rows import Pairs, Pool, View
from sklearn_skd.kernels._scores import NormalScores

# In units of the median heuristic's gamma: below the first a kernel sees little but the means,
# and above the second only near neighbours.
_COARSE, _FINE = 0.75, 8
# Rows closer than this share of the median squared distance count as copies of each other.
_ISOLATION_FLOOR = 1e-3
#: Beyond this many varying columns their squares, which take thrice the memory, are not tested.
MAX_SQUARED_COLUMNS = 2**15


@dataclass(frozen=True)
class Setting:
    """What a kernel is built from: the pool, a square of its rows, and a fitted view."""

    pool: Pool
    probe: Pairs
    view: View

    @property
    def centred(self) -> View:
        return self.view.centred(self.pool)

    def scales(self, measure: Measure) -> Scales:
        return self.probe.get(ScalesOf(measure))


def _squared(setting: Setting) -> Squared:
    return Squared(setting.centred)


def _manhattan(setting: Setting) -> Measure:
    return Pairwise(setting.view, manhattan_distances)


def _chi2(setting: Setting) -> Measure:
    return Pairwise(setting.view, additive_chi2_kernel, -1)


def _radial(
    distance: Callable[[Setting], Measure],
    profile: Callable[..., Profile],
    setting: Setting,
    gamma: float | str | None = None,
    step: float | None = None,
    **shape: float,
) -> Kernel:
    measure = distance(setting)
    scales = setting.scales(measure)
    median = scales.median
    if step is not None:
        if gamma is not None:
            raise ValueError("A grid takes either 'gamma' or 'step', not both.")
        gamma = scales.gamma_at(check_positive("step", step, zero=True))
    elif gamma == "median":
        gamma = median_gamma(setting.probe, measure, 2 if distance is _squared else 1)
        median = 1 / gamma
    gamma = check_positive("gamma", gamma)
    relative = gamma * min(median, scales.bulk)
    looks_at = "location" if relative < _COARSE else "location and shape"
    return Kernel(
        "fine structure" if relative > _FINE else looks_at,
        setting.view,
        Formula(measure, profile(gamma, **shape)),
        params={"gamma": gamma, **shape},
        median_gamma=1 / median,
    )


def _rbf(
    setting: Setting, gamma: Any = None, step: float | None = None, smoothing: float = 0.0
) -> Kernel:
    kernel = _radial(_squared, Exponential, setting, gamma, step)
    if not check_positive("smoothing", smoothing, zero=True):
        return kernel
    measure = Mollified(_squared(setting), setting.view, smoothing)
    formula = Formula(measure, Exponential(kernel.params["gamma"]))
    return replace(kernel, formula=formula, params=kernel.params | {"smoothing": smoothing})


def _matern(
    setting: Setting, gamma: Any = None, step: float | None = None, nu: float = 1.5
) -> Kernel:
    nu = check_positive("nu", nu, infinite=True)
    return _radial(_squared, Matern, setting, gamma, step, nu=nu)


def _spread(setting: Setting, gamma: Any = None, step: float | None = None) -> Kernel:
    kernel = _rbf(setting, gamma, step)
    local = kernel.description == "fine structure"
    return replace(kernel, description="local spread" if local else "spread", rank_one=True)


def _energy(setting: Setting, exponent: float = 1.0, metric: Any = "euclidean") -> Kernel:
    if not (isinstance(exponent, Real) and 0 < exponent <= 2):
        raise ValueError(
            f"exponent must lie in (0, 2], where the energy distance is one; got {exponent!r}."
        )
    params: dict[str, Any] = {} if exponent == 1 else {"exponent": exponent}
    if metric in ("euclidean", "l2"):
        formula = Formula(_squared(setting), NegativePower(exponent / 2))
    else:
        params["metric"] = getattr(metric, "__name__", metric)
        formula = Formula(_distance(setting, metric), NegativePower(exponent))
    looks_at = "location" if exponent == 2 else "mainly location"
    return Kernel(looks_at, setting.view, formula, unit=formula, params=params)


def _energy_linear(setting: Setting, ratio: float = 10.0) -> Kernel:
    squared = setting.probe.get(_squared(setting))
    ratio, means = check_positive("ratio", ratio), (np.sqrt(squared).mean(), squared.mean())
    profile = EnergyPlusLinear(1 / (means[0] or 1), ratio / (means[1] or 1))
    formula = Formula(_squared(setting), profile)
    return Kernel("mainly location", setting.view, formula, unit=formula, params={"ratio": ratio})


def _isolation(setting: Setting) -> Kernel:
    measure = _squared(setting)
    summary = Isolation(_ISOLATION_FLOOR * setting.scales(measure).median)
    return Kernel("local spread", setting.view, Formula(measure), rank_one=True, summary=summary)


def _distance(setting: Setting, metric: Any) -> Measure:
    """Return a metric, with what it would otherwise learn again from each block of rows."""
    if metric == "precomputed":
        return Precomputed()
    if metric in ("manhattan", "cityblock", "l1"):
        return _manhattan(setting)
    learnt = {}
    if metric in ("seuclidean", "mahalanobis"):
        rows = dense(setting.pool.view(setting.view))
        variances = rows.var(axis=0, ddof=1)
        variances[variances == 0] = 1
        learnt = {"V": variances}
        if metric == "mahalanobis":
            # Inverting the correlations keeps a column whose scale is far below another's.
            scales = np.sqrt(np.outer(variances, variances))
            learnt = {"VI": np.linalg.pinv(np.cov(rows.T) / scales, hermitian=True) / scales}
    return Pairwise(setting.view, partial(pairwise_distances, metric=metric, **learnt))


def _linear(setting: Setting) -> Kernel:
    formula = Formula(Inner(setting.centred))
    return Kernel("location (the means)", setting.view, formula, unit=formula)


def _rank(setting: Setting) -> Kernel:
    if setting.view.title:
        raise ValueError("'rank' has a view of its own. Use 'linear' with another view.")
    kernel = _linear(Setting(setting.pool, setting.probe, setting.pool.fit(NormalScores())))
    return replace(kernel, description="location (the mean ranks)")


def _columns(setting: Setting, square: float = 0.0) -> Kernel:
    square = check_positive("square", square, zero=True)
    n_columns = setting.pool.view(setting.view).shape[1]
    if not square or (
        n_columns > MAX_SQUARED_COLUMNS and setting.pool.is_wider_than(MAX_SQUARED_COLUMNS)
    ):
        return Kernel("location", setting.view, rank_one=True)
    view = setting.pool.fit(WithSquares(setting.view))
    return Kernel(ANY_SHAPE, view, rank_one=True, square=square)


def _precomputed(setting: Setting, index: int, n_matrices: int) -> Kernel:
    formula = Formula(Precomputed(index, n_matrices))
    check_definite(setting.probe.get(formula.measure), f"The precomputed kernel {index}")
    return Kernel("what the given kernel measures", setting.view, formula, params={"index": index})


def _generic(metric: Any, setting: Setting, **params: Any) -> Kernel:
    """Build any other kernel of ``pairwise_kernels``."""
    # Gaussian-process kernels take no keywords there.
    function = partial(pairwise_kernels, metric=metric, **params)
    if hasattr(metric, "set_params"):
        function = partial(pairwise_kernels, metric=clone(metric).set_params(**params))
    formula = Formula(Pairwise(setting.view, function))
    gram = setting.probe.get(formula.measure)
    check_definite(gram, f"The kernel {metric!r} with {params or 'its default parameters'}")
    bounded = np.allclose(gram.diagonal(), 1) or metric == "cosine"
    looks_at = _GENERIC.get(metric) if isinstance(metric, str) else None
    return Kernel(
        looks_at or "what the given kernel measures",
        setting.view,
        formula,
        unit=None if bounded else (id(metric), setting.view, params.get("degree")),
        params=params,
    )


def check_definite(gram: Floats, subject: str) -> None:
    """Refuse a Gram matrix under which a squared distance can be negative."""
    if not np.isfinite(gram).all():
        raise ValueError(f"{subject} has NaN or infinite values. Rescale the data or the kernel.")
    centred = gram - gram.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    # Allow for entries that were stored in float32, with four digits, or as whole numbers.
    largest = np.abs(gram).max()
    rounding = 1e-4 * np.abs(centred).max() + 1e-6 * largest
    if largest >= 10 and not (gram % 1).any():
        rounding += 1
    centred.flat[:: len(gram) + 1] += rounding * math.sqrt(len(gram)) + 1e-300
    try:
        np.linalg.cholesky(centred)
    except np.linalg.LinAlgError:
        raise ValueError(
            f"{subject} is indefinite: it is not positive semidefinite on these rows, so it "
            "defines no distance. Choose another kernel; for a matrix of distances, use "
            "EnergyTwoSampleTest(metric='precomputed')."
        ) from None


def damping(setting: Setting, smoothing: float) -> float:
    """Return what the mollifier adds to a typical squared distance."""
    if not smoothing:
        return 0.0
    return 2 * smoothing * float(np.median(squared_norms(setting.pool.view(setting.view))))


@dataclass(frozen=True)
class Entry:
    """How to build a kind of kernel, and what is known of it beforehand."""

    build: Callable[..., Kernel]
    parameters: tuple[str, ...] | None = None  #: None: any
    characteristic: bool | None = None

    @property
    def has_bandwidth(self) -> bool:
        return "step" in (self.parameters or ())


_BANDWIDTH = ("gamma", "step")
_POLYNOMIAL = ("gamma", "degree", "coef0")
_GENERIC = {
    "poly": "moments up to its degree",
    "polynomial": "moments up to its degree",
    "cosine": "the rows' mean direction",
    "additive_chi2": "each column's own distribution",
}
CATALOGUE = {
    "rbf": Entry(_rbf, (*_BANDWIDTH, "smoothing"), True),
    "laplacian": Entry(partial(_radial, _manhattan, Exponential), _BANDWIDTH, True),
    "matern": Entry(_matern, (*_BANDWIDTH, "nu"), True),
    "imq": Entry(partial(_radial, _squared, InverseMultiquadric), _BANDWIDTH, True),
    "chi2": Entry(partial(_radial, _chi2, Exponential), _BANDWIDTH, True),
    "energy": Entry(_energy, ("exponent", "metric"), True),
    "energy+linear": Entry(_energy_linear, ("ratio",), True),
    "linear": Entry(_linear, (), False),
    "rank": Entry(_rank, (), False),
    "columns": Entry(_columns, ("square",), False),
    "isolation": Entry(_isolation, (), False),
    "spread": Entry(_spread, _BANDWIDTH, False),
    "precomputed": Entry(_precomputed, ("index", "n_matrices")),
    **{
        name: Entry(partial(_generic, name), _POLYNOMIAL if "poly" in name else (), False)
        for name in _GENERIC
    },
}


def look_up(metric: Any) -> Entry:
    """Return the entry of a name, a callable or a Gaussian-process kernel."""
    if callable(metric):
        return Entry(partial(_generic, metric))
    if isinstance(metric, str) and metric in CATALOGUE:
        return CATALOGUE[metric]
    cause = "is indefinite (not positive semidefinite)" if metric == "sigmoid" else "is unknown"
    raise ValueError(
        f"The kernel {metric!r} {cause}. Use a callable, a KernelFamily or one of "
        f"{sorted(CATALOGUE)}."
    )
