"""Curves as vectors."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sklearn_skd._gaps import GapModel, check_grids_overlap, interpolate, near_observations
from sklearn_skd._parameters import check_count, check_option
from sklearn_skd._typing import Floats

__all__ = ["FunctionalEmbedding"]


class FunctionalEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Map curves to vectors whose Euclidean distance is the curves' L² distance.

    The integral is taken by the trapezoidal rule, so a stretch of the grid counts by its
    length and not by its number of points. Gaps (NaN) are filled from the other curves,
    without the labels, so that a curve with gaps is as variable as one without.

    X has shape (curves, points) or (curves, points, components), or is an ``FDataGrid`` of
    scikit-fda, which brings its own grid.

    Parameters
    ----------
    grid_points : array-like of shape (n_points,), default=None
        Where the curves were observed, in increasing order. None spaces the points evenly
        over [0, 1].
    derivative : int, default=0
        Compare this derivative of the curves, from finite differences. It needs a grid.
    fill : {"model", "interpolate"}, default="model"
        "model" predicts a gap from the rest of the curve, by ridge regression over the
        pooled curves, and adds another curve's error of prediction. "interpolate" draws a
        straight line, and repeats the first and last values: that gives false alarms if
        one group has more gaps. With under 10 curves, or under 3 with gaps, "model" does
        the same. It refuses sets of curves that each have a grid of their own.

    Attributes
    ----------
    grid_points_ : ndarray of shape (n_points,)
    weights_ : ndarray of shape (n_points,)
        The quadrature weights. Each value is multiplied by the root of its weight.
    n_features_in_ : int
        The number of points.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had any.

    Examples
    --------
    >>> grid = np.array([0, 0.1, 0.5, 2])
    >>> zero, three = FunctionalEmbedding(grid).fit_transform([[0, 0, 0, 0], [3, np.nan, 3, 3]])
    >>> round(float(np.sum((three - zero) ** 2)), 6)  # the integral of 3² over [0, 2]
    18.0
    """

    def __init__(
        self, grid_points: ArrayLike | None = None, derivative: int = 0, *, fill: str = "model"
    ) -> None:
        self.grid_points = grid_points
        self.derivative = derivative
        self.fill = fill

    def fit(self, X: Any, y: None = None) -> Self:
        """Check the grid, set the weights, and learn how to fill gaps.

        Parameters
        ----------
        X : array-like or FDataGrid
        y : None
            Ignored.

        Returns
        -------
        self : object
        """
        check_count("derivative", self.derivative, 0)
        check_option("fill", self.fill, ("model", "interpolate"))
        curves, own_grid = self._read(X, reset=True)
        grid = own_grid if self.grid_points is None else self.grid_points
        n_points = curves.shape[1]
        if self.derivative and (grid is None or n_points <= self.derivative):
            raise ValueError(
                f"derivative={self.derivative} needs grid_points, and more points than that; "
                f"X has n_features = {n_points}."
            )
        grid = np.linspace(0, 1, n_points) if grid is None else np.array(grid, dtype=float)
        if grid.shape != (n_points,):
            raise ValueError(
                f"grid_points has shape {grid.shape}, but the curves have {n_points} points."
            )
        steps = np.diff(grid)
        if not (np.isfinite(grid).all() and (steps > 0).all()):
            raise ValueError(
                "grid_points must be finite and strictly increasing. Sort the columns."
            )
        self.grid_points_ = grid
        self.weights_ = np.convolve(steps, [0.5, 0.5]) if len(steps) else np.ones(1)
        self._n_features_out = curves[0].size
        self._check_grid(own_grid)
        components = np.moveaxis(curves, 2, 0)
        if self.fill == "model":
            for component in components:
                check_grids_overlap(component, grid)
        self._models = [GapModel.fit(c, grid) if self.fill == "model" else None for c in components]
        return self

    def transform(self, X: Any) -> Floats:
        """Embed the curves.

        Parameters
        ----------
        X : array-like or FDataGrid

        Returns
        -------
        vectors : ndarray of shape (n_curves, n_points * n_components)
        """
        curves = self.curves(X)
        return (curves * np.sqrt(self.weights_)[:, None]).reshape(len(curves), -1)

    def curves(self, X: Any, *, filled: bool = True) -> Floats:
        """Return the curves that are compared: filled and differentiated, but not weighted.

        Parameters
        ----------
        X : array-like or FDataGrid
        filled : bool, default=True
            False leaves NaN in the gaps. Steps of a curve's own usual length, as on a
            coarser grid, do not count as gaps, and are interpolated.

        Returns
        -------
        curves : ndarray of shape (n_curves, n_points, n_components)
        """
        check_is_fitted(self)
        (curves, own_grid), grid = self._read(X, reset=False), self.grid_points_
        self._check_grid(own_grid)
        if curves[0].size != self._n_features_out:
            raise ValueError("The curves have another number of components than in fit.")
        for values, model in zip(np.moveaxis(curves, 2, 0), self._models, strict=True):
            if not filled:
                near = near_observations(values, grid)
                values[:] = np.where(near, interpolate(values, grid), np.nan)
            else:
                values[:] = model.fill(values) if model else interpolate(values, grid)
        for _ in range(self.derivative):
            curves = np.gradient(curves, grid, axis=1, edge_order=2 if len(grid) > 2 else 1)
        return curves

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _read(self, X: Any, *, reset: bool) -> tuple[Floats, NDArray[Any] | None]:
        """Return a copy of the curves, as (curves, points, components), and their own grid."""
        grid = None
        if hasattr(X, "data_matrix") and hasattr(X, "grid_points"):
            if len(X.grid_points) != 1:
                raise ValueError("The FDataGrid holds surfaces. Only curves are supported.")
            X, grid = X.data_matrix, np.asarray(X.grid_points[0], dtype=float)
        if np.ma.is_masked(X):
            X = np.ma.filled(X.astype(float), np.nan)
        curves = validate_data(
            self,
            X,
            reset=reset,
            dtype=np.float64,
            allow_nd=True,
            ensure_all_finite="allow-nan",
            copy=True,
        )
        if curves.ndim > 3:
            raise ValueError(f"X must be (curves, points[, components]); got shape {curves.shape}.")
        curves = np.atleast_3d(curves)
        if len(empty := np.flatnonzero(np.isnan(curves).all(axis=1).any(axis=1))):
            raise ValueError(f"Curve {empty[0]} has no observed value, only NaN. Drop it.")
        return curves, grid

    def _check_grid(self, grid: Floats | None) -> None:
        if grid is not None and not np.allclose(grid, self.grid_points_, rtol=1e-9, atol=0):
            raise ValueError(
                "The FDataGrid's own grid differs from this transformer's grid_points."
            )
