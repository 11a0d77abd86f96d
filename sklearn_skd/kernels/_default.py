"""The families of the default test."""

from sklearn_skd.kernels._blend import BlendedScores, UnitScores
from sklearn_skd.kernels._columns import Residuals
from sklearn_skd.kernels._family import KernelFamily
from sklearn_skd.kernels._summaries import RowKurtosis, RowLevel, RowMisfit

# L1 distances and residuals cost far more for each column than a matrix product does.
_NARROW = 256
# A column's square counts a little less than the column: shifts are the commoner change.
_SQUARE = 0.7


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
    # The weights add up to 1. They are those of benchmarks/weights.py, rounded.
    return [
        # The one kernel on the rows as given, for clusters and other fine structure.
        KernelFamily("rbf", {"step": [5]}, weight=0.03),
        # Changes that are spread over many columns.
        KernelFamily("energy", view=UnitScores(), weight=0.305),
        KernelFamily(
            "energy+linear",
            view=BlendedScores(),
            whiten=0.005,
            weight=0.105,
            description="mainly location, allowing for correlations",
        ),
        KernelFamily(
            "energy",
            {"metric": ["manhattan"]},
            view=BlendedScores(),
            whiten=0.12,
            max_columns=_NARROW,
            weight=0.06,
            description="the columns' own distributions, taken together",
        ),
        # Changes in few columns.
        KernelFamily("columns", {"square": [_SQUARE]}, view=BlendedScores(), weight=0.375),
        KernelFamily(
            "columns", {"square": [_SQUARE]}, view=Residuals(), max_columns=_NARROW, weight=0.04
        ),
        # Changes in one number that sums up a row.
        KernelFamily("columns", {"square": [_SQUARE]}, view=RowLevel(), weight=0.03),
        KernelFamily("isolation", weight=0.035),
        KernelFamily(
            "columns",
            view=RowMisfit(),
            max_columns=_NARROW,
            weight=0.01,
            description="spread, or dependence between columns",
        ),
        KernelFamily("columns", view=RowKurtosis(), weight=0.01, description="heavy tails"),
        # Within a pair the differences may be far smaller than those between subjects, and ranks
        # over all the rows blur them. This one, a paired t-test of each column, is on top of the 1.
        KernelFamily("columns", matched_only=True, weight=0.6),
    ]
