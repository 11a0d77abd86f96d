"""The leading rows of a table of tests."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from sklearn_skd._data.labels import group_name
from sklearn_skd._parameters import check_count, check_share
from sklearn_skd._workflows.features import compare_features
from sklearn_skd.plot._display import BLUE, GREEN, PLAIN, RED, Display, legend, unwrap

_COLOURS = RED, BLUE, GREEN, "#CCCCCC"
# Changes that the direction of the mean does not describe, and so are named beside their bar.
_NOT_SHIFTS = "spread", "shape", "zeros", "gaps"


class FeaturesDisplay(Display):
    """The columns that differ most: their distances and adjusted p-values.

    Parameters
    ----------
    table : dict or data frame
        What :func:`~sklearn_skd.compare_features` returns, or one of the other batches.
    top : int, default=15
        How many rows to draw. They are those of the smallest adjusted p-values.
    alpha : float, default=0.05
        Rows with a larger adjusted p-value are grey.

    Attributes
    ----------
    rows_ : ndarray
        The positions in the table of the rows drawn, from the top.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(60, 8))
    >>> X[30:, 7] += 2
    >>> FeaturesDisplay(compare_features(X, np.repeat([0, 1], 30)), top=1).plot().rows_
    array([7])
    """

    def __init__(self, table: Mapping[str, Any], *, top: int = 15, alpha: float = 0.05) -> None:
        self.table = table
        self.top = top
        self.alpha = alpha

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        top: int = 15,
        alpha: float = 0.05,
        ax: Axes | None = None,
        **options: Any,
    ) -> Self:
        """Test each column, and draw the leading ones.

        Parameters
        ----------
        estimator : test, Pipeline or None
        X, y : array-like
            As in :func:`~sklearn_skd.compare_features`.
        top : int, default=15
        alpha : float, default=0.05
        ax : Axes, default=None
        **options
            For ``compare_features``.

        Returns
        -------
        display : FeaturesDisplay
        """
        table = compare_features(X, y, estimator=unwrap(estimator), **options)
        return cls(table, top=top, alpha=alpha).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        check_count("top", self.top, 1)
        check_share("alpha", self.alpha)
        (ax,), names = axes, list(self.table["name"])
        pvalues, distances = (np.asarray(self.table[k]) for k in ("pvalue_adjusted", "distance"))
        order = np.lexsort((-distances, pvalues))
        self.rows_ = rows = order[~np.isnan(pvalues[order])][: self.top]
        if not len(rows):
            raise ValueError("No test in the table has a p-value. See its column 'error'.")
        signs = np.zeros(len(rows))
        if "mean_difference" in self.table:
            signs = np.asarray(self.table["mean_difference"])[rows]
        if "looks_at" in self.table:  # the mean's sign is noise if something else changed
            others = [kind in _NOT_SHIFTS for kind in self.table["looks_at"]]
            signs = np.where(np.array(others)[rows], 0, signs)
        first, second = (
            next(iter(self.table[key])) if key in self.table else default
            for key, default in (("group_a", "the first group"), ("group_b", "the second group"))
        )
        higher, lower = (f"higher mean in {group_name(group)}" for group in (second, first))
        unsigned, grey = "significant", "not significant"
        colours = dict(zip((higher, lower, unsigned, grey), _COLOURS, strict=True))
        kinds = np.select(
            [pvalues[rows] > self.alpha, signs > 0, signs < 0], [grey, higher, lower], unsigned
        )
        places = np.arange(len(rows))
        bars = ax.barh(places, np.nan_to_num(distances[rows]), color=[colours[k] for k in kinds])
        ax.bar_label(bars, [self._label(row) for row in rows], padding=3, fontsize="small")
        ax.set_yticks(places, [textwrap.fill(str(names[row]), 40) for row in rows], **PLAIN)
        ax.set(xlabel="Distance, with the adjusted p-value", ylim=(len(rows) - 0.4, -0.6))
        ax.margins(x=0.35)
        entries = [(Patch(color=colour), kind) for kind, colour in colours.items() if kind in kinds]
        legend(ax, entries, above=True)

    def _label(self, row: int) -> str:
        pvalue = np.asarray(self.table["pvalue_adjusted"])[row]
        kind = list(self.table["looks_at"])[row] if "looks_at" in self.table else None
        named = kind in _NOT_SHIFTS and pvalue <= self.alpha
        return f"p = {pvalue:.2g}" + (f", {kind}" if named else "")
