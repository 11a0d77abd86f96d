"""What the displays share: their axes, their colours, and labels that stay plain text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from sklearn_skd._report.report import DifferenceReport
from sklearn_skd._workflows.independence import IndependenceResult
from sklearn_skd._workflows.pipelines import check_test, final_step
from sklearn_skd._workflows.result import TwoSampleResult

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, RED, GREEN, PURPLE, ORANGE, SKY, GREY = COLOURS = (
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666",
)  # fmt: skip
_MARKERS = "os^DvPX<"
_ABOVE = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 2}
#: Keywords for any text that holds a user's names, in which "$" must not start a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


class Display:
    """Holds what a picture shows. ``plot`` draws it."""

    def plot(self, ax: Axes | Sequence[Axes] | None = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : Axes or list of Axes, default=None
            Where to draw: one for each panel, or one to divide among them. None makes a
            new figure.

        Returns
        -------
        self : object
            With ``figure_``, and ``ax_``: the axes, or an array of them for several panels.
        """
        n_panels = self._n_panels()
        panels: Any = ax
        if ax is None:
            size = (6.4, 4.2) if n_panels == 1 else (4.6 * n_panels + 0.8, 4.2)
            panels = plt.subplots(1, n_panels, figsize=size, layout="constrained")[1]
        elif isinstance(ax, Axes) and n_panels > 1 and (place := ax.get_subplotspec()):
            panels = place.subgridspec(1, n_panels).subplots()
            ax.set_axis_off()
        axes = np.ravel(np.array(panels, dtype=object))
        if len(axes) != n_panels:
            raise ValueError(f"This picture has {n_panels} panel(s), but ax holds {len(axes)}.")
        self._draw(*axes)
        for panel in axes:
            panel.spines[["top", "right"]].set_visible(False)
        self.ax_, self.figure_ = axes if n_panels > 1 else axes[0], axes[0].figure
        return self

    def _n_panels(self) -> int:
        return 1

    def _draw(self, *axes: Axes) -> None:
        raise NotImplementedError


def style(index: int) -> dict[str, Any]:
    """Return a series' colour and marker. Their cycles differ in length, so pairs seldom repeat."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def legend(ax: Axes, entries: Sequence[tuple[Artist, Any]], *, above: bool = False) -> None:
    options: dict[str, Any] = _ABOVE if above else {}
    handles, labels = zip(*entries, strict=True)
    box = ax.legend(handles, list(map(str, labels)), fontsize="small", edgecolor="none", **options)
    plt.setp(box.get_texts(), **PLAIN)


def unwrap(estimator: Any) -> Any:
    """Return the estimator, which may be inside a result or a report."""
    if isinstance(estimator, DifferenceReport):
        estimator = estimator.result
    is_result = isinstance(estimator, TwoSampleResult | IndependenceResult)
    return estimator.estimator if is_result else estimator


def fitted_test(estimator: Any, *, of_groups: bool = False) -> Any:
    """Return the test at the end of a result or a pipeline."""
    test = final_step(check_test(unwrap(estimator), of_groups=of_groups))
    check_is_fitted(test, "statistic_")
    return test
