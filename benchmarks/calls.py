"""Time every public call at a small and a large size, with its peak memory."""

import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from common import duration, run, seconds
from scipy import sparse
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import sklearn_skd as skd

NAMES = [
    "auto",
    "rbf",
    "laplacian",
    "matern",
    "imq",
    "energy",
    "rank",
    "linear",
    "poly",
    "cosine",
    "chi2",
    "additive_chi2",
]
SIZES = (100, 10), (20_000, 20)
SUP = partial(skd.SupKernelTwoSampleTest, n_permutations=999, random_state=0)
ENERGY = partial(skd.EnergyTwoSampleTest, n_permutations=999, random_state=0)


def _calls(n, d):
    rng = np.random.default_rng(0)
    X, y = rng.random((n, d)), np.arange(n) % 2
    fitted, rbf, halves = SUP().fit(X, y), SUP("rbf").fit(X, y), (X[::2], X[1::2])
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=rng.choice(list("abcde"), n))
    frame.loc[::9, "x0"] = np.nan
    words = sparse.random_array((n, 100 * d), density=0.01, format="csr", rng=rng)
    curves = rng.normal(size=(2, n // 2, 5 * d)).cumsum(axis=2)
    functional = make_pipeline(skd.FunctionalEmbedding(np.arange(5 * d), 1), SUP())
    few = X[: n // 10 + 90]
    gram = few @ few.T
    ages, days = rng.random((n, 2)), np.arange(n) % 20
    monitor, factors = skd.DriftMonitor(random_state=0), {"group": y, "age": ages[:, 0]}
    watching = skd.DriftMonitor(random_state=0).fit(frame, batches=days)
    test = partial(skd.two_sample_test, estimator=SUP())
    return {
        **{f'`kernel="{name}"`': partial(SUP(name).fit, X, y) for name in NAMES},
        '`kernel="precomputed"` (100 and 2,090 rows)': partial(
            SUP("precomputed").fit, gram, y[: len(few)]
        ),
        "`from_paper()`": partial(skd.SupKernelTwoSampleTest.from_paper().fit, X, y),
        "GKD": partial(skd.MedianKernelTwoSampleTest(n_permutations=999).fit, X, y),
        "Energy test": partial(ENERGY().fit, X, y),
        '`method="asymptotic"`': partial(SUP(method="asymptotic").fit, X, y),
        "`strata`": partial(SUP().fit, X, y, strata=np.arange(n) % 5),
        "`clusters`": partial(SUP().fit, X, y, clusters=np.arange(n) % (n // 5)),
        "`paired`": partial(test, *halves, paired=True),
        "`covariates`": partial(SUP().fit, X, y, covariates=ages),
        "`serial`": partial(SUP().fit, X, y, serial=True),
        "`independence_test`": partial(
            skd.independence_test,
            X,
            ages[:, 0],
            estimator=skd.SupKernelIndependenceTest(n_permutations=999),
        ),
        "`compare_factors`, 2 factors": partial(
            skd.compare_factors, X, pd.DataFrame(factors), estimator=SUP()
        ),
        "`explain_difference`": partial(
            skd.explain_difference, frame[::2], frame[1::2], estimator=SUP()
        ),
        "`TableEncoder.fit_transform`": partial(skd.TableEncoder().fit_transform, frame),
        "`DriftMonitor.fit`, 20 batches": partial(monitor.fit, frame, batches=days),
        "`DriftMonitor.check`, one batch": partial(watching.check, frame[days == 0]),
        "`predict`": partial(rbf.predict, X),
        "`score`": partial(rbf.score, X, y),
        "`confidence_interval`": fitted.confidence_interval,
        "`equivalence_test`": partial(fitted.equivalence_test, 0.2),
        "Search over 3 families": partial(
            skd.GridSearchTwoSampleTest(SUP(), {"kernel": ["linear", "rbf", "rank"]}).fit, X, y
        ),
        "Holdout": partial(skd.HoldoutTwoSampleTest(RidgeClassifier(), random_state=0).fit, X, y),
        "`batch_test`, 3 problems": partial(skd.batch_test, [(X, y)] * 3, estimator=SUP()),
        "`compare_features`": partial(skd.compare_features, X, y, estimator=SUP()),
        "`compare_groups`, 3 groups": partial(
            skd.compare_groups, X, np.arange(n) % 3, estimator=SUP()
        ),
        "Frames with categories and gaps": partial(test, frame[::2], frame[1::2]),
        "Sparse, 100 times the columns": partial(SUP().fit, words, y),
        "Curves, 5 times the columns": partial(test, *curves, estimator=functional),
    }


def _peak(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 2**20:.1f} MiB"


def public_calls(arguments):
    """Memory is the peak of what the call allocates."""
    small, large = (_calls(*size) for size in SIZES)
    for name in small:
        row = {"Call": name}
        for (n, d), call in zip(SIZES, (small[name], large[name]), strict=True):
            row[f"{n:,} × {d}"] = f"{duration(*seconds(call, budget=0.3, least=1))}, {_peak(call)}"
        yield row


def _python(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True)


def imports(arguments):
    modules = "sklearn_skd", "sklearn.pipeline, sklearn.metrics"
    times = seconds(*(partial(_python, f"import {names}") for names in modules))
    for names, time in zip(modules, times, strict=True):
        yield {"A new process": f"`import {names}`", "Time": duration(time)}


if __name__ == "__main__":
    run(__doc__, [public_calls, imports])
