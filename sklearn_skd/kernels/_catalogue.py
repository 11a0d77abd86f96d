"""The named kernels: how each is built from the pooled rows and a point of its grid."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import pairwise_distances, pairwise_kernels
from sklearn.metrics.pairwise import additive_chi2_kernel, manhattan_distances

from sklearn_skd._engine.order import squared_norms
from sklearn_skd._parameters import check_positive
from sklearn_skd._typing import Floats
from sklearn_skd.kernels import _formulas as formulas
from sklearn_skd.kernels._grids import Scales, median_gamma, typical_scales
from sklearn_skd.kernels._kernel import Formula, Kernel
from sklearn_skd.kernels._rows import Pairs, Pool, View, squared
from sklearn_skd.kernels._scores import NormalScores


@dataclass(frozen=True)
class Setting:
    """What a kernel is built from: the pool, a square of its rows, and a fitted view."""

    pool: Pool
    probe: Pairs
    view: View

    @property
    def centred(self) -> View:
        return self.view._centred(self.pool)

    def scales(self, measure: tuple[Any, ...]) -> Scales:
        return self.probe.get(typical_scales, measure)


def _squared(setting: Setting) -> tuple[Any, ...]:
    return squared, setting.centred


def _manhattan(setting: Setting) -> tuple[Any, ...]:
    return formulas.pairwise, setting.view, manhattan_distances, 1


def _chi2(setting: Setting) -> tuple[Any, ...]:
    return formulas.pairwise, setting.view, additive_chi2_kernel, -1


def _radial(
    setting: Setting,
    distance: Callable[[Setting], tuple[Any, ...]],
    profile: Callable[..., None],
    gamma: float | str | None,
    step: float | None,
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
    looks_at = "location" if relative < 0.75 else "location and shape"
    return Kernel(
        "fine structure" if relative > 8 else looks_at,
        setting.view,
        Formula(measure, (profile, gamma, *shape.values())),
        params={"gamma": gamma, **shape},
        median_gamma=1 / median,
    )


def _rbf(
    setting: Setting, gamma: Any = None, step: float | None = None, smoothing: float = 0.0
) -> Kernel:
    kernel = _radial(setting, _squared, formulas.exponential, gamma, step)
    if check_positive("smoothing", smoothing, zero=True):
        measure = formulas.mollified, setting.view, setting.centred, smoothing
        kernel.formula = Formula(measure, (formulas.exponential, kernel.params["gamma"]))
        kernel.params["smoothing"] = smoothing
    return kernel


def _plain_radial(
    distance: Any, profile: Any, setting: Setting, gamma: Any = None, step: float | None = None
) -> Kernel:
    return _radial(setting, distance, profile, gamma, step)


def _matern(
    setting: Setting, gamma: Any = None, step: float | None = None, nu: float = 1.5
) -> Kernel:
    nu = check_positive("nu", nu, infinite=True)
    return _radial(setting, _squared, formulas.matern, gamma, step, nu=nu)


def _spread(setting: Setting, gamma: Any = None, step: float | None = None) -> Kernel:
    kernel = _rbf(setting, gamma, step)
    local = kernel.description == "fine structure"
    kernel.description, kernel.rank_one = "local spread" if local else "spread", True
    return kernel


def _energy(setting: Setting, exponent: float = 1.0, metric: Any = "euclidean") -> Kernel:
    if not (isinstance(exponent, Real) and 0 < exponent <= 2):
        raise ValueError(
            f"exponent must lie in (0, 2], where the energy distance is one; got {exponent!r}."
        )
    power, params = exponent, {} if exponent == 1 else {"exponent": exponent}
    if metric in ("euclidean", "l2"):
        measure, power = _squared(setting), exponent / 2
    else:
        params["metric"] = getattr(metric, "__name__", metric)
        function = partial(pairwise_distances, metric=metric, **_metric_params(setting, metric))
        measure = formulas.pairwise, setting.view, function, 1
        if metric == "precomputed":
            measure = formulas.precomputed, 0, 1
    formula = Formula(measure, (formulas.negative_power, power))
    looks_at = "location" if exponent == 2 else "mainly location"
    return Kernel(looks_at, setting.view, formula, unit=formula, params=params)


def _metric_params(setting: Setting, metric: Any) -> dict[str, Floats]:
    """Freeze what a metric would otherwise learn again from each block of rows."""
    if metric == "seuclidean":
        return {"V": setting.pool.view(setting.view).var(axis=0, ddof=1)}
    if metric == "mahalanobis":
        return {"VI": np.linalg.pinv(np.atleast_2d(np.cov(setting.pool.view(setting.view).T)))}
    return {}


def _linear(setting: Setting) -> Kernel:
    formula = Formula((formulas.inner, setting.centred), (formulas.identity,))
    return Kernel("location (the means)", setting.view, formula, unit=formula)


def _rank(setting: Setting) -> Kernel:
    if setting.view._title:
        raise ValueError("'rank' has a view of its own. Use 'linear' with another view.")
    kernel = _linear(Setting(setting.pool, setting.probe, setting.pool.fit(NormalScores())))
    kernel.description = "location (the mean ranks)"
    return kernel


def _columns(setting: Setting) -> Kernel:
    return Kernel("location", setting.view, rank_one=True)


def _precomputed(setting: Setting, index: int, n_matrices: int) -> Kernel:
    formula = Formula((formulas.precomputed, index, n_matrices), (formulas.identity,))
    check_definite(setting.probe.get(*formula.measure), f"The precomputed kernel {index}")
    return Kernel("what the given kernel measures", setting.view, formula, params={"index": index})


def _generic(metric: Any, setting: Setting, **params: Any) -> Kernel:
    """Build any other kernel of ``pairwise_kernels``."""
    # Gaussian-process kernels take no keywords there.
    function = partial(pairwise_kernels, metric=metric, **params)
    if hasattr(metric, "set_params"):
        function = partial(pairwise_kernels, metric=clone(metric).set_params(**params))
    formula = Formula((formulas.pairwise, setting.view, function, 1), (formulas.identity,))
    gram = setting.probe.get(*formula.measure)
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
    "laplacian": Entry(partial(_plain_radial, _manhattan, formulas.exponential), _BANDWIDTH, True),
    "matern": Entry(_matern, (*_BANDWIDTH, "nu"), True),
    "imq": Entry(partial(_plain_radial, _squared, formulas.inverse_multiquadric), _BANDWIDTH, True),
    "chi2": Entry(partial(_plain_radial, _chi2, formulas.exponential), _BANDWIDTH, True),
    "energy": Entry(_energy, ("exponent", "metric"), True),
    "linear": Entry(_linear, (), False),
    "rank": Entry(_rank, (), False),
    "columns": Entry(_columns, (), False),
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
