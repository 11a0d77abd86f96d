"""The null distribution."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from sklearn_skd.plot._display import RED, SKY, Display, fitted_test, legend


class NullDistributionDisplay(Display):
    """The statistic's distribution if the groups do not differ, and its observed value.

    Parameters
    ----------
    null_distribution : array-like of shape (n_permutations,)
    statistic, pvalue : float

    Examples
    --------
    >>> from sklearn_skd import two_sample_test
    >>> result = two_sample_test([1, 4, 2, 6, 3], [5, 9, 7, 8, 12])
    >>> len(NullDistributionDisplay.from_estimator(result).null_distribution)
    252
    """

    def __init__(self, null_distribution: ArrayLike, statistic: float, pvalue: float) -> None:
        self.null_distribution = np.asarray(null_distribution)
        self.statistic = statistic
        self.pvalue = pvalue

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Draw the null distribution of a test.

        Parameters
        ----------
        estimator : fitted test, Pipeline, TwoSampleResult or DifferenceReport
        ax : Axes, default=None

        Returns
        -------
        display : NullDistributionDisplay
        """
        test = fitted_test(estimator)
        if not test.n_permutations_:
            raise ValueError("The test drew no permutations. Set n_permutations above 0.")
        return cls(test.null_distribution_, test.statistic_, test.pvalue_).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        (ax,), values = axes, self.null_distribution
        counts, edges = np.histogram(values, min(50, int(len(values) ** 0.5) + 1))
        outline = ax.stairs(counts, edges, fill=True, color=SKY)
        observed = ax.axvline(self.statistic, color=RED, linewidth=2)
        ax.set(xlabel="Statistic", ylabel="Count")
        legend(
            ax,
            [
                (outline, f"{len(values):,} draws under no difference"),
                (observed, f"Observed (p = {self.pvalue:.3g})"),
            ],
            above=True,
        )
