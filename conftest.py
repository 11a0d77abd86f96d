"""Settings that must be made before NumPy and SciPy are imported."""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # or scikit-learn skips one of its checks
os.environ["MPLBACKEND"] = "agg"
