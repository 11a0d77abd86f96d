"""Evidence and distance, kernel by kernel."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from sklearn_skd._workflows.pipelines import final_step
from sklearn_skd.plot._display import BLUE, GREY, PLAIN, Display, fitted_test, legend, style


class KernelsDisplay(Display):
    """Evidence and distance along each family's grid, with the median heuristic marked.

    Kernels without a bandwidth get a panel of their own.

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
        estimator : fitted test, Pipeline or TwoSampleResult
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
        test._caller.check()
        threshold = None
        if chosen is test and test.n_permutations_ + 1 >= 20 * test.n_candidates_:
            level = 1 - 0.05 / test.n_candidates_
            threshold = float(np.quantile(test.null_distribution_, level, method="higher"))
        return cls(chosen.kernel_results_, threshold).plot(ax)

    def _n_panels(self) -> int:
        plain = np.isnan(self.kernel_results["median_gamma"])
        return int(2 * (~plain).any() + plain.any())

    def _draw(self, *axes: Axes) -> None:
        plain = np.flatnonzero(np.isnan(self.kernel_results["median_gamma"]))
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
        for i in np.flatnonzero(~np.isnan(results["median_gamma"])):
            params = results["params"][i]
            others = [f"{name}={value}" for name, value in params.items() if name != "gamma"]
            point = params["gamma"] / results["median_gamma"][i], results[column][i]
            grids[", ".join([results["family"][i], *others])].append(point)
        entries: list[tuple[Artist, str]] = [
            (ax.plot(*np.transpose(sorted(points)), **style(index))[0], name)
            for index, (name, points) in enumerate(grids.items())
        ]
        ax.set(xscale="log", xlabel="gamma / the median heuristic's (coarse to fine)", ylabel=label)
        return [*entries, (ax.axvline(1, color=GREY, linestyle=":"), "median heuristic")]

    def _draw_plain(self, ax: Axes, kernels: Any) -> None:
        results, places = self.kernel_results, np.arange(len(kernels))
        words = [results["description"][i] for i in kernels]
        if len(set(words)) < len(words):
            words = [results["name"][i] for i in kernels]
        ax.plot(np.asarray(results["statistic"])[kernels], places, "o", color=BLUE)
        if self.threshold is not None:
            ax.axvline(self.threshold, **_DASHED)
        ax.set_yticks(places, [textwrap.fill(w, 28) for w in words], fontsize="small", **PLAIN)
        ax.set(xlabel="Evidence (statistic)", ylim=(len(kernels) - 0.5, -0.5))
        ax.grid(axis="y", alpha=0.3)


_DASHED: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1}
