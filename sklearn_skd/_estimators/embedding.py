"""The units as every kernel sees them: Gram matrices, distances and witnesses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import issparse

from sklearn_skd._engine.centring import u_centre
from sklearn_skd._engine.layout import Layout
from sklearn_skd._estimators.validation import check_memory
from sklearn_skd._estimators.witness import Witness
from sklearn_skd._inference import distance
from sklearn_skd._inference.intervals import MIN_UNITS, GroupSums
from sklearn_skd._typing import Floats, Matrix
from sklearn_skd.kernels import KernelFamily
from sklearn_skd.kernels._kernel import Kernel
from sklearn_skd.kernels._routes import Route, choose_route
from sklearn_skd.kernels._rows import Rows, as_matrix, squared, squared_distances
from sklearn_skd.kernels._views import AsGiven

_RANK_ONE = ("columns", "spread")


class Embedding:
    """Fits the families to the pooled rows, and sums them up over the units.

    ``kernels`` lists those with a full Gram matrix (``centred``), then those of rank one
    (``column_sets``).
    """

    def __init__(
        self,
        X: Matrix,
        families: Sequence[KernelFamily],
        layout: Layout,
        seed: int,
        known_squared: Floats | None = None,
    ) -> None:
        self._layout, labels = layout, layout.labels
        grids = [family._points() for family in families]
        _check_size(families, grids, layout)
        route = choose_route(X, layout, seed)
        if known_squared is not None and route.probe.left is route.pool:
            _reuse_distances(route, X, known_squared)
        kernels = [
            kernel
            for family, points in zip(families, grids, strict=True)
            for kernel in family._build(points, route.pool, route.probe)
        ]
        full = [kernel for kernel in kernels if not kernel.rank_one]
        self.kernels = full + [kernel for kernel in kernels if kernel.rank_one]
        self._route, self.n_full = route, len(full)

        # A rank-one kernel reads the row means of a matrix that is usually there already.
        self._formulas = [kernel.formula for kernel in full if kernel.formula]
        views = []
        for kernel in self.kernels[len(full) :]:
            if kernel.formula is None:
                views.append(kernel.view)
            elif kernel.formula not in self._formulas:
                self._formulas.append(kernel.formula)
        sweep = route.sweep(self._formulas, views)
        centred = u_centre(sweep.grams)
        if not np.isfinite(centred.additive).all():
            raise ValueError(
                "The kernel or metric gives NaN or infinite values on these rows. "
                "Drop the rows on which it is undefined, or choose another."
            )
        row_means, columns = centred.row_means, iter(sweep.columns)
        self.centred = centred[: len(full)]
        self.column_sets = [
            row_means[self._formulas.index(k.formula), :, None] if k.formula else next(columns)
            for k in self.kernels[len(full) :]
        ]

        self._means = means = distance.block_means(self.centred, labels)
        unbiased = self.centred
        if sweep.unbiased is not None:
            unbiased = u_centre(sweep.unbiased[: len(full)])
            means = distance.block_means(unbiased, labels)
        self._squared = distance.squared_distances(means)
        if layout.stratified:
            self._squared = distance.squared_distances_within(
                unbiased.matrices, labels, layout.strata
            )
        self.measuring = _measuring_kernels(full)
        self.group_sums = None
        sizes = np.bincount(labels)
        if (
            self.measuring
            and len(sizes) == 2
            and sizes.min() >= MIN_UNITS
            and not layout.stratified
        ):
            self.group_sums = GroupSums.of([unbiased.matrices[i] for i in self.measuring], labels)

    def distances(self, best_columns: list[int]) -> Floats:
        """Return each kernel's bias-corrected distance, given each set's best column."""
        squares = self._squared
        if best_columns:
            features = np.hstack(list(map(_column, self.column_sets, best_columns)))
            extra = distance.squared_mean_differences(features, self._layout.labels)
            squares = np.concatenate([squares, extra])
        return np.sqrt(np.maximum(squares, 0))

    def witness(self, index: int, column: int, *, precomputed: bool) -> Witness:
        """Return one kernel's witness, with the groups in the order of ``classes_``."""
        kernel, route, layout = self.kernels[index], self._route, self._layout
        order = np.argsort(layout.groups)
        members = layout.labels[:, None] == order
        average = members / members.sum(axis=0)
        if kernel.rank_one:
            feature = _column(self.column_sets[index - self.n_full], column)[:, 0]
            centre = feature.mean()
            slopes = (feature - centre) @ average
            coefficients, offsets = slopes[None], -slopes * (centre + slopes / 2)
            if kernel.formula:
                pooled = np.full((len(feature), 1), 1 / len(feature))
                formula = self._formulas.index(kernel.formula)
                coefficients = route.anchor_weights(formula, pooled) * slopes
        else:
            coefficients = route.anchor_weights(index, average)
            offsets = -self._means[index].diagonal()[order] / 2
        data = route.anchors.data
        if precomputed or kernel.formula is None:
            data = np.empty((len(route.anchors), 0))
        anchors = Rows(data, route.anchors.index)
        return Witness(kernel, anchors, coefficients, offsets, column, issparse(route.pool.data))


def _column(columns: Matrix, index: int) -> Floats:
    return as_matrix(columns[:, index : index + 1], sparse=False)


def _measuring_kernels(kernels: list[Kernel]) -> list[int]:
    """Return the kernels over which ``distance_`` is taken: those without units, if any."""
    pure = [i for i, kernel in enumerate(kernels) if kernel.unit is None]
    plain = [i for i in pure if kernels[i].view._measures_distance]
    return plain or pure or list(range(len(kernels)))


def _check_size(families: Sequence[KernelFamily], grids: list[list], layout: Layout) -> None:
    n_units = len(layout.sizes)
    n_matrices = sum(
        len(points)
        for family, points in zip(families, grids, strict=True)
        if family.metric not in _RANK_ONE
    )
    cure = "Use a smaller grid" if layout.approximation else "Use approximation='auto' or 'bins'"
    # Each matrix in float64, half of it in float32, and the distances that they come from.
    n_bytes = n_units**2 * (12 * n_matrices + 8 * min(len(families) + 1, 5))
    check_memory(n_bytes, f"{n_matrices} kernel(s) on all pairs of {n_units} units", cure)


def _reuse_distances(route: Route, X: Matrix, known: Floats) -> None:
    """Complete the known distances between the first rows of X, and hand them to the route."""
    view = route.pool.fit(AsGiven())._centred(route.pool)
    rows, n_known = Rows(X).view(view), len(known)
    rest = squared_distances(rows[n_known:], rows)
    whole = np.vstack([np.hstack([known, rest[:, :n_known].T]), rest])
    index = np.asarray(route.pool.index)
    route.probe.known[squared, view] = whole[index].take(index, axis=1)
