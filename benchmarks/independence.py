"""Tests against a numeric outcome: level, power and speed beside hyppo's, and the pyrifos doses."""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import real_tasks
from common import duration, run
from hyppo.independence import MGC, Dcorr, Hsic
from hyppo.tools import SIMULATIONS, compute_kern
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

from sklearn_skd import (
    EnergyTwoSampleTest,
    SupKernelIndependenceTest,
    SupKernelTwoSampleTest,
    independence_test,
)
from sklearn_skd._design.centring import u_centre
from sklearn_skd._design.smooth import standardised

DEFAULT = partial(SupKernelIndependenceTest, n_permutations=99)
PEERS = "Dcorr", "Hsic", "MGC"
#: Rows, and the share of their outcomes that is shuffled: from the least evidence to the most.
LADDER = [(30, 0.75), (30, 0.6), (30, 0.45), (30, 0.25), (30, 0), (45, 0), (68, 0), (100, 0)]


def _distances(X, y, peer):
    """Return the two matrices that hyppo's Dcorr or Hsic correlates."""
    if peer == "Dcorr":
        return cdist(X, X), cdist(y, y)
    return [1 - kernel for kernel in compute_kern(X, y, metric="gaussian")]


def rejects(peer, X, y, rng, check=False):
    """Permute hyppo's Dcorr or Hsic 99 times, at once. `check` compares with its own statistic."""
    first, second = _distances(X, y, peer)
    u_centre(first[None])
    u_centre(second[None])
    orders = [np.arange(len(y)), *(rng.permutation(len(y)) for _ in range(99))]
    values = np.array([np.vdot(first, second[order][:, order]) for order in orders])
    if check and values[0] > 0:
        ours = values[0] / (np.linalg.norm(first) * np.linalg.norm(second))
        theirs = {"Dcorr": Dcorr, "Hsic": Hsic}[peer]().statistic(X, y)
        assert np.isclose([ours, np.sqrt(ours)], theirs).any(), (peer, ours, theirs)
    return np.mean(values >= values[0]) <= 0.05


def powers(draws):
    """Return each test's power at level 0.05, over one run of each draw.

    A draw returns X, y, and the X that the peers get. MGC is too slow to permute in every run. As
    in hyppo's own power studies, its critical value is that of shuffled copies of all the runs.
    """
    found, statistics = [], []
    for seed, draw in enumerate(draws):
        rng = np.random.default_rng(seed)
        X, y, prepared = draw(rng)
        ours = DEFAULT(random_state=seed).fit(X, y).pvalue_ <= 0.05
        found.append([ours, *(rejects(peer, prepared, y, rng, not seed) for peer in PEERS[:2])])
        statistics.append([MGC().statistic(prepared, own) for own in (y, rng.permutation(y))])
    observed, shuffled = np.nan_to_num(statistics).T
    rates = *np.mean(found, axis=0), np.mean(observed > np.quantile(shuffled, 0.95))
    return dict(zip(("This test", *PEERS), rates, strict=True))


def _simulated(name, rng):
    np.random.seed(rng.integers(2**32))  # noqa: NPY002, as hyppo draws from the global state
    options = {} if name == "multiplicative_noise" else {"noise": True}
    X, y = (
        np.reshape(part, (100, -1)).astype(float) for part in SIMULATIONS[name](100, 10, **options)
    )
    return X, y, X


def _summary(name, rows):
    means = pd.DataFrame(rows).mean().to_dict()
    ratio = means["This test"] / max(means[peer] for peer in PEERS)
    return {"Problem": name, **means, "Over the best peer": ratio}


def independence_simulations(arguments):
    rows = []
    for name in SIMULATIONS:
        if name != "multimodal_independence":
            rows.append(powers([partial(_simulated, name)] * arguments.power_runs))
            yield {"Problem": name.replace("_", " "), **rows[-1], "Over the best peer": ""}
    yield _summary("**Mean**", rows)


def _problems():
    """Yield each continuous column of R's tables among the real tasks, up to 3 a table."""
    tasks = real_tasks.listed("real").drop_duplicates("table")
    for task in tasks[~tasks["table"].str.startswith("keel/")].itertuples():
        frame = pd.concat(real_tasks.load(task.table, task.group))
        outcomes = [name for name in frame.select_dtypes("number") if frame[name].nunique() > 20]
        for name in outcomes[:3] if frame.shape[1] >= 4 and len(frame) >= 100 else ():
            X = frame.drop(columns=name)
            yield X, frame[[name]].to_numpy(float), pd.get_dummies(X).to_numpy(float)


def _real(problem, n_rows, shuffled, rng):
    X, y, numbers = problem
    while not np.ptp(y[rows := rng.choice(len(y), n_rows, replace=False)]):
        pass
    y, numbers = y[rows], numbers[rows]
    rng.shuffle(y[: round(shuffled * n_rows)])
    return X.iloc[rows], standardised(y), standardised(numbers)


