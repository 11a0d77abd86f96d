"""Evidence and distance, kernel by kernel."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from sklearn_skd._typing import Flags
from sklearn_skd._workflows.pipelines import final_step
from sklearn_skd.plot._display import BLUE, GREY, PLAIN, Display, fitted_test, legend, style

# A kernel's label has one line of this many characters, and this many inches of height.
_LABEL_LENGTH, _LABEL_HEIGHT = 60, 0.3
# The font's size in points, and the share of a label's height that it may take where that is less.
_FONT_SIZE, _FONT_SHARE = 9, 0.6


class KernelsDisplay(Display):
    """Evidence and distance along each family's grid, with the median heuristic marked.

    Kernels without a grid of bandwidths get a panel of their own. A label says what a kernel
    is most sensitive to. It reacts to other changes too: :func:`explain_difference` names kinds.

    Parameters
    ----------
    kernel_results : dict
        A test's ``kernel_results_``.
    threshold : float, default=None
        The value of the statistic above which the test rejects at 0.05.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_skd import SupKernelTwoSampleTest
    >>> test = SupKernelTwoSampleTest("rbf").fit(*load_iris(return_X_y=True))
    >>> [panel.get_ylabel() for panel in KernelsDisplay.from_estimator(test).ax_]
    ['Evidence (statistic)', 'Distance']
    """

    def __init__(self, kernel_results: Mapping[str, Any], threshold: float | None = None) -> None:
        self.kernel_results = kernel_results
        self.threshold = threshold

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | Sequence[Axes] | None = None) -> Self:
        """Draw what each kernel of a test found.

        Parameters
        ----------
        estimator : fitted test, Pipeline, TwoSampleResult or DifferenceReport
            For a search, its best candidate is drawn, without a threshold.
        ax : Axes or list of Axes, default=None

        Returns
        -------
        display : KernelsDisplay
        """
        test = fitted_test(estimator)
        chosen = final_step(getattr(test, "best_estimator_", test))
        if not hasattr(chosen, "kernel_results_"):
            raise ValueError(f"{type(test).__name__} has no kernels to draw. Pass a kernel test.")
        _ = test.pvalue_  # this raises if a step used the labels, which spoils the evidence too
        threshold = None
        if chosen is test and test.n_permutations_ + 1 >= 20 * test.n_candidates_:
            level = 1 - 0.05 / test.n_candidates_
            threshold = float(np.quantile(test.null_distribution_, level, method="higher"))
        return cls(chosen.kernel_results_, threshold).plot(ax)

    def plot(self, ax: Axes | Sequence[Axes] | None = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : Axes or list of Axes, default=None
            One for each panel, or one to divide among them. None makes a new figure, with
            room for the kernels' labels.

        Returns
        -------
        self : object
        """
        if ax is None and (n_labels := np.count_nonzero(~self._on_grid())):
            n_panels = self._n_panels()
            size = 4.4 * n_panels + 3.6, max(4.2, 1.5 + _LABEL_HEIGHT * n_labels)
            ax = plt.subplots(1, n_panels, figsize=size, layout="constrained")[1]
        return super().plot(ax)

    def _on_grid(self) -> Flags:
        """Flag the kernels to draw against their bandwidth. A lone one among others is not."""
        flags = ~np.isnan(self.kernel_results["median_gamma"])
        return flags & (flags.sum() > 1 or flags.all())

    def _n_panels(self) -> int:
        return int(2 * self._on_grid().any() + (~self._on_grid()).any())

    def _draw(self, *axes: Axes) -> None:
        plain = np.flatnonzero(~self._on_grid())
        if len(plain):
            self._draw_plain(axes[-1], plain)
        if len(axes) > 1:
            entries = self._draw_grids(axes[0], "statistic", "Evidence (statistic)")
            self._draw_grids(axes[1], "distance", "Distance")
            if self.threshold is not None:
                entries.append((axes[0].axhline(self.threshold, **_DASHED), "p = 0.05"))
            legend(axes[0], entries, above=True)

    def _draw_grids(self, ax: Axes, column: str, label: str) -> list[tuple[Artist, str]]:
        results, grids = self.kernel_results, defaultdict(list)
        for i in np.flatnonzero(self._on_grid()):
            params = results["params"][i]
            others = [f"{name}={value}" for name, value in params.items() if name != "gamma"]
            point = params["gamma"] / results["median_gamma"][i], results[column][i]
            grids[", ".join([results["family"][i], *others])].append(point)
        entries: list[tuple[Artist, str]] = [
            (ax.plot(*np.transpose(sorted(points)), **style(index))[0], name)
            for index, (name, points) in enumerate(grids.items())
        ]
        ax.set(xscale="log", xlabel="gamma / the median heuristic's (coarse to fine)", ylabel=label)
        ax.xaxis.set_minor_formatter(NullFormatter())  # on a short grid, they would collide
        return [*entries, (ax.axvline(1, color=GREY, linestyle=":"), "median heuristic")]

    def _draw_plain(self, ax: Axes, kernels: Any) -> None:
        results, places = self.kernel_results, np.arange(len(kernels))
        words = [results["description"][i] for i in kernels]
        if len(set(words)) < len(words):
            words = [results["name"][i] for i in kernels]
        ax.plot(np.asarray(results["statistic"])[kernels], places, "o", color=BLUE)
        if self.threshold is not None:
            line = ax.axvline(self.threshold, **_DASHED)
            legend(ax, [(line, "p = 0.05")], above=True)
        words = [w if len(w) <= _LABEL_LENGTH else f"{w[: _LABEL_LENGTH - 1]}…" for w in words]
        room = 72 * ax.get_window_extent().height / ax.figure.dpi / len(words)  # in points
        ax.set_yticks(places, words, fontsize=min(_FONT_SIZE, _FONT_SHARE * room), **PLAIN)
        ax.set(xlabel="Evidence (statistic)", ylim=(len(kernels) - 0.5, -0.5))
        ax.grid(axis="y", alpha=0.3)


_DASHED: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1}
