"""Do these samples come from the same distribution, and if not, how do they differ?"""

from sklearn_skd import datasets, exceptions, kernels
from sklearn_skd._data.encoder import TableEncoder
from sklearn_skd._estimators.energy import EnergyTwoSampleTest
from sklearn_skd._estimators.independence import SupKernelIndependenceTest
from sklearn_skd._estimators.median import MedianKernelTwoSampleTest
from sklearn_skd._estimators.monitor import DriftMonitor
from sklearn_skd._estimators.supremum import SupKernelTwoSampleTest
from sklearn_skd._inference.intervals import ConfidenceInterval, MarginTestResult
from sklearn_skd._monitor.check import DriftCheck
from sklearn_skd._report.explain import explain_difference
from sklearn_skd._report.report import DifferenceReport
from sklearn_skd._steps import FittedElsewhere
from sklearn_skd._version import __version__
from sklearn_skd._workflows.batch import batch_test
from sklearn_skd._workflows.factors import compare_factors
from sklearn_skd._workflows.features import compare_features
from sklearn_skd._workflows.groups import compare_groups
from sklearn_skd._workflows.holdout import HoldoutTwoSampleTest
from sklearn_skd._workflows.independence import IndependenceResult, independence_test
from sklearn_skd._workflows.power import estimate_power
from sklearn_skd._workflows.result import TwoSampleResult
from sklearn_skd._workflows.samples import two_sample_test
from sklearn_skd._workflows.search import GridSearchTwoSampleTest
from sklearn_skd.kernels import KernelFamily, default_families
from sklearn_skd.preprocessing import FunctionalEmbedding

__all__ = [
    "ConfidenceInterval",
    "DifferenceReport",
    "DriftCheck",
    "DriftMonitor",
    "EnergyTwoSampleTest",
    "FittedElsewhere",
    "FunctionalEmbedding",
    "GridSearchTwoSampleTest",
    "HoldoutTwoSampleTest",
    "IndependenceResult",
    "KernelFamily",
    "MarginTestResult",
    "MedianKernelTwoSampleTest",
    "SupKernelIndependenceTest",
    "SupKernelTwoSampleTest",
    "TableEncoder",
    "TwoSampleResult",
    "__version__",
    "batch_test",
    "compare_factors",
    "compare_features",
    "compare_groups",
    "datasets",
    "default_families",
    "estimate_power",
    "exceptions",
    "explain_difference",
    "independence_test",
    "kernels",
    "two_sample_test",
]
