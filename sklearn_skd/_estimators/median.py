"""The kernel test with the median heuristic's bandwidth (GKD) of Gretton and others."""

from __future__ import annotations

from sklearn_skd._core.pvalues import Budget
from sklearn_skd._core.run import Recipe
from sklearn_skd._estimators.base import KernelTest
from sklearn_skd._estimators.docstrings import TEST_ATTRIBUTES, TEST_PARAMETERS, fill
from sklearn_skd._parameters import check_option
from sklearn_skd._typing import Seed
from sklearn_skd.kernels import KernelFamily


@fill(parameters=TEST_PARAMETERS, attributes=TEST_ATTRIBUTES)
class MedianKernelTwoSampleTest(KernelTest):
    """The maximum mean discrepancy test, with one kernel set by the median distance.

    Parameters
    ----------
    kernel : {"rbf", "laplacian", "matern", "imq", "chi2"}, default="rbf"
        Its ``gamma`` is 1 / median² of the distances between distinct pooled rows. For
        "laplacian" and "chi2", whose distances are not squared, it is 1 / median.
    {parameters}

    Attributes
    ----------
    statistic_ : float
        The plug-in distance d. For more groups, a weighted root mean square over pairs.
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> MedianKernelTwoSampleTest(random_state=0).fit(*load_wine(return_X_y=True)).pvalue_
    0.0001
    """

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        n_permutations: int | str = "auto",
        method: str = "permutation",
        approximation: str | None = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(n_permutations, method, approximation, n_jobs, random_state, verbose)
        self.kernel = kernel

    def _recipe(self, budget: Budget) -> Recipe:
        check_option("kernel", self.kernel, ("rbf", "laplacian", "matern", "imq", "chi2"))
        family = KernelFamily(self.kernel, {"gamma": ["median"]})
        return Recipe([family.expand()], budget, calibrate=False)
