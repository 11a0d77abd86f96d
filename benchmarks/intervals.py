"""The scale of the distance, the coverage of its 95% interval, and the tests of a margin.

The truth is the distance of a very large sample from the same source.
"""

import warnings
from functools import partial

import numpy as np
from common import run
from scipy.signal import lfilter
from scipy.sparse import csr_array

from sklearn_skd import EnergyTwoSampleTest, MedianKernelTwoSampleTest, SupKernelTwoSampleTest

OPTIONS = {"n_permutations": 0, "random_state": 0}
TESTS = {
    "Default": SupKernelTwoSampleTest(**OPTIONS),
    "Energy": EnergyTwoSampleTest(**OPTIONS),
    "GKD": MedianKernelTwoSampleTest(**OPTIONS),
    "rbf": SupKernelTwoSampleTest("rbf", **OPTIONS),
}
# The very large sample has about this many rows in all.
LARGE = 40_000

# A source takes a generator and the two groups' sizes, and returns X, y and the design.


def shifted(rng, n, m, columns=1, shift=0.0, moved=1, spread=1.0):
    X, y = rng.normal(size=(n + m, columns)), np.repeat([0, 1], [n, m])
    X[n:] *= spread
    X[n:, :moved] += shift
    return X, y, {}


def events(rng, n, m, rates, columns=1):
    y = np.repeat([0, 1], [n, m])
    return 1.0 * (rng.random((n + m, columns)) < np.take(rates, y)[:, None]), y, {}


def correlated(rng, n, m):
    X, y, _ = shifted(rng, n, m, 2)
    X[n:, 1] = 0.9 * X[n:, 0] + np.sqrt(1 - 0.9**2) * X[n:, 1]
    return X, y, {}


def outliers(rng, n, m):
    X, y, _ = shifted(rng, n, m, 5)
    X[n:] += 6 * (rng.random((m, 1)) < 0.1)
    return X, y, {}


def pairs(rng, n, m, shift):
    X, y, _ = shifted(rng, n, n, 3, shift, 3)
    subjects = np.tile(np.arange(n), 2)
    return X + 2 * rng.normal(size=(n, 3))[subjects], y, {"strata": subjects}


def paired_events(rng, n, m):
    before = rng.random(n) < 0.3
    X = 1.0 * np.concatenate([before, before | (rng.random(n) < 0.05)])[:, None]
    return X, np.repeat([0, 1], n), {"strata": np.tile(np.arange(n), 2)}


def strata(rng, n, m, shift):
    """Four batches, of which the later ones read higher and hold more of the second group."""
    X, y, _ = shifted(rng, n, m, 3, shift, 3)
    shares = np.array([0.4, 0.3, 0.2, 0.1])
    batch = np.concatenate([rng.choice(4, n, p=shares), rng.choice(4, m, p=shares[::-1])])
    return X + 0.7 * batch[:, None], y, {"strata": batch}


