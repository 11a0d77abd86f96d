"""The families of the default test."""

from sklearn_skd.kernels._components import Whitened
from sklearn_skd.kernels._family import KernelFamily
from sklearn_skd.kernels._scores import NormalScores, ScoreShapes
from sklearn_skd.kernels._summaries import LeadingSpread, RowAlignment, RowKurtosis, RowLevel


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
    # The weights add up to about 1. Over half goes to location, the commonest change and
    # the one on which a single kernel is hardest to match.
    return [
        KernelFamily("rbf", {"step": [0, 3, 5, 7]}, weight=0.06),
        KernelFamily("energy", weight=0.17),
        KernelFamily("linear", weight=0.17),
        KernelFamily("rbf", {"step": [1, 5]}, view=NormalScores(), weight=0.09),
        KernelFamily(
            "rbf",
            {"step": [1]},
            view=Whitened(),
            weight=0.045,
            description="location, in small directions too",
        ),
        KernelFamily(
            "linear", view=ScoreShapes(), weight=0.02, description="each column's spread and skew"
        ),
        KernelFamily("columns", view=NormalScores(), weight=0.035),
        KernelFamily(
            "columns", view=RowLevel(), weight=0.025, description="location, all columns together"
        ),
        KernelFamily("spread", {"step": [0, 5, 7]}, weight=0.013),
        KernelFamily(
            "spread",
            {"step": [1]},
            view=Whitened(),
            weight=0.01,
            description="spread or dependence, in small directions too",
        ),
        KernelFamily("columns", view=RowKurtosis(), weight=0.012, description="heavy tails"),
        KernelFamily(
            "columns", view=RowAlignment(), weight=0.012, description="dependence between columns"
        ),
        KernelFamily(
            "columns",
            view=LeadingSpread(),
            weight=0.02,
            description="spread or dependence along the main axis",
        ),
    ]
