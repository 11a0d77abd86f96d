"""The families of the default test."""

from sklearn_skd.kernels._columns import Residuals
from sklearn_skd.kernels._family import KernelFamily
from sklearn_skd.kernels._scores import BlendedScores
from sklearn_skd.kernels._summaries import RowKurtosis, RowLevel, RowMisfit


def default_families() -> list[KernelFamily]:
    """Return the families of ``kernel="auto"``, as a new list to read, trim or extend.

    Returns
    -------
    families : list of KernelFamily

    Examples
    --------
    >>> from sklearn_skd import SupKernelTwoSampleTest
    >>> default_families()[0].metric
    'rbf'
    >>> test = SupKernelTwoSampleTest([*default_families(), KernelFamily("laplacian", weight=0.1)])
    """
    # The weights add up to 1. benchmarks/weights.py sets them.
    return [
        KernelFamily("rbf", {"step": [5]}, weight=0.03),
        KernelFamily("energy", view=BlendedScores(), weight=0.25),
        KernelFamily(
            "energy+linear",
            view=BlendedScores(),
            whiten=0.005,
            weight=0.21,
            description="mainly location, in directions of small variance too",
        ),
        KernelFamily("columns", {"square": [0.7]}, view=BlendedScores(), weight=0.32),
        KernelFamily("columns", {"square": [1.0]}, view=Residuals(), weight=0.08),
        KernelFamily("columns", {"square": [1.0]}, view=RowLevel(), weight=0.035),
        KernelFamily("isolation", weight=0.05),
        KernelFamily(
            "columns",
            view=RowMisfit(),
            weight=0.015,
            description="spread, or dependence between columns",
        ),
        KernelFamily("columns", view=RowKurtosis(), weight=0.01, description="heavy tails"),
    ]