def clusters(rng, n, m, shift, shared=False):
    """Subjects with 1 to 9 rows each. If shared, half of them are in both groups."""
    subject = np.arange(n + m)
    if shared:
        subject[n : n + m // 2] = np.arange(m // 2)
    unit = np.arange(n + m).repeat(rng.integers(1, 10, n + m))
    y = (unit >= n).astype(int)
    X = rng.normal(size=(n + m, 3))[subject[unit]] + rng.normal(size=(len(y), 3))
    return X + shift * y[:, None], y, {"clusters": subject[unit]}


def series(rng, n, m, shift):
    X, y, _ = shifted(rng, n, m, 3)
    return lfilter([0.8], [1, -0.6], X, axis=0) + shift * y[:, None], y, {"serial": True}


def confounded(rng, n, m, shift):
    """The second group is older by one standard deviation, and every column rises with age."""
    X, y, _ = shifted(rng, n, m, 3, shift, 3)
    age = rng.normal(size=(n + m, 1)) + y[:, None]
    return X + age, y, {"covariates": age}


def sparse_counts(rng, n, m):
    y = np.repeat([0, 1], [n, m])
    rates = np.geomspace(0.005, 0.5, 40) * (1 + y[:, None])
    return csr_array(1.0 * rng.poisson(rates)), y, {}


def _fit(test, source, rng, sizes):
    X, y, design = source(rng, *sizes)
    return test.fit(X, y, **design)


def _truth(test, source, sizes):
    scale = LARGE // sum(sizes) // (4 if getattr(source, "func", None) is clusters else 1)
    return _fit(test, source, np.random.default_rng(0), [scale * n for n in sizes]).distance_


def _coverage(cases, runs, tests=TESTS):
    """Yield each case's coverage. A case of equal groups has the truth 0."""
    for name, source, sizes, equal in cases:
        row = {"Data": name, "Units": "{:,}+{:,}".format(*sizes)}
        for title, test in tests.items():
            truth = 0.0 if equal else _truth(test, source, sizes)
            rng = np.random.default_rng(1)
            fits = (_fit(test, source, rng, sizes) for _ in range(runs))
            low, high = np.transpose([fitted.confidence_interval() for fitted in fits])
            if title == "Default":
                row |= {"Distance": truth, "Width": float(np.mean(high - low))}
            row[title] = f"{np.mean((low <= truth + 1e-7) & (truth <= high)):.1%}"
        yield row


def coverage(arguments):
    """Independent rows."""
    gaussian = [
        ("Equal, 2 columns", {"columns": 2}, (50, 50)),
        ("Equal, 100 columns", {"columns": 100}, (20, 80)),
        ("Shift of 1", {"shift": 1}, (100, 100)),
        ("Shift of 4", {"shift": 4}, (5, 5)),
        ("Shift of 2 in 3 columns", {"shift": 2, "columns": 3, "moved": 3}, (10, 10)),
        ("Shift of 1 in one column of 30", {"shift": 1, "columns": 30}, (50, 50)),
        ("Shift of 0.5 in 50 columns", {"shift": 0.5, "columns": 50, "moved": 50}, (20, 80)),
        ("Spread doubled, 5 columns", {"spread": 2, "columns": 5}, (50, 50)),
    ]
    cases = [(name, partial(shifted, **how), n, "Equal" in name) for name, how, n in gaussian]
    cases += [("Correlation of 0.9", correlated, (50, 50), False)]
    cases += [("10% outliers", outliers, (50, 50), False)]
    for rates, sizes in [
        ((0, 0.05), (30, 30)),
        ((0.001, 0.01), (100, 100)),
        ((0, 0.2), (30, 30)),
        ((0.1, 0.9), (10, 10)),
        ((0.05, 0.05), (10, 100)),
    ]:
        name = "Event rates {} and {}".format(*rates)
        cases.append((name, partial(events, rates=rates), sizes, rates[0] == rates[1]))
    many = partial(events, rates=(0.001, 0.01), columns=200)
    cases.append(("Event rates 0.001 and 0.01 in 200 columns", many, (30, 30), False))
    yield from _coverage(cases, arguments.runs)


def coverage_designs(arguments):
    """Each design, with equal groups and with a shift of 1 in three columns."""
    designs = [
        ("Pairs", pairs, (30, 30)),
        ("Confounded strata", strata, (50, 50)),
        ("Clusters", clusters, (12, 12)),
        ("Subjects, half in both groups", partial(clusters, shared=True), (16, 16)),
        ("Time series", series, (150, 150)),
        ("A confounding covariate", confounded, (60, 60)),
    ]
    cases = [
        (f"{name}, {'shifted' if shift else 'equal'}", partial(source, shift=shift), n, not shift)
        for name, source, n in designs
        for shift in (0, 1)
    ]
    cases.append(("Pairs with rare changes", paired_events, (40, 40), False))
    yield from _coverage(cases, arguments.runs, {t: TESTS[t] for t in ("Default", "Energy")})


def coverage_routes(arguments):
    """Studies in bundles, on landmarks, and sparse. Each has a third of the runs."""
    sizes, shift = (400, 400), partial(shifted, columns=10, moved=10, shift=0.3)
    cases = [
        ("Correlation of 0.9", correlated, sizes, False),
        ("Shift of 0.3 in 10 columns", shift, sizes, False),
        ("Sparse counts", sparse_counts, sizes, False),
        ("Pairs, shifted", partial(pairs, shift=0.5), sizes, False),
        ("Confounded strata, equal", partial(strata, shift=0), sizes, True),
        ("A confounding covariate, equal", partial(confounded, shift=0), sizes, True),
        ("A confounding covariate, shifted", partial(confounded, shift=0.5), sizes, False),
    ]
    tests = {
        "Default": TESTS["Default"],
        "Energy, bundles": TESTS["Energy"],
        "Energy, landmarks": EnergyTwoSampleTest(approximation="landmarks", **OPTIONS),
    }
    yield from _coverage(cases, arguments.runs // 3, tests)


def margins(arguments):
    """How often the default's tests reject, with the distance of a shift of 0.5 as the margin."""
    test = TESTS["Default"]
    for columns, moved in ((1, 1), (20, 1), (20, 20)):
        source, rates = partial(shifted, columns=columns, moved=moved), {}
        margin = _truth(test, partial(source, shift=0.5), (200, 200))
        for shift in (0, 0.5, 1):
            rng, moving = np.random.default_rng(1), partial(source, shift=shift)
            pvalues = [
                (fitted.equivalence_test(margin).pvalue, fitted.relevance_test(margin).pvalue)
                for fitted in (_fit(test, moving, rng, (200, 200)) for _ in range(arguments.runs))
            ]
            rates[shift] = [f"{rate:.1%}" for rate in np.less_equal(pvalues, 0.05).mean(axis=0)]
        yield {
            "Columns shifted": f"{moved} of {columns}",
            "Equivalence, at the margin": rates[0.5][0],
            "with no shift": rates[0][0],
            "Relevance, at the margin": rates[0.5][1],
            "at twice the shift": rates[1][1],
        }


def distance_scale(arguments):
    """The default distance for familiar changes of standard normal columns."""
    rng = np.random.default_rng(0)

    def first(y, column):
        return np.column_stack([column, y[:, 1:]])

    changes = {
        **{f"Every column shifted by {s} sd": lambda y, s=s: y + s for s in (0.2, 0.5, 1, 2, 1000)},
        "One column shifted by 1 sd": lambda y: first(y, y[:, 0] + 1),
        "Spread 1.25 times as large": lambda y: 1.25 * y,
        "Spread twice as large": lambda y: 2 * y,
        "10% of one column set to -999": lambda y: first(
            y, np.where(rng.random(len(y)) < 0.1, -999, y[:, 0])
        ),
        "All correlations 0.5": lambda y: (y + rng.normal(size=(len(y), 1))) / np.sqrt(2),
    }
    labels = np.repeat([0, 1], 5000)
    for name, change in changes.items():
        row = {"Change": name}
        for d in (1, 10, 100):
            x, y = rng.normal(size=(2, 5000, d))
            row[f"d = {d}"] = TESTS["Default"].fit(np.vstack([x, change(y)]), labels).distance_
        yield row


def distance_noise(arguments):
    """The default distance on small samples. Each case has a third of the runs."""
    for name, n_groups, size, columns, moved in [
        ("Equal", 2, 20, 1, 0),
        ("Equal", 2, 20, 5, 0),
        ("Equal", 2, 50, 500, 0),
        ("Equal", 10, 20, 5, 0),
        ("Equal", 50, 5, 5, 0),
        ("One column shifted by 1 sd", 2, 50, 1, 1),
        ("One column shifted by 1 sd", 2, 50, 100, 1),
        ("One column shifted by 1 sd", 2, 100, 1, 1),
        ("One column shifted by 1 sd", 2, 100, 100, 1),
        ("One group shifted by 1 sd", 10, 20, 5, 5),
    ]:
        rng, y, distances = np.random.default_rng(0), np.arange(n_groups).repeat(size), []
        for _ in range(arguments.runs // 3):
            X = rng.normal(size=(len(y), columns))
            X[:size, :moved] += 1
            distances.append(TESTS["Default"].fit(X, y).distance_)
        yield {
            "Change": name,
            "Groups": f"{n_groups} of {size}",
            "Columns": columns,
            "Median": float(np.median(distances)),
            "Mean": float(np.mean(distances)),
            "Reads 0": f"{np.mean(np.equal(distances, 0)):.0%}",
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # of duplicate rows and coarse designs
    tables = [coverage, coverage_designs, coverage_routes, margins, distance_scale, distance_noise]
    run(__doc__, tables, runs=300)
