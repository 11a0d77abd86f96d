"""Power curves."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Self

from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from sklearn_skd._typing import Seed
from sklearn_skd._workflows.pipelines import check_test, final_step, root_seed
from sklearn_skd._workflows.power import estimate_power
from sklearn_skd.plot._display import GREY, Display, legend, style


class PowerDisplay(Display):
    """Rejection rates against the sample size, with their intervals.

    Parameters
    ----------
    tables : dict
        Each curve's name, with what :func:`~sklearn_skd.estimate_power` returns.
    alpha : float, default=0.05
        The level, drawn as a line.

    Examples
    --------
    >>> from sklearn_skd import EnergyTwoSampleTest
    >>> from sklearn_skd.datasets import make_scaled_noise
    >>> test = EnergyTwoSampleTest()
    >>> list(PowerDisplay.from_estimator(test, make_scaled_noise, [10, 20], n_runs=5).tables)
    ['EnergyTwoSampleTest']
    """

    def __init__(self, tables: Mapping[Any, Mapping[str, Any]], alpha: float = 0.05) -> None:
        self.tables = tables
        self.alpha = alpha

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        sampler: Callable[..., Any],
        sample_sizes: ArrayLike,
        *,
        alpha: float = 0.05,
        random_state: Seed = None,
        ax: Axes | None = None,
        **options: Any,
    ) -> Self:
        """Simulate and draw the power of one test, or of several on the same data.

        Parameters
        ----------
        estimator : test, Pipeline, None, or dict of them by name
        sampler : callable
        sample_sizes : list of int
            As in :func:`~sklearn_skd.estimate_power`.
        alpha : float, default=0.05
        random_state : int, Generator or RandomState, default=None
        ax : Axes, default=None
        **options
            For ``estimate_power``.

        Returns
        -------
        display : PowerDisplay
        """
        if not isinstance(estimator, Mapping):
            estimator = {type(final_step(check_test(estimator))).__name__: estimator}
        seed = root_seed(next(iter(estimator.values()), None), random_state)
        tables = {
            name: estimate_power(
                test, sampler, sample_sizes, alpha=alpha, random_state=seed, **options
            )
            for name, test in estimator.items()
        }
        return cls(tables, alpha).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        (ax,), entries = axes, []
        for index, (name, table) in enumerate(self.tables.items()):
            sizes = table["sample_size"]
            (line,) = ax.plot(sizes, table["power"], markersize=4, label=name, **style(index))
            if "low" in table:
                ax.fill_between(
                    sizes, table["low"], table["high"], color=line.get_color(), alpha=0.15, lw=0
                )
            entries.append((line, name))
        level = ax.axhline(self.alpha, color=GREY, linestyle=":")
        ax.set(xlabel="Rows in each group", ylabel="Rejection rate", ylim=(-0.02, 1.02))
        legend(ax, [*entries, (level, f"Level {self.alpha:g}")])
