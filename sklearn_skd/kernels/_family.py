"""Families of kernels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from sklearn.base import BaseEstimator

from sklearn_skd._parameters import check_count, check_positive
from sklearn_skd.kernels._catalogue import Entry, Setting, damping, look_up
from sklearn_skd.kernels._grids import LAST_STEP, warn_if_off_scale
from sklearn_skd.kernels._kernel import Kernel
from sklearn_skd.kernels._rows import Pairs, Pool, View
from sklearn_skd.kernels._views import AsGiven, Foreign

RANK_ONE = ("columns", "spread", "isolation")


class KernelFamily(BaseEstimator):
    """A kernel over a grid of its parameters, on a view of the rows.

    Parameters
    ----------
    metric : str, callable or Gaussian-process kernel
        ``"rbf"``, ``"laplacian"``, ``"matern"``, ``"imq"``, ``"energy"``,
        ``"energy+linear"``, ``"rank"``, ``"spread"``, ``"isolation"``, ``"columns"``, or any
        positive semidefinite metric of :func:`~sklearn.metrics.pairwise.pairwise_kernels`.
    param_grid : dict or list of dicts, default=None
        Values to try for each parameter, as in ``GridSearchCV``. A kernel with a bandwidth
        takes ``"gamma"`` (numbers, or ``"median"``) or ``"step"``: places on the automatic
        grid, from 0 (coarse) to 7 (fine). With neither, it takes all eight steps.
        ``"columns"`` takes ``"square"``: how much each column's square counts beside it.
    view : transformer, default=None
        Fitted on the pooled rows without their labels, and applied first.
    weight : float, default=1.0
        Each kernel's weight in the calibrated statistic. Only ratios matter.
    description : str, default=None
        What the family looks at, for the results. None leaves the words to the metric.
    whiten : float, default=None
        Whiten each kernel in its own feature space, as Fisher's discriminant does, so that
        directions of small variance count too. The centred Gram matrix K becomes
        ``K (K + whiten * c * I)⁻¹``, with ``c = ‖K‖² / trace(K)``. Smaller values whiten more.
    max_columns : int, default=None
        A test leaves the family out if more columns of the data than this vary.
    matched_only : bool, default=False
        Whether to leave the family out unless the design is of pairs or other small sets.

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
        whiten: float | None = None,
        max_columns: int | None = None,
        matched_only: bool = False,
    ) -> None:
        self.metric = metric
        self.param_grid = param_grid
        self.view = view
        self.weight = weight
        self.description = description
        self.whiten = whiten
        self.max_columns = max_columns
        self.matched_only = matched_only

    @property
    def is_characteristic(self) -> bool | None:
        """Whether some kernel of the family sees every difference. None if unknown."""
        return any_characteristic(self.expand().characteristic)

    def expand(self) -> Grid:
        """Check the family, and list its kernels' parameters.

        Returns
        -------
        grid : object
            Its ``points`` are the parameters of each kernel.
        """
        metric, points = self.metric, self._points()
        if not isinstance(metric, str):
            metric = getattr(metric, "__name__", type(metric).__name__)
        if self.whiten is not None and metric in RANK_ONE:
            raise ValueError(f"The kernel {metric!r} has rank one, and cannot be whitened.")
        if self.max_columns is not None:
            check_count("max_columns", self.max_columns, 1)
        return Grid(
            metric,
            look_up(self.metric),
            self._view(),
            tuple(points),
            tuple(map(self._is_characteristic, points)),
            check_positive("weight", self.weight),
            self.description,
            None if self.whiten is None else check_positive("whiten", self.whiten),
            self.max_columns,
            bool(self.matched_only),
        )

    def _is_characteristic(self, point: Mapping[str, Any]) -> bool | None:
        facts = [look_up(self.metric).characteristic, self._view().one_to_one]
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


@dataclass(frozen=True)
class Grid:
    """A family, checked and written out point by point."""

    metric: str
    entry: Entry
    view: View
    points: tuple[dict[str, Any], ...]
    characteristic: tuple[bool | None, ...]
    weight: float
    description: str | None
    whiten: float | None
    max_columns: int | None = None
    matched_only: bool = False

    def build(self, pool: Pool, probe: Pairs) -> list[Kernel]:
        """Return the kernels at the grid's points, fitted to the pool."""
        setting, kernels = Setting(pool, probe, pool.fit(self.view)), []
        for point, characteristic in zip(self.points, self.characteristic, strict=True):
            kernel = self.entry.build(setting, **point)
            kernels.append(
                replace(
                    kernel,
                    metric=self.metric,
                    weight=self.weight,
                    description=self.description or kernel.description,
                    is_characteristic=characteristic,
                    whiten=self.whiten,
                    unit=(kernel.formula, self.whiten) if self.whiten else kernel.unit,
                )
            )
        fixed = all(point.get("gamma", "median") != "median" for point in self.points)
        if self.entry.has_bandwidth and fixed:
            self._check_scale(setting, [kernel.params["gamma"] for kernel in kernels])
        return kernels

    def _check_scale(self, setting: Setting, gammas: list[float]) -> None:
        plain = self.entry.build(setting, step=0).formula
        assert plain is not None
        if setting.probe.get(plain.measure).any():
            smoothing = min(point.get("smoothing", 0) for point in self.points)
            warn_if_off_scale(gammas, setting.scales(plain.measure), damping(setting, smoothing))


def any_characteristic(answers: Iterable[bool | None]) -> bool | None:
    """Whether any of these kernels is characteristic. None if that is unknown."""
    distinct = set(answers)
    return True if True in distinct else None if None in distinct else False
