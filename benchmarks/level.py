"""False alarms at level 0.05, in studies with no true difference."""

from functools import partial

import numpy as np
import pandas as pd
from common import run
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

from sklearn_skd import (
    EnergyTwoSampleTest,
    FunctionalEmbedding,
    GridSearchTwoSampleTest,
    HoldoutTwoSampleTest,
    MedianKernelTwoSampleTest,
    SupKernelTwoSampleTest,
    estimate_power,
)

DEFAULT = partial(SupKernelTwoSampleTest, n_permutations=199)


def _alarms(test, sampler, runs, **design):
    table = estimate_power(test, sampler, 1, n_runs=runs, n_jobs=-1, random_state=0, **design)
    return f"{table['power'][0]:.1%}"


def _split(draw, *sizes):
    """Return a sampler that cuts one draw of `draw(rng, rows)` into groups."""
    return lambda rng, _: np.split(draw(rng, sum(sizes)), np.cumsum(sizes)[:-1])


def _normal(d):
    return lambda rng, n: rng.normal(size=(n, d))


def _mostly_zero(rng, n):
    return rng.exponential(size=(n, 20)) * (rng.random((n, 20)) < 0.1)


def level_data(arguments):
    samplers = {
        "Gaussian, 40+40 rows, 10 columns": _split(_normal(10), 40, 40),
        "Cauchy": _split(lambda rng, n: rng.standard_cauchy((n, 10)), 40, 40),
        "Binary": _split(lambda rng, n: rng.random((n, 10)) < 0.3, 40, 40),
        "90% zeros": _split(_mostly_zero, 40, 40),
        "Copies of 25 rows": _split(lambda rng, n: rng.choice(_normal(5)(rng, 25), n), 40, 40),
        "One column": _split(_normal(1), 40, 40),
        "15+15 rows, 1,000 columns": _split(_normal(1000), 15, 15),
        "5+500 rows": _split(_normal(5), 5, 500),
        "10+30+60 rows": _split(_normal(5), 10, 30, 60),
    }
    for name, sampler in samplers.items():
        yield {
            "Data": name,
            "199 permutations": _alarms(DEFAULT(), sampler, arguments.runs),
            '"auto"': _alarms(SupKernelTwoSampleTest(), sampler, arguments.runs),
        }


def _patients(scans, ids, rng, _):
    first = np.isin(ids, rng.permutation(np.unique(ids))[::2])
    return {"samples": (scans[first], scans[~first]), "clusters": (ids[first], ids[~first])}


def _confounded(rng, _):
    batches = np.repeat([0, 1], [45, 15]), np.repeat([0, 1], [15, 45])
    samples = [rng.normal(2 * b[:, None], 1 + b[:, None], (60, 5)) for b in batches]
    return {"samples": samples, "strata": batches}


def _pairs(rng, _):
    return tuple(3 * rng.normal(size=(30, 5)) + rng.normal(size=(2, 30, 5)))


def level_designs(arguments):
    dti = pd.read_csv(arguments.shared / "data" / "dti.csv.gz").query("case == 1")
    scans = FunctionalEmbedding().fit_transform(dti.filter(regex="^cca"))
    search = GridSearchTwoSampleTest(DEFAULT(), {"kernel": ["linear", "rbf", "laplacian", "rank"]})
    holdout = HoldoutTwoSampleTest(make_pipeline(SelectKBest(k=10), RidgeClassifier()))
    studies = {
        "DTI patients split at random, `clusters`": partial(_patients, scans, dti["id"].to_numpy()),
        "A batch effect confounded with the group, `strata`": _confounded,
    }
    rates = {name: _alarms(DEFAULT(), draw, arguments.runs) for name, draw in studies.items()}
    rates["30 pairs, `paired`"] = _alarms(DEFAULT(), _pairs, arguments.runs, paired=True)
    rates["A search over four families"] = _alarms(
        search, _split(_normal(5), 40, 40), arguments.runs
    )
    rates["A holdout behind `SelectKBest`"] = _alarms(
        holdout, _split(_normal(500), 40, 40), arguments.runs
    )
    yield from ({"Study": name, "False alarms": rate} for name, rate in rates.items())


def level_asymptotic(arguments):
    tests = {
        "Default": SupKernelTwoSampleTest,
        "`from_paper`": SupKernelTwoSampleTest.from_paper,
        "GKD": MedianKernelTwoSampleTest,
        "Energy": EnergyTwoSampleTest,
    }
    for d in (2, 205, 1003):
        sampler = _split(_normal(d), 250, 250)
        yield {"Columns": d} | {
            name: _alarms(
                make(method="asymptotic", n_permutations=199), sampler, arguments.runs // 2
            )
            for name, make in tests.items()
        }


if __name__ == "__main__":
    tables = level_data, level_designs, level_asymptotic
    run(__doc__, tables, runs=2000)
