"""The witness function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import get_tags

from sklearn_skd._data.design import split_design
from sklearn_skd._data.frames import (
    as_frame,
    as_named_matrix,
    count_rows,
    row_index,
    select,
    to_frame,
)
from sklearn_skd._data.labels import encode, group_name
from sklearn_skd._data.pooling import pool
from sklearn_skd._data.rows import encodes_nothing
from sklearn_skd._parameters import check_count
from sklearn_skd._typing import Floats, Ints
from sklearn_skd._workflows.steps import rows_for, wants_raw
from sklearn_skd.plot._display import (
    BLUE,
    GREY,
    PLAIN,
    RED,
    Display,
    fitted_test,
    legend,
    style,
    unwrap,
)
from sklearn_skd.plot._held_out import held_out_scores

_RESOLUTION = {1: 400, 2: 80}
_MAX_POINTS = 2000
_FOLDS = 5


class WitnessDisplay(Display):
    """Where the groups differ, by the winning kernel's witness.

    For two groups it is a curve in one dimension and a map in two. Otherwise it shows each
    group's scores, and names the rows that are most typical of their own group. A row
    that the test was fitted on lies near itself, so such rows are scored by copies of the test
    that did not see them. The curve and the map are those of the fitted test.

    Parameters
    ----------
    scores : ndarray of shape (n_samples,)
        Each row's witness. With more than two groups, its lead for its own group.
    labels : ndarray of shape (n_samples,)
        Each row's position in ``group_names``.
    group_names, row_names : sequence
    points : ndarray of shape (n_samples, 1 or 2), default=None
        The rows, for a curve or a map.
    grid : list of ndarray, default=None
        The places along each column at which the witness is drawn.
    surface : ndarray, default=None
        The witness there.
    feature_names : sequence of str, default=()
    n_telling : int, default=3

    Attributes
    ----------
    telling_rows_ : list of ndarray
        For each group, the positions of its most telling rows.

    Examples
    --------
    >>> from sklearn_skd import EnergyTwoSampleTest
    >>> X, y = [[0], [1], [2], [3], [5], [6], [7], [9]], list("aaaabbbb")
    >>> test = EnergyTwoSampleTest().fit(X, y)
    >>> WitnessDisplay.from_estimator(test, X, y).ax_.get_ylabel()
    'Witness (above 0: more of b)'
    """

    def __init__(
        self,
        scores: Floats,
        labels: Ints,
        group_names: Sequence[Any],
        row_names: Sequence[Any],
        *,
        points: Floats | None = None,
        grid: list[Floats] | None = None,
        surface: Floats | None = None,
        feature_names: Sequence[str] = (),
        n_telling: int = 3,
    ) -> None:
        self.scores, self.labels = scores, labels
        self.group_names, self.row_names = group_names, row_names
        self.points, self.grid, self.surface = points, grid, surface
        self.feature_names, self.n_telling = feature_names, n_telling

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike | str,
        *,
        row_names: Sequence[Any] | None = None,
        n_telling: int = 3,
        clusters: ArrayLike | str | None = None,
        cv: int | str = "auto",
        ax: Axes | None = None,
    ) -> Self:
        """Draw a test's witness on some rows.

        Parameters
        ----------
        estimator : fitted test, Pipeline, TwoSampleResult or DifferenceReport
        X : array-like or data frame of shape (n_samples, n_features)
            The pooled rows, or new ones.
        y : str or array-like of shape (n_samples,)
            Their groups, or the column that holds them. For a ``TwoSampleResult``, its
            ``names`` or numbers from 0; other labels are matched in order of appearance.
        row_names : sequence, default=None
            None takes a pandas frame's index, or else the positions.
        n_telling : int, default=3
            How many rows of each group to name.
        clusters : str or array-like of shape (n_samples,), default=None
            Rows that are held out together: a subject's visits, or the two rows of a pair.
        cv : int, "prefit" or "auto", default="auto"
            Each of this many folds is scored by a copy of the test, fitted on the others.
            "prefit" takes the fitted test's own scores, which is right for new rows. "auto"
            is 5 if the groups have the sizes that the test was fitted on, and else "prefit".
        ax : Axes, default=None

        Returns
        -------
        display : WitnessDisplay
        """
        check_count("n_telling", n_telling, 0)
        if cv not in ("auto", "prefit"):
            check_count("cv", cv, 2)
        test, model = fitted_test(estimator, of_groups=True), unwrap(estimator)
        X, y, design = split_design(X, y, clusters=clusters)
        n_rows = count_rows(X)
        result = None if model is estimator else estimator
        groups, labels = _groups(y, n_rows, test.classes_, result)
        if row_names is None:
            row_names = range(n_rows) if row_index(X) is None else row_index(X)
        if len(row_names) != n_rows:
            raise ValueError(f"row_names has {len(row_names)} names for {n_rows} rows.")
        X, names = _as_fitted(model, pool([X]), getattr(result, "encoder", None))
        if cv == "auto":
            cv = _FOLDS if np.array_equal(np.bincount(labels), test.group_sizes_) else "prefit"
        if isinstance(cv, str):
            scores = model.decision_function(X)
        else:
            codes = encode(design["clusters"], "clusters", n_rows)[1] if design else None
            scores = held_out_scores(model, X, labels, codes, cv)
        if len(groups) > 2:
            own = labels[:, None] == np.arange(len(groups))
            scores = scores[own] - np.where(own, -np.inf, scores).max(axis=1)
        flat = _on_grid(model, X, names) if len(groups) == 2 else {}
        return cls(scores, labels, groups, list(row_names), n_telling=n_telling, **flat).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        (ax,), names = axes, list(map(group_name, self.group_names))
        members = [np.flatnonzero(self.labels == group) for group in range(len(names))]
        lead = self.scores * np.where((self.labels == 0) & (len(names) == 2), -1, 1)
        self.telling_rows_ = [rows[np.argsort(-lead[rows])[: self.n_telling]] for rows in members]
        shown = [rows[:: len(rows) // _MAX_POINTS + 1] for rows in members]
        title = f"Witness (above 0: more of {names[1]})"
        if self.points is None or self.grid is None or self.surface is None:
            self._draw_scores(ax, shown)
            ax.set_ylabel(title if len(names) == 2 else "Witness for the row's own group", **PLAIN)
            return
        if len(self.grid) == 1:
            ax.plot(self.grid[0], self.surface, color="black")
            ax.axhline(0, color=GREY, linewidth=0.8)
            reach = 1.15 * (np.abs(self.surface).max() or 1.0)
            heights = np.where(self.labels == 0, -reach, reach)
            ax.set_ylabel(title, **PLAIN)
        else:
            colours = LinearSegmentedColormap.from_list("witness", [BLUE, "white", RED])
            image = ax.contourf(
                *self.grid, self.surface, 15, cmap=colours, norm=CenteredNorm(), alpha=0.6
            )
            ax.figure.colorbar(image, ax=ax).set_label(title, **PLAIN)
            heights = self.points[:, 1]
            ax.set_ylabel(self.feature_names[1], **PLAIN)
        ax.set_xlabel(self.feature_names[0], **PLAIN)
        dots = [
            ax.scatter(self.points[rows, 0], heights[rows], s=12, alpha=0.7, **style(group))
            for group, rows in enumerate(shown)
        ]
        legend(ax, list(zip(dots, names, strict=True)))

    def _draw_scores(self, ax: Axes, shown: Sequence[Ints]) -> None:
        rng = np.random.default_rng(0)
        for group, (rows, telling) in enumerate(zip(shown, self.telling_rows_, strict=True)):
            places = group + rng.uniform(-0.2, 0.1, len(rows))
            ax.scatter(places, self.scores[rows], s=12, alpha=0.6, **style(group))
            if len(telling):
                names = "\n".join(str(self.row_names[row]) for row in telling)
                score = self.scores[telling[0]]
                side = "bottom" if score < self.scores[rows].mean() else "top"
                ax.text(group + 0.15, score, names, va=side, fontsize="small", **PLAIN)
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.set_xticks(range(len(shown)), list(map(group_name, self.group_names)), **PLAIN)
        ax.set(xlim=(-0.5, len(shown) - 0.4), xlabel="Group, with its most telling rows")


def _groups(y: Any, n_rows: int, classes: Any, result: Any) -> tuple[list[Any], Ints]:
    """Return a name for each of the test's classes, and each row's class."""
    names, codes = encode(y, "y", n_rows)
    titles = list(getattr(result, "names", None) or classes.tolist())
    for known, given in (
        (titles, list(map(group_name, names))),
        (classes.tolist(), names.tolist()),
    ):
        if set(given) <= set(known):
            return titles, np.array([known.index(name) for name in given])[codes]
    if result is None or len(names) != len(titles):
        raise ValueError(f"y holds {names.tolist()[:10]}, but the test has the groups {titles}.")
    order = np.argsort(np.unique(codes, return_index=True)[1])
    return names[order].tolist(), np.argsort(order)[codes]


def _as_fitted(model: Any, X: Any, encoder: Any) -> tuple[Any, list[str]]:
    """Return the rows in the form that the model was fitted on, and their columns' names."""
    frame, fitted = as_frame(X), list(getattr(encoder or model, "feature_names_in_", ()))
    if frame is not None and fitted and set(fitted) <= set(frame.columns):
        X = select(frame, fitted).to_native()
    elif frame is not None and not (
        fitted or encoder or hasattr(model, "encoder_") or wants_raw(model)
    ):
        return frame.to_numpy(), frame.columns
    X = rows_for(model, X, encoder)
    frame = as_frame(X)
    return X, ["Column 0", "Column 1"] if frame is None else frame.columns


