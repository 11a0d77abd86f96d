"""False alarms and power under awkward study designs, beside permuting single rows."""

import warnings
from functools import partial

import numpy as np
from common import run
from joblib import Parallel, delayed
from scipy.signal import lfilter

from sklearn_skd import EnergyTwoSampleTest, SupKernelTwoSampleTest

DEFAULT = partial(SupKernelTwoSampleTest, n_permutations=199)
ENERGY = partial(EnergyTwoSampleTest, n_permutations=199)


def _rejects(make, study, shift, seed, options):
    X, y, design = study(np.random.default_rng([7, seed]), shift)
    with warnings.catch_warnings(action="ignore"):
        return make(random_state=seed, **options).fit(X, y, **design).pvalue_ <= 0.05


def _rate(make, study, shift, runs, **options):
    jobs = (delayed(_rejects)(make, study, shift, seed, options) for seed in range(runs))
    return float(np.mean(Parallel(-1)(jobs)))


def _groups(sizes, rng, shift):
    """The last group moves."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    return rng.normal(size=(len(y), 3)) + shift * (y == y[-1])[:, None], y, {}


def _strata(sizes, n_groups, rng, shift):
    strata = np.repeat(np.arange(len(sizes)), sizes)
    y = rng.integers(n_groups, size=len(strata))
    X = 2 * rng.normal(size=(len(sizes), 3))[strata] + rng.normal(size=(len(y), 3))
    return X + shift * (y == 0)[:, None], y, {"strata": strata}


def _random_design(rng, shift):
    """Two to five groups of uneven sizes, in strata that each favour some of them."""
    n_rows, n_groups = rng.integers(650, 1200), rng.integers(2, 6)
    strata = rng.integers(rng.choice([1, 4, 30, 200]), size=n_rows)
    chances = rng.dirichlet(np.full(n_groups, 2), strata.max() + 1)[strata]
    y = (rng.random((n_rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    X = rng.normal(size=(strata.max() + 1, 3))[strata] + rng.standard_t(4, (n_rows, 3))
    return X + shift * (y == 0)[:, None], y, {"strata": strata}


def _clusters(first, second, between, rng, shift):
    sizes = [*first, *second]
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    y = clusters >= len(first)
    X = between * rng.normal(size=(len(sizes), 3))[clusters] + rng.normal(size=(len(y), 3))
    return X + shift * y[:, None], y, {"clusters": clusters}


def _cluster_means(study, rng, shift):
    X, y, design = study(rng, shift)
    members = design["clusters"] == np.unique(design["clusters"])[:, None]
    return members @ X / members.sum(axis=1, keepdims=True), (members & y).any(axis=1), {}


def _sessions(rng, shift):
    """Each of 12 subjects has a session of 3 to 8 rows under each condition."""
    session = np.repeat(np.arange(24), rng.integers(3, 9, 24))
    subject, y = np.divmod(session, 2)
    X = 2 * rng.normal(size=(12, 3))[subject] + rng.normal(size=(24, 3))[session]
    return X + rng.normal(size=X.shape) + shift * y[:, None], y, {"clusters": subject}


def _series(memory, n_columns, serial, rng, shift):
    """Two consecutive stretches, of 400 steps each, of one autoregressive series."""
    noise = rng.normal(size=(1000, n_columns)) * np.sqrt(1 - memory**2)
    y = np.repeat([0, 1], 400)
    return (
        lfilter([1], [1, -memory], noise, axis=0)[200:] + shift * y[:, None],
        y,
        {"serial": serial},
    )


def designs_bundles(arguments):
    """The default route above 640 rows, beside the permutation of single rows, on the same data."""
    studies = {
        "500 + 500 rows": (partial(_groups, [500, 500]), 0.11),
        "500 + 500 + 10 rows, the 10 shifted": (partial(_groups, [500, 500, 10]), 0.65),
        "1,000 + 8 rows": (partial(_groups, [1000, 8]), 0.65),
        "1,000 + 2 rows": (partial(_groups, [1000, 2]), 1.3),
        "6 groups in 50 strata of 20": (partial(_strata, [20] * 50, 6), 0.22),
        "2 groups in 2 strata of 400 and 40 of 5": (
            partial(_strata, [400] * 2 + [5] * 40, 2),
            0.12,
        ),
        "Random groups and strata, 650 to 1,200 rows": (_random_design, 0.22),
    }
    for name, (study, shift) in studies.items():
        runs = arguments.runs
        yield {
            "Design": name,
            "Energy: false alarms": f"{_rate(ENERGY, study, 0, runs):.1%}",
            "Energy: power": _rate(ENERGY, study, shift, runs // 5),
            "Energy: on single rows": _rate(ENERGY, study, shift, runs // 5, approximation=None),
            "Default: false alarms": f"{_rate(DEFAULT, study, 0, runs // 5):.1%}",
            "Default: power": _rate(DEFAULT, study, shift, runs // 20),
            "Default: on single rows": _rate(DEFAULT, study, shift, runs // 20, approximation=None),
        }


def designs_clusters(arguments):
    """The default test, beside the same test on the clusters' means, which ignores their sizes."""
    donors = [2, 30, 50, 70], [25, 40, 60, 90]
    studies = {
        "8 clusters of 1 row against 24 of 8": (partial(_clusters, [1] * 8, [8] * 24, 1), 0.9),
        "The same, with no cluster effect": (partial(_clusters, [1] * 8, [8] * 24, 0), 0.6),
        "8 clusters of 8 rows against 24 of 1": (partial(_clusters, [8] * 8, [1] * 24, 1), 0.9),
        "Donors of 2, 30, 50 and 70 cells against 25, 40, 60 and 90": (
            partial(_clusters, *donors, 0.2),
            0.5,
        ),
    }
    for name, (study, shift) in studies.items():
        means, runs = partial(_cluster_means, study), arguments.runs
        yield {
            "Clusters": name,
            "False alarms": f"{_rate(DEFAULT, study, 0, runs):.1%}",
            "Power": _rate(DEFAULT, study, shift, runs // 2),
            "On means: false alarms": f"{_rate(DEFAULT, means, 0, runs):.1%}",
            "On means: power": _rate(DEFAULT, means, shift, runs // 2),
        }


def designs_other(arguments):
    many = partial(_clusters, [1] * 300, [2] * 1800, 0.5)
    for name, make, study in (
        ("12 subjects with a session under each condition", DEFAULT, _sessions),
        ("300 clusters of 1 row against 1,800 of 2, energy test", ENERGY, many),
    ):
        yield {"Design": name, "False alarms": f"{_rate(make, study, 0, arguments.runs):.1%}"}


def designs_series(arguments):
    for memory, n_columns in ((0, 3), (0.5, 1), (0.5, 5), (0.9, 1), (0.9, 5)):
        serial, rows = (partial(_series, memory, n_columns, flag) for flag in (True, False))
        yield {
            "Autocorrelation": f"{memory:g}",
            "Columns": n_columns,
            "As independent rows": f"{_rate(DEFAULT, rows, 0, arguments.runs // 20):.0%}",
            "`serial=True`": f"{_rate(DEFAULT, serial, 0, arguments.runs // 2):.1%}",
        }


if __name__ == "__main__":
    run(__doc__, [designs_bundles, designs_clusters, designs_other, designs_series], runs=1000)
