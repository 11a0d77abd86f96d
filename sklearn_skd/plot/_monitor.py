"""A monitor's checks over time."""

from __future__ import annotations

import datetime
from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import LogLocator, NullFormatter

from sklearn_skd.plot._display import BLUE, COLOURS, GREY, PLAIN, Display, legend, style

_N_TICKS = 6
# Alarms get a colour for each of this many leading columns.
_N_NAMED = 4


class MonitorDisplay(Display):
    """Each batch's distance over time, with the threshold and the column that leads each alarm.

    Parameters
    ----------
    table : dict of columns or data frame
        What :meth:`~sklearn_skd.DriftMonitor.check_batches` returns.

    Examples
    --------
    >>> from sklearn_skd import DriftMonitor
    >>> X, day = np.random.default_rng(0).normal(size=(600, 2)), np.arange(300) // 30
    >>> monitor = DriftMonitor(random_state=0).fit(X[:300])
    >>> MonitorDisplay.from_estimator(monitor, X[300:], day).ax_.get_xlabel()
    'Batch'
    """

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.table = table

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, batches: Any = None, *, ax: Axes | None = None
    ) -> Self:
        """Check the batches, and draw them.

        Parameters
        ----------
        estimator : DriftMonitor
            Fitted.
        X : data frame or array-like of shape (n_samples, n_features)
        batches : str, list of str or array-like of shape (n_samples,), default=None
            As in ``check_batches``.
        ax : Axes, default=None

        Returns
        -------
        display : MonitorDisplay
        """
        return cls(estimator.check_batches(X, batches)).plot(ax)

    def _draw(self, *axes: Axes) -> None:
        (ax,), table = axes, self.table
        times = _time_axis(ax, list(table["batch"]))
        distances = np.maximum(np.asarray(table["distance"]), 1)  # the scale is logarithmic
        (line,) = ax.plot(times, distances, ".-", color=BLUE, linewidth=0.8, markersize=4)
        (limit,) = ax.step(times, table["threshold"], where="mid", color=GREY, linestyle=":")
        entries: list[Any] = [(line, "Batches"), (limit, "Threshold")]

        leading = {place: own[0] for place, own in enumerate(table["columns"]) if len(own)}
        named = [name for name, _ in Counter(leading.values()).most_common(_N_NAMED)]
        for index, name in enumerate(named, start=1):
            places = [place for place, own in leading.items() if own == name]
            marks = ax.scatter(times[places], distances[places], s=28, zorder=3, **style(index))
            entries.append((marks, f"Alarm: {name}"))
        if places := [place for place, own in leading.items() if own not in named]:
            marks = ax.scatter(
                times[places], distances[places], s=28, zorder=3, **style(len(COLOURS) - 1)
            )
            entries.append((marks, "Alarm: another column"))
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(NullFormatter())
        ax.set(xlabel="Batch", ylabel="Distance, in ordinary standard deviations")
        legend(ax, entries, above=True)


def _time_axis(ax: Axes, labels: list[Any]) -> Any:
    """Return the batches' places. Dates and numbers keep their spacing."""
    if all(isinstance(label, datetime.date) for label in labels):
        locator = AutoDateLocator()
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif not all(isinstance(label, Real) for label in labels):
        places = np.arange(len(labels))
        shown = places[:: -(-len(labels) // _N_TICKS)]
        ax.set_xticks(shown, [str(labels[place]) for place in shown])
        plt.setp(ax.get_xticklabels(), **PLAIN)
        return places
    return np.array(labels)
