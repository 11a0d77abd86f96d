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
    return [
        KernelFamily("rbf", {"step": [0, 3, 5, 7]}),
        KernelFamily("energy", weight=4.0),
        KernelFamily("rbf", {"step": [1, 5]}, view=NormalScores()),
        KernelFamily(
            "rbf",
            {"step": [1]},
            view=Whitened(),
            description="location in directions of small variance",
        ),
        KernelFamily("linear", view=ScoreShapes(), description="the columns' own spread and skew"),
        KernelFamily("columns", view=NormalScores()),
        KernelFamily("columns", view=RowLevel(), description="location: all columns move together"),
        KernelFamily("spread", {"step": [0, 5, 7]}),
        KernelFamily(
            "spread",
            {"step": [1]},
            view=Whitened(),
            description="spread in directions of small variance (roughness)",
        ),
        KernelFamily("columns", view=RowKurtosis(), description="the weight of the tails"),
        KernelFamily("columns", view=RowAlignment(), description="dependence between columns"),
        KernelFamily(
            "columns", view=LeadingSpread(), description="spread or dependence along the main axis"
        ),
    ]
