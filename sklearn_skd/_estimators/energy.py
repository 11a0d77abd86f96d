"""The energy test (ET) of Székely and Rizzo."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_non_negative

from sklearn_skd._core.pvalues import Budget
from sklearn_skd._core.run import Recipe
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._estimators.docstrings import TEST_ATTRIBUTES, TEST_PARAMETERS, fill
from sklearn_skd._typing import Floats, Ints, Matrix, Seed
from sklearn_skd.kernels import KernelFamily


@fill(parameters=TEST_PARAMETERS, attributes=TEST_ATTRIBUTES)
class EnergyTwoSampleTest(KernelTest):
    """The energy test, on distances between rows.

    Parameters
    ----------
    metric : str or callable, default="euclidean"
        Any metric of :func:`~sklearn.metrics.pairwise_distances`, or "precomputed".
    exponent : float, default=1.0
        The power of the distances, in (0, 2]. At 2, only the means are compared.
    {parameters}

    Attributes
    ----------
    statistic_ : float
        The E-statistic of R's ``energy`` and of ``dcor``, summed over pairs of groups.
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> test = EnergyTwoSampleTest(random_state=0).fit(*load_iris(return_X_y=True))
    >>> round(test.statistic_, 4), test.pvalue_
    (357.7119, 0.0001)
    """

    def __init__(
        self,
        metric: Any = "euclidean",
        *,
        exponent: float = 1.0,
        n_permutations: int | str = "auto",
        method: str = "permutation",
        approximation: str | None = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(n_permutations, method, approximation, n_jobs, random_state, verbose)
        self.metric = metric
        self.exponent = exponent

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self._is_precomputed()
        return tags

    def _is_precomputed(self) -> bool:
        return isinstance(self.metric, str) and self.metric == "precomputed"

    def _validate(self, X: ArrayLike, *, reset: bool) -> Matrix:
        rows = super()._validate(X, reset=reset)
        if self._is_precomputed():
            check_non_negative(rows, "EnergyTwoSampleTest, which takes distances")
            if reset and (self._n_matrices > 1 or rows.diagonal().max() > 1e-3 * rows.max()):
                raise ValueError(
                    "Precomputed distances are one matrix with a zero diagonal. For kernels, "
                    "use SupKernelTwoSampleTest(kernel='precomputed')."
                )
        return rows

    def _recipe(self, budget: Budget) -> Recipe:
        family = KernelFamily("energy", {"exponent": [self.exponent], "metric": [self.metric]})
        return Recipe([family.expand()], budget, False, _energy_weights, root=False)


def _energy_weights(rows: Ints) -> Floats:
    """Székely and Rizzo's weight of each pair of groups, nm / (n + m)."""
    return rows * rows[:, None] / (rows + rows[:, None])