def _rung(problem, rng, runs=20):
    """Return the first rung on which Dcorr has a power of 0.4, or None."""
    for rung in LADDER:
        draws = (_real(problem, *rung, rng) for _ in range(runs))
        if np.mean([rejects("Dcorr", X, y, rng) for _, y, X in draws]) >= 0.4:
            return rung
    return None


def independence_tables(arguments):
    problems, runs = list(_problems()), arguments.power_runs // 10
    draws = [partial(_real, problem, 40, 0.3) for problem in problems]
    yield _summary(
        f"{len(draws)} outcomes, all at 40 rows with 30% shuffled", [powers(draws * runs)]
    )
    rng = np.random.default_rng(2**31)
    draws = [partial(_real, p, *rung) for p in problems if (rung := _rung(p, rng))]
    yield _summary(f"{len(draws)} outcomes, each where Dcorr reaches 0.4", [powers(draws * runs)])


def _series(rng, *shape):
    return lfilter([1], [1, -0.7], rng.normal(size=shape), axis=0)


def _null_studies(rng):
    X, z, codes = rng.normal(size=(60, 5)), rng.normal(size=(60, 1)), np.arange(60) // 3
    noise, shared = rng.normal(size=(60, 1)), rng.normal(size=(20, 6))[codes]
    return {
        "Skewed y, 60 rows": lambda: (X, np.exp(noise), {}),
        "y of 3 columns": lambda: (X, rng.standard_cauchy((60, 3)), {}),
        "20 strata": lambda: (X + shared[:, :1], noise + shared[:, :1], {"strata": codes}),
        "20 clusters, y mainly between them": lambda: (
            X + shared[:, 1:],
            noise / 2 + shared[:, :1],
            {"clusters": codes},
        ),
        "Both curve with a covariate": lambda: (X + z**2, noise + z**2, {"covariates": z}),
        "Both rise with 4 covariates": lambda: (
            X + (four := rng.normal(size=(60, 4))).sum(axis=1, keepdims=True) / 2,
            noise + four.sum(axis=1, keepdims=True) / 2,
            {"covariates": four},
        ),
        "Both spread with a covariate": lambda: (
            X * np.exp(z / 2),
            noise * np.exp(z / 2),
            {"covariates": z},
        ),
        "Two series of 300, autocorrelation 0.7": lambda: (
            _series(rng, 300, 3),
            _series(rng, 300),
            {"serial": True},
        ),
        "Such a series against time": lambda: (
            _series(rng, 300, 3),
            np.arange(300),
            {"serial": True},
        ),
        "700 rows, in bundles": lambda: (rng.normal(size=(700, 5)), rng.normal(size=700), {}),
    }


def independence_level(arguments):
    for name in _null_studies(np.random.default_rng(0)):
        runs, alarms = arguments.runs // (10 if "bundles" in name else 1), 0
        for seed in range(runs):
            X, y, design = _null_studies(np.random.default_rng(seed))[name]()
            alarms += DEFAULT(random_state=seed).fit(X, y, **design).pvalue_ <= 0.05
        yield {"Study": name, "Runs": runs, "False alarms": f"{alarms / runs:.1%}"}


def independence_speed(_):
    """Processor time on one thread, for 500 rows of 10 columns and 1,000 permutations."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 10)), rng.normal(size=(500, 1))
    Dcorr().test(X[:30], y[:30], reps=5, auto=False)  # compiles it
    calls = {
        "hyppo's `Dcorr`": partial(Dcorr().test, X, y, reps=1000, auto=False),
        "`independence_test`": partial(
            independence_test, X, y, estimator=DEFAULT(n_permutations=1000)
        ),
    }
    times = []
    for name, call in calls.items():
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
        yield {"Test": name, "Time": duration(times[-1]), "Speed": f"{times[0] / times[-1]:.0f}x"}


def pyrifos(arguments):
    ditches = pd.read_csv(arguments.shared / "data" / "pyrifos.csv.gz")
    for week, rows in ditches.groupby("week"):
        X, dose = rows.iloc[:, 3:], np.log(rows["dose"] + 0.05)
        bray = EnergyTwoSampleTest("braycurtis")
        pvalues = {
            "Log dose": independence_test(X, dose, random_state=0).pvalue,
            "With Bray-Curtis energy": independence_test(
                X, dose, estimator=bray, random_state=0
            ).pvalue,
            "Doses as five groups": SupKernelTwoSampleTest(random_state=0)
            .fit(X, rows["dose"])
            .pvalue_,
        }
        yield {"Week": f"{week:g}"} | {name: f"{p:.2g}" for name, p in pvalues.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = independence_level, independence_simulations, independence_tables
    run(__doc__, [*tables, independence_speed, pyrifos], runs=200, power_runs=50)
