"""Coverage and width of the 95% interval, and the tests of a margin, against exact truths."""

from functools import cache, partial
from itertools import product

import numpy as np
from common import run
from joblib import Parallel, delayed
from scipy import special, stats
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

from sklearn_skd import EnergyTwoSampleTest, MedianKernelTwoSampleTest, SupKernelTwoSampleTest

# A distribution is a list of Gaussian parts: (share, shift along the diagonal, variance).
STANDARD = [(1.0, 0.0, 1.0)]


def _draw(rng, parts, n, d):
    shares, shifts, variances = np.transpose(parts)
    part = rng.choice(len(parts), (n, 1), p=shares)
    return rng.normal(shifts[part] / d**0.5, variances[part] ** 0.5, (n, d))


def _true_distance(first, second, d, gammas):
    """Return the closed form of the largest distance over Gaussian kernels, or the energy's."""
    signed = [*first, *((-share, *rest) for share, *rest in second)]
    total = 0
    for (a, shift_a, variance_a), (b, shift_b, variance_b) in product(signed, signed):
        gap, variance = (shift_a - shift_b) ** 2, variance_a + variance_b
        if gammas is None:
            # The mean of a noncentral chi, as a Poisson mixture of central ones.
            counts = np.arange(5000)
            shares = stats.poisson.pmf(counts, gap / (2 * variance))
            mean = -((2 * variance) ** 0.5) * shares @ special.poch(d / 2 + counts, 0.5)
        else:
            widening = 1 + 2 * gammas * variance
            mean = widening ** (-d / 2) * np.exp(-gammas * gap / widening)
        total += a * b * mean
    return float(np.sqrt(max(np.max(total), 0)))


def _grid(d):
    return np.array([0.125, 0.5, 2, 8]) / (2 * d)


def _shifted(distance, d, first=STANDARD):
    """Return `first`, moved until it lies at this distance."""

    def moved(by):
        return [(share, shift + by, variance) for share, shift, variance in first]

    def miss(by):
        return _true_distance(first, moved(by), d, _grid(d)) - distance

    return moved(brentq(miss, 0, 100) if distance else 0)


def _wald_width(x, y, gammas):
    """Return the width of the plug-in normal interval at the best kernel."""
    candidates = []
    for gamma in gammas:
        xx, xy, yy = (np.exp(-gamma * cdist(*p, "sqeuclidean")) for p in ((x, x), (x, y), (y, y)))
        on_x = (xx.sum(axis=1) - 1) / (len(x) - 1) - xy.mean(axis=1)
        on_y = (yy.sum(axis=1) - 1) / (len(y) - 1) - xy.mean(axis=0)
        error = 2 * np.sqrt(on_x.var(ddof=1) / len(x) + on_y.var(ddof=1) / len(y))
        candidates.append((on_x.mean() + on_y.mean(), error))
    square, error = max(candidates)
    return np.ptp(np.sqrt(np.maximum(square + 1.96 * error * np.array([-1, 1]), 0)))


def _fits(test, first, second, sizes, d, runs):
    for seed in range(runs):
        rng = np.random.default_rng([*sizes, d, seed])
        x, y = (_draw(rng, parts, n, d) for parts, n in zip((first, second), sizes, strict=True))
        yield test.fit(np.vstack([x, y]), np.repeat([0, 1], sizes)), x, y


def _coverage(name, first, second, sizes, d, runs):
    row = {"Distance": name, "Rows": "{}+{}".format(*sizes), "Columns": d}
    test = SupKernelTwoSampleTest("rbf", gammas=_grid(d), n_permutations=0)
    truth, bounds, wald = _true_distance(first, second, d, _grid(d)), [], []
    for fitted, x, y in _fits(test, first, second, sizes, d, runs):
        bounds.append(fitted.confidence_interval())
        if truth > 0.3 and len(wald) < 200:
            wald.append(np.ptp(bounds[-1]) / _wald_width(x, y, _grid(d)))
    low, high = np.transpose(bounds)
    row |= {"Truth": truth, "Coverage": f"{np.mean((low <= truth + 1e-7) & (truth <= high)):.1%}"}
    row |= {"Width": f"{np.mean(high - low):.3f}", "Over Wald's": np.mean(wald) if wald else ""}
    for title, sibling in (("Energy", EnergyTwoSampleTest), ("GKD", MedianKernelTwoSampleTest)):
        covered, truths = [], cache(partial(_true_distance, first, second, d))
        for fitted, *_ in _fits(sibling(n_permutations=0), first, second, sizes, d, runs):
            gamma = fitted.best_kernel_.params.get("gamma")
            low, high = fitted.confidence_interval()
            covered.append(low - 1e-6 <= truths(gamma) <= high)
        row[f"{title} coverage"] = f"{np.mean(covered):.1%}"
    return row


def coverage(arguments):
    """The supremum over four Gaussian kernels, and its two siblings."""
    distances = {"zero": 0, "small": 0.1, "large": 0.5}
    cases = [
        (name, STANDARD, _shifted(distance, d), sizes, d)
        for (name, distance), sizes, d in product(
            distances.items(), [(50, 50), (200, 200), (30, 150)], (2, 200)
        )
    ]
    for n, d in product((50, 200), (2, 200)):
        dirty = [(0.9, 0.0, 1.0), (0.1, 3 * d**0.5, 9.0)]
        cases.append(("10% outliers in one group", STANDARD, dirty, (n, n), d))
    tasks = (delayed(_coverage)(*case, arguments.runs) for case in cases)
    yield from Parallel(-1, return_as="generator")(tasks)


def _margin_rates(n, d, runs, margin=0.3):
    test = SupKernelTwoSampleTest("rbf", gammas=_grid(d), n_permutations=0)
    rates = {}
    for distance in (0, margin, 2 * margin):
        pvalues = [
            (fitted.equivalence_test(margin).pvalue, fitted.relevance_test(margin).pvalue)
            for fitted, *_ in _fits(test, STANDARD, _shifted(distance, d), (n, n), d, runs)
        ]
        rates[distance] = [f"{rate:.1%}" for rate in np.mean(np.less_equal(pvalues, 0.05), axis=0)]
    return {
        "Rows": f"{n}+{n}",
        "Columns": d,
        "Equivalence, at the margin": rates[margin][0],
        "at distance 0": rates[0][0],
        "Relevance, at the margin": rates[margin][1],
        "at twice the margin": rates[2 * margin][1],
    }


def margins(arguments):
    """How often each test rejects, with a margin of 0.3."""
    tasks = (delayed(_margin_rates)(n, d, arguments.runs) for n, d in product((50, 200), (2, 200)))
    yield from Parallel(-1)(tasks)


def distance_scale(arguments):
    """The default test's distance_ for familiar changes of standard normal columns."""
    changes = {
        **{f"Every column shifted by {s} sd": lambda y, s=s: y + s for s in (0.2, 0.5, 1, 2, 1000)},
        "One column shifted by 1 sd": lambda y: y + np.eye(y.shape[1])[0],
        "Spread 1.25 times as large": lambda y: 1.25 * y,
        "Spread twice as large": lambda y: 2 * y,
    }
    test, labels = SupKernelTwoSampleTest(n_permutations=0, random_state=0), np.repeat([0, 1], 5000)
    for name, change in changes.items():
        row = {"Change": name}
        for d in (1, 10, 100):
            x, y = np.random.default_rng(0).normal(size=(2, 5000, d))
            row[f"d = {d}"] = test.fit(np.vstack([x, change(y)]), labels).distance_
        yield row


if __name__ == "__main__":
    run(__doc__, [coverage, margins, distance_scale], runs=1000)
