"""Two groups of curves, and their mean difference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from sklearn_skd._data.design import split_design
from sklearn_skd._data.labels import read_groups, read_study
from sklearn_skd._inference.bands import half_width, observed_mean
from sklearn_skd._inference.intervals import MIN_UNITS
from sklearn_skd._parameters import check_share
from sklearn_skd._typing import Floats, Ints
from sklearn_skd.plot._display import BLUE, GREY, PLAIN, RED, Display, legend, unwrap
from sklearn_skd.preprocessing import FunctionalEmbedding

_MAX_CURVES = 200


class CurvesDisplay(Display):
    """Two groups of curves, and their mean difference within a simultaneous band.

    The means differ wherever the band excludes 0. It covers all the points at once. Gaps are
    not filled: each point uses the curves observed there, and has no band (NaN) unless each
    group has at least 4.

    Parameters
    ----------
    grid_points : ndarray of shape (n_points,)
    groups : dict
        Two names, each with its curves of shape (n_curves, n_points).
    difference, half_width : ndarray of shape (n_points,)
        The second group's mean less the first's, and the band's reach on either side.
    confidence_level : float, default=0.95
    xlabel, ylabel : str, default=""

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 20))
    >>> X[30:, 5] += 3
    >>> display = CurvesDisplay.from_estimator(FunctionalEmbedding(), X, np.repeat([0, 1], 30))
    >>> np.flatnonzero(display.difference > display.half_width)
    array([5])
    """

    def __init__(
        self,
        grid_points: Floats,
        groups: dict[Any, Floats],
        difference: Floats,
        half_width: Floats,
        *,
        confidence_level: float = 0.95,
        xlabel: str = "",
        ylabel: str = "",
    ) -> None:
        self.grid_points, self.groups = grid_points, groups
        self.difference, self.half_width = difference, half_width
        self.confidence_level, self.xlabel, self.ylabel = confidence_level, xlabel, ylabel

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | str,
        *,
        clusters: ArrayLike | str | None = None,
        paired: bool = False,
        component: int = 0,
        confidence_level: float = 0.95,
        xlabel: str = "",
        ylabel: str = "",
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Self:
        """Draw the curves that a test compares.

        Parameters
        ----------
        estimator : FunctionalEmbedding, Pipeline, TwoSampleResult, DifferenceReport or test
            An embedding that comes first gives the grid and takes the derivative.
            Without one, the points are spread evenly over [0, 1].
        X : array-like, data frame or FDataGrid
            The pooled curves.
        y : str or array-like of shape (n_curves,)
            Each curve's group, of two, or the column that holds it. The difference is taken
            from the first category, or else from the first label in sorted order.
        clusters : str or array-like of shape (n_curves,), default=None
            The curves of a cluster are averaged, and count as one.
        paired : bool, default=False
            Whether the i-th curves of the groups belong together.
        component : int, default=0
            The component to draw, for vector-valued curves.
        confidence_level : float, default=0.95
        xlabel, ylabel : str, default=""
        ax : Axes or list of two Axes, default=None

        Returns
        -------
        display : CurvesDisplay
        """
        check_share("confidence_level", confidence_level)
        X, y, design = split_design(X, y, clusters=clusters, paired=paired)
        strata, clusters = design.get("strata"), design.get("clusters")
        first = unwrap(estimator)
        while isinstance(first, Pipeline):
            first = first[0]
        embedding = (
            clone(first) if isinstance(first, FunctionalEmbedding) else FunctionalEmbedding()
        )
        curves = embedding.set_params(fill="interpolate").fit(X).curves(X, filled=False)
        if component not in range(curves.shape[2]):
            raise ValueError(f"component must be below {curves.shape[2]}; got {component!r}.")
        rows = read_study(curves, y, strata, clusters)
        units = np.arange(len(curves)) if rows.clusters is None else rows.clusters
        names, labels = read_groups(y, len(curves))
        samples = [
            _unit_means(curves[member, :, component], units[member])
            for member in labels == np.arange(len(names))[:, None]
        ]
        if len(samples) != 2 or min(map(len, samples)) < MIN_UNITS:
            raise ValueError(
                f"The band needs two groups of at least {MIN_UNITS} curves or clusters; got "
                f"groups of {list(map(len, samples))}. Draw two groups at a time."
            )
        compared = [samples[1] - samples[0]] if paired else samples
        means = [observed_mean(sample) for sample in compared]
        reach = half_width(compared, confidence_level)
        difference = means[0] if paired else means[1] - means[0]
        return cls(
            embedding.grid_points_,
            dict(zip(names, samples, strict=True)),
            np.where(np.isnan(reach), np.nan, difference),
            reach,
            confidence_level=confidence_level,
            xlabel=xlabel,
            ylabel=ylabel,
        ).plot(ax)

    def _n_panels(self) -> int:
        return 2

    def _draw(self, *axes: Axes) -> None:
        (left, right), grid, entries = axes, self.grid_points, []
        for (name, curves), colour, dashes in zip(
            self.groups.items(), (BLUE, RED), ("-", "--"), strict=True
        ):
            some = curves[:: len(curves) // _MAX_CURVES + 1]
            lines = [np.column_stack([grid, curve]) for curve in some]
            left.add_collection(LineCollection(lines, color=colour, alpha=0.15, linewidth=0.6))
            (mean,) = left.plot(grid, observed_mean(curves), dashes, color=colour, lw=2, zorder=3)
            entries.append((mean, name))
        legend(left, entries)
        low, high = self.difference - self.half_width, self.difference + self.half_width
        band = right.fill_between(grid, low, high, color=GREY, alpha=0.25, linewidth=0)
        (line,) = right.plot(grid, self.difference, color="black")
        right.axhline(0, color=GREY, linewidth=0.8)
        title = f"{100 * self.confidence_level:g}% simultaneous band"
        legend(right, [(line, "Mean of {1} less mean of {0}".format(*self.groups)), (band, title)])
        left.set_ylabel(self.ylabel, **PLAIN)
        right.set_ylabel("Difference")
        right.update_datalim([(grid[0], 0), (grid[-1], 0)])  # show where there is no band, too
        right.autoscale_view()
        for ax in axes:
            ax.set_xlabel(self.xlabel, **PLAIN)


def _unit_means(curves: Floats, units: Ints) -> Floats:
    """Average each cluster's curves, at each point over those that were observed there."""
    names, codes = np.unique(units, return_inverse=True)
    sums, counts = np.zeros((2, len(names), curves.shape[1]))
    np.add.at(sums, codes, np.nan_to_num(curves))
    np.add.at(counts, codes, ~np.isnan(curves))
    return sums / np.where(counts, counts, np.nan)
