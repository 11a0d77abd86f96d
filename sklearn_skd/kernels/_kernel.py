"""One fitted kernel of a family."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sklearn_skd._typing import Floats, Matrix
from sklearn_skd.kernels._measures import Measure
from sklearn_skd.kernels._neighbours import mean_similarity
from sklearn_skd.kernels._profiles import Profile, identity
from sklearn_skd.kernels._rows import Pairs, View

#: Describes the test of a column and its square, until it is known which of them differs more.
ANY_SHAPE = "location or spread"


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
    #: Whether the kernel is r(x) r(y), with r a column of the view or, if there is a formula,
    #: the ``summary`` of a row's values against the anchors.
    rank_one: bool = False
    summary: Callable[[Pairs, Floats], Floats] = field(default_factory=lambda: mean_similarity)
    #: If above 0, the view's second half are the squares of its first, and count this much.
    square: float = 0.0
    #: Kernels with equal units have comparable distances. None is a pure number.
    unit: Hashable = None
    params: dict[str, Any] = field(default_factory=dict)
    median_gamma: float = math.nan
    is_characteristic: bool | None = None
    weight: float = 1.0
    metric: str = ""
    #: The ridge with which the kernel is whitened in its own feature space, if it is.
    whiten: float | None = None

    def columns(self, pairs: Pairs, known: Mapping[Formula, Floats] | None = None) -> Matrix:
        """Return a rank-one kernel's columns, for the left rows of pairs with the anchors."""
        if self.formula is None:
            return pairs.left.view(self.view)
        values = known[self.formula] if known and self.formula in known else self.formula(pairs)
        return self.summary(pairs, values)[:, None]

    def on_column(self, column: int, width: int, names: Sequence[Hashable] | None) -> Kernel:
        """Return a rank-one kernel that is named after one of its ``width`` columns."""
        n_tests, words, params = width // (2 if self.square else 1), self.description, self.params
        if words == ANY_SHAPE:
            words = "spread" if column >= n_tests else "location"
        if n_tests > 1:
            place = self.view.input_column(column)
            name = names[place] if names is not None and self.view.keeps_columns else place
            words, params = f"{words} of column {name!r}", params | {"column": name}
        if self.formula is None and self.description in (ANY_SHAPE, "location"):
            words += self.view.qualifier
        return replace(self, description=words, params=params)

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
