"""Kernel families, and the label-blind views of the rows that they work on."""

from sklearn_skd.kernels._blend import BlendedScores, UnitScores
from sklearn_skd.kernels._columns import Residuals
from sklearn_skd.kernels._components import Whitened
from sklearn_skd.kernels._default import default_families
from sklearn_skd.kernels._family import KernelFamily
from sklearn_skd.kernels._kernel import Kernel
from sklearn_skd.kernels._rows import View
from sklearn_skd.kernels._scores import NormalScores, ScoreShapes
from sklearn_skd.kernels._summaries import (
    LeadingSpread,
    RowAlignment,
    RowKurtosis,
    RowLevel,
    RowMisfit,
)

__all__ = [
    "BlendedScores",
    "Kernel",
    "KernelFamily",
    "LeadingSpread",
    "NormalScores",
    "Residuals",
    "RowAlignment",
    "RowKurtosis",
    "RowLevel",
    "RowMisfit",
    "ScoreShapes",
    "UnitScores",
    "View",
    "Whitened",
    "default_families",
]
