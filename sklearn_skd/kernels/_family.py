"""Families of kernels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Sized
from itertools import product
from typing import Any

from sklearn.base import BaseEstimator

from sklearn_skd._parameters import check_positive
from sklearn_skd.kernels._catalogue import Setting, damping, look_up
from sklearn_skd.kernels._grids import LAST_STEP, warn_if_off_scale
from sklearn_skd.kernels._kernel import Kernel
from sklearn_skd.kernels._rows import Pairs, Pool, View
from sklearn_skd.kernels._views import AsGiven, Foreign


class KernelFamily(BaseEstimator):
    """A kernel over a grid of its parameters, on a view of the rows.

    Parameters
    ----------
    metric : str, callable or Gaussian-process kernel
        ``"rbf"``, ``"laplacian"``, ``"matern"``, ``"imq"``, ``"energy"``, ``"rank"``,
        ``"spread"``, ``"columns"``, or any positive semidefinite metric of
        :func:`~sklearn.metrics.pairwise.pairwise_kernels`.
    param_grid : dict or list of dicts, default=None
        Values to try for each parameter, as in ``GridSearchCV``. A kernel with a bandwidth
        takes ``"gamma"`` (numbers, or ``"median"``) or ``"step"``: places on the automatic
        grid, from 0 (coarse) to 7 (fine). With neither, it takes all eight steps.
    view : transformer, default=None
        Fitted on the pooled rows without their labels, and applied first.
    weight : float, default=1.0
        Each kernel's weight in the calibrated supremum. Only ratios matter.
    description : str, default=None
        What the family looks at, for the results. None leaves the words to the metric.

    Examples
    --------
    >>> family = KernelFamily("matern", {"nu": [0.5, 2.5], "gamma": [0.1, 1.0]})
    >>> family.is_characteristic, KernelFamily("linear").is_characteristic
    (True, False)
    """

    def __init__(
        self,
        metric: Any,
        param_grid: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        *,
        view: Any = None,
        weight: float = 1.0,
        description: str | None = None,
    ) -> None:
        self.metric = metric
        self.param_grid = param_grid
        self.view = view
        self.weight = weight
        self.description = description

    @property
    def is_characteristic(self) -> bool | None:
        """Whether some kernel of the family sees every difference. None if unknown."""
        answers = {self._is_characteristic(point) for point in self._points()}
        return True if True in answers else None if None in answers else False

    def _is_characteristic(self, point: Mapping[str, Any]) -> bool | None:
        facts = [look_up(self.metric).characteristic, self._view()._one_to_one]
        if self.metric == "energy":
            euclidean = point.get("metric", "euclidean") in ("euclidean", "l2")
            facts.append(point.get("exponent", 1) != 2 if euclidean else None)
        return False if False in facts else None if None in facts else True

    def _view(self) -> View:
        if self.view is None:
            return AsGiven()
        if isinstance(self.view, View):
            return self.view
        if not hasattr(self.view, "transform"):
            raise ValueError(
                f"view must be a transformer, with a transform method; got {self.view!r}."
            )
        return Foreign(self.view)

    def _points(self) -> list[dict[str, Any]]:
        """Return the points of the grid."""
        entry, points = look_up(self.metric), []
        grids = self.param_grid or {}
        for given in [grids] if isinstance(grids, Mapping) else grids:
            if not isinstance(given, Mapping):
                raise ValueError(f"param_grid must be a dict of lists; got {self.param_grid!r}.")
            grid = dict(given)
            if entry.parameters is not None and (unknown := set(grid) - set(entry.parameters)):
                raise ValueError(
                    f"The kernel {self.metric!r} has no parameter {sorted(unknown)}. "
                    f"It takes {list(entry.parameters) or 'none'}."
                )
            if entry.has_bandwidth and not {"gamma", "step"} & set(grid):
                grid["step"] = range(LAST_STEP + 1)
            for name, values in grid.items():
                if isinstance(values, str) or not isinstance(values, Sized) or not len(values):
                    raise ValueError(
                        f"The grid of {name!r} must be a list with at least one value."
                    )
            points += [dict(zip(grid, point, strict=True)) for point in product(*grid.values())]
        return points

    def _build(self, points: list[dict[str, Any]], pool: Pool, probe: Pairs) -> list[Kernel]:
        """Return the kernels at these points, fitted to the pool."""
        entry, weight = look_up(self.metric), check_positive("weight", self.weight)
        setting = Setting(pool, probe, pool.fit(self._view()))
        kernels = [entry.build(setting, **point) for point in points]
        metric = self.metric
        if not isinstance(metric, str):
            metric = getattr(metric, "__name__", type(metric).__name__)
        for kernel, point in zip(kernels, points, strict=True):
            kernel.metric, kernel.weight = metric, weight
            kernel.description = self.description or kernel.description
            kernel.is_characteristic = self._is_characteristic(point)
        if entry.has_bandwidth and all(p.get("gamma", "median") != "median" for p in points):
            plain = entry.build(setting, step=0).formula
            assert plain is not None
            if probe.get(*plain.measure).any():
                warn_if_off_scale(
                    [kernel.params["gamma"] for kernel in kernels],
                    setting.scales(plain.measure),
                    damping(setting, min(point.get("smoothing", 0) for point in points)),
                )
        return kernels