def _on_grid(model: Any, X: Any, names: list[str]) -> dict[str, Any]:
    """Evaluate the witness around the rows, if they are numbers in one or two columns."""
    if len(X.shape) != 2 or X.shape[1] > 2 or get_tags(model).input_tags.pairwise:
        return {}
    encoder = getattr(model, "encoder_", None)
    # A grid has no meaning for categories, or for a column that the test left out.
    if as_named_matrix(X) or (encoder and not encodes_nothing(encoder)):
        return {}
    points = X.toarray() if issparse(X) else np.asarray(X)
    if points.dtype.kind not in "biuf" or not np.isfinite(points).all():
        return {}
    points = points.astype(float)
    low, high = points.min(axis=0), points.max(axis=0)
    padding = np.where(high > low, 0.04 * (high - low), 0.5)
    grid = list(np.linspace(low - padding, high + padding, _RESOLUTION[len(low)], axis=1))
    mesh = np.stack(np.meshgrid(*grid), axis=-1)
    rows, frame = mesh.reshape(-1, len(grid)), as_frame(X)
    surface = model.decision_function(rows if frame is None else to_frame(rows, names, frame))
    return {
        "points": points,
        "grid": grid,
        "surface": surface.reshape(mesh.shape[:-1]),
        "feature_names": names,
    }
