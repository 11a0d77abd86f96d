"""How time and memory grow with the rows, the groups and the columns."""

import subprocess
import sys
from functools import partial

import numpy as np
from common import duration, run, seconds

from sklearn_skd import EnergyTwoSampleTest, SupKernelTwoSampleTest

TESTS = {"Default": SupKernelTwoSampleTest, "Energy test": EnergyTwoSampleTest}


def _fit(make, n_rows, n_groups):
    X = np.random.default_rng(0).normal(size=(n_rows, 10))
    return partial(make(n_permutations=999, random_state=0).fit, X, np.arange(n_rows) % n_groups)


def scaling_rows(arguments):
    """Both sides of each switch of route."""
    sizes = 400, 640, 642, 1200, 4096, 4098, 8000, 15_000, 22_000
    times = {name: seconds(*(_fit(make, n, 2) for n in sizes)) for name, make in TESTS.items()}
    for index, n_rows in enumerate(sizes):
        yield {"Rows": f"{n_rows:,}"} | {name: duration(t[index]) for name, t in times.items()}


def scaling_groups(arguments):
    studies = (3000, 2), (3000, 10), (3000, 150), (10_000, 1000)
    times = {name: seconds(*(_fit(make, *s) for s in studies)) for name, make in TESTS.items()}
    for index, (n_rows, n_groups) in enumerate(studies):
        yield {"Groups": f"{n_groups:,}", "Rows": f"{n_rows:,}"} | {
            name: f"{duration(t[index])} ({t[index] / t[0]:.1f}×)" for name, t in times.items()
        }


_PEAK = """
import re, time, numpy as np, sklearn_skd
def high_water():  # getrusage would inherit the parent's peak
    return int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
rng = np.random.default_rng(0)
{setup}
y = np.arange(len(X)) % 2
before, start = high_water(), time.perf_counter()
sklearn_skd.SupKernelTwoSampleTest(n_permutations=999, random_state=0).fit(X, y).distance_
peak = high_water()
print(time.perf_counter() - start, 1024 * (peak - before), 1024 * peak, size)
"""
_ARRAY = "X = rng.standard_normal({}, dtype=np.{}); size = X.nbytes"
_CATEGORY = """
import pandas as pd
X = pd.DataFrame({"shop": pd.Categorical(rng.integers(1000, size=10**6)), "x": rng.random(10**6)})
size = X.memory_usage().sum()
"""


def scaling_memory(arguments):
    """Each default fit, with its distance, runs in a process of its own. It needs Linux."""
    for name, setup in {
        "100,000 × 32": _ARRAY.format((100_000, 32), "float64"),
        "1,000,000 × 32": _ARRAY.format((1_000_000, 32), "float64"),
        "500,000 × 500, float32": _ARRAY.format((500_000, 500), "float32"),
        "100 × 500,000": _ARRAY.format((100, 500_000), "float64"),
        "1,000,000 rows, a category of 1,000 levels": _CATEGORY,
    }.items():
        output = subprocess.check_output([sys.executable, "-c", _PEAK.format(setup=setup)])
        time, added, peak, size = map(float, output.split())
        yield {
            "Data": name,
            "Time": duration(time),
            "Their size": f"{size / 2**30:.2f} GiB",
            "Added by the fit": f"{added / 2**30:.2f} GiB",
            "Peak of the process": f"{peak / 2**30:.2f} GiB",
        }


if __name__ == "__main__":
    run(__doc__, [scaling_rows, scaling_groups, scaling_memory])
