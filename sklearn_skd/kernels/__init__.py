"""Kernel families, and the label-blind views of the rows that they work on."""

from sklearn_skd.kernels._components import Whitened
from sklearn_skd.kernels._default import default_families
from sklearn_skd.kernels._family import KernelFamily
from sklearn_skd.kernels._kernel import Kernel
from sklearn_skd.kernels._rows import View
from sklearn_skd.kernels._scores import NormalScores, ScoreShapes
from sklearn_skd.kernels._summaries import LeadingSpread, RowAlignment, RowKurtosis, RowLevel

__all__ = [
    "Kernel",
    "KernelFamily",
    "LeadingSpread",
    "NormalScores",
    "RowAlignment",
    "RowKurtosis",
    "RowLevel",
    "ScoreShapes",
    "View",
    "Whitened",
    "default_families",
]
