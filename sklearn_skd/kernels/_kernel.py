"""One fitted kernel of a family."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sklearn_skd._typing import Floats
from sklearn_skd.kernels._measures import Measure
from sklearn_skd.kernels._profiles import Profile, identity
from sklearn_skd.kernels._rows import Pairs, View


@dataclass(frozen=True)
class Formula:
    """A kernel as a profile of a measure."""

    measure: Measure
    profile: Profile = identity

    def __call__(self, pairs: Pairs, out: Floats | None = None) -> Floats:
        """Return the kernel's value on all the pairs, in ``out`` if that is given."""
        out = np.empty((len(pairs.left), len(pairs.right))) if out is None else out
        self.profile(pairs.get(self.measure), out)
        return out


@dataclass(frozen=True, repr=False)
class Kernel:
    """A kernel that a test has tried, as in ``best_kernel_``.

    Attributes
    ----------
    name : str
        The kernel, its parameters and its view.
    description : str
        The kind of difference that it looks at, in words.
    family : str
        The name without the parameters.
    params : dict
        Its point of the family's grid, with ``gamma`` as a number.
    weight : float
        Its weight in the calibrated supremum.
    is_characteristic : bool or None
        Whether it can see every difference between distributions. None if unknown.
    median_gamma : float
        The median heuristic's ``gamma``, for a kernel that has a bandwidth. Otherwise NaN.
    """

    description: str
    view: View
    #: Absent for the linear kernels on single columns of the view.
    formula: Formula | None = None
    #: Whether the kernel is r(x) r(y), with r a row's mean value of the formula.
    rank_one: bool = False
    #: Kernels with equal units have comparable distances. None is a pure number.
    unit: Hashable = None
    params: dict[str, Any] = field(default_factory=dict)
    median_gamma: float = math.nan
    is_characteristic: bool | None = None
    weight: float = 1.0
    metric: str = ""
    #: The ridge with which the kernel is whitened in its own feature space, if it is.
    whiten: float | None = None

    @property
    def family(self) -> str:
        return self._named("")

    @property
    def name(self) -> str:
        values = (
            f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value!r}"
            for key, value in self.params.items()
        )
        return self._named(f"({', '.join(values)})" if self.params else "")

    def _named(self, params: str) -> str:
        metric = f"whitened {self.metric}" if self.whiten else self.metric
        return metric + params + (f" on {self.view.title}" if self.view.title else "")

    def __repr__(self) -> str:
        return f"{self.description} [{self.name}]"
