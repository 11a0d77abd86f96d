"""Pictures of a test's result, as scikit-learn ``Display`` classes. They need matplotlib."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "sklearn_skd.plot needs matplotlib. Install the extra 'plot': run "
        'pip install ".[plot]" in the project\'s folder, or pip install matplotlib.'
    ) from error

from sklearn_skd.plot._curves import CurvesDisplay
from sklearn_skd.plot._features import FeaturesDisplay
from sklearn_skd.plot._kernels import KernelsDisplay
from sklearn_skd.plot._monitor import MonitorDisplay
from sklearn_skd.plot._null import NullDistributionDisplay
from sklearn_skd.plot._power import PowerDisplay
from sklearn_skd.plot._witness import WitnessDisplay

__all__ = [
    "CurvesDisplay",
    "FeaturesDisplay",
    "KernelsDisplay",
    "MonitorDisplay",
    "NullDistributionDisplay",
    "PowerDisplay",
    "WitnessDisplay",
]
