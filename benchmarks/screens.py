"""compare_features on many columns: its time, discoveries, memory and false discoveries."""

import time
import tracemalloc
from functools import partial

import numpy as np
from common import duration, run, seconds
from scipy import sparse
from scipy.signal import lfilter
from scipy.stats import false_discovery_control, mannwhitneyu

from sklearn_skd import compare_features

ALPHA = 0.05


def _counts(rng, means, shape=2.0):
    """Negative binomial counts, whose variance is mean + mean² / shape."""
    return rng.poisson(rng.gamma(shape, means / shape)).astype(float)


def _cells(change, seed, n_cells=3000, n_genes=600, n_changed=50):
    """Counts of two equal groups. The first genes change; only a shift moves their means."""
    rng, y = np.random.default_rng(seed), np.arange(n_cells) % 2
    means = np.tile(rng.lognormal(0, 1.2, n_genes), (n_cells, 1))
    X, own = _counts(rng, means), means[y == 1, :n_changed]
    if change == "more spread":
        changed = _counts(rng, own, shape=1.2)
    elif change == "15% more zeros":
        changed = _counts(rng, own / 0.85) * (rng.random(own.shape) < 0.85)
    elif change == "two modes":
        changed = rng.poisson(own * (1 + rng.choice([-1, 1], own.shape) / np.sqrt(2)))
    else:
        changed = _counts(rng, own * change)
    X[y == 1, :n_changed] = changed
    return X, y


def _found(X, y, seed=0, **design):
    return compare_features(X, y, random_state=seed, **design)["pvalue_adjusted"] <= ALPHA


def _found_by_ranks(X, y):
    pvalues = mannwhitneyu(X[y == 0], X[y == 1]).pvalue
    return false_discovery_control(np.nan_to_num(pvalues, nan=1)) <= ALPHA


def screen_speed(arguments):
    X, y = _cells(1.5, 0)
    for name, data in (("dense", X), ("sparse", sparse.csr_array(X))):
        ours, theirs = seconds(partial(_found, data, y), partial(_found_by_ranks, X, y))
        yield {
            "3,000 cells by 600 genes": name,
            "compare_features": duration(ours),
            "mannwhitneyu, dense": duration(theirs),
            "Times as long": f"{ours / theirs:.1f}",
        }


def screen_power(arguments):
    """The changed genes that are found, of 50 among 600."""
    for change in (1.15, 1.25, 1.5, "more spread", "15% more zeros", "two modes"):
        found = []
        for seed in range(arguments.runs // 2):
            X, y = _cells(change, seed)
            found.append([_found(X, y, seed)[:50].sum(), _found_by_ranks(X, y)[:50].sum()])
        ours, theirs = np.mean(found, axis=0)
        yield {
            "Change": change if isinstance(change, str) else f"mean times {change}",
            "Runs": len(found),
            "compare_features": f"{ours:.1f}",
            "Mann-Whitney": f"{theirs:.1f}",
        }


def _atlas(n_cells=50_000, n_genes=20_000, n_donors=40):
    """Sparse counts of donors of unequal size, a tenth filled. One gene in 50 doubles."""
    rng = np.random.default_rng(0)
    donors = np.sort(rng.choice(n_donors, n_cells, p=rng.dirichlet(np.full(n_donors, 5))))
    means, parts = rng.lognormal(-3.2, 1.5, n_genes), []
    for donor, size in enumerate(np.bincount(donors)):
        own = means * rng.lognormal(0, 0.2, n_genes)
        own[::50] *= 1 + donor % 2
        # Each molecule goes to a random cell.
        genes = np.arange(n_genes, dtype=np.int32).repeat(rng.poisson(own * size))
        places = rng.integers(size, size=len(genes), dtype=np.int32), genes
        parts.append(sparse.csr_array((np.ones(len(genes), np.float32), places), (size, n_genes)))
    return sparse.vstack(parts, "csr"), donors % 2, donors


def screen_memory(arguments):
    X, y, donors = _atlas()
    tracemalloc.start()
    start = time.process_time()
    found = _found(X, y, clusters=donors)
    spent, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield {
        "Job": "50,000 cells of 40 donors by 20,000 genes",
        "Data": f"{(X.data.nbytes + X.indices.nbytes) / 2**30:.2f} GiB",
        "Peak above the data": f"{peak / 2**30:.2f} GiB",
        "CPU time": duration(spent),
        "Found of 400": found[::50].sum(),
        "False": found.sum() - found[::50].sum(),
    }


# Each design returns the groups, the log of each row's and gene's nuisance factor, and keywords.


def _independent(rng, n_genes):
    return (np.arange(400) < 40).astype(int), np.zeros((400, n_genes)), {}


def _batches(rng, n_genes):
    batch = np.arange(400) % 4
    y = rng.random(400) < 0.2 + 0.2 * batch
    return y, rng.normal(0, 0.7, (4, n_genes))[batch], {"strata": batch}


def _pairs(rng, n_genes):
    effects = np.tile(rng.normal(0, 0.7, (100, n_genes)), (2, 1))
    return np.repeat([0, 1], 100), effects, {"paired": True}


def _donors(rng, n_genes, n_donors=(12, 12), sizes=(30, 30), aged=False, in_both=False):
    groups = np.repeat([0, 1], n_donors)
    cells = np.maximum(1, np.take(sizes, groups) * rng.lognormal(0, 0.6, len(groups))).astype(int)
    donor, effects = np.arange(len(groups)).repeat(cells), rng.normal(0, 0.2, (len(cells), n_genes))
    design = {"clusters": donor}
    if in_both:
        design["clusters"] = donor % n_donors[0]
    if aged:
        age = rng.normal(0.8 * groups)
        effects += age[:, None] * rng.normal(0, 0.3, n_genes)
        design["covariates"] = age[donor, None]
    return groups[donor], effects[donor], design


def _age(rng, n_genes, n_rows=400, odds=0.0):
    age = rng.normal(size=n_rows)
    y = rng.logistic(size=n_rows) < odds + age
    effects = np.column_stack([age, np.abs(age)]) @ rng.normal(0, 0.4, (2, n_genes))
    return y, effects, {"covariates": age[:, None]}


def _series(rng, n_genes):
    effects = lfilter([0.4], [1, -0.8], rng.normal(size=(1000, n_genes)), axis=0)
    return np.repeat([0, 1], 500), effects, {"serial": True}


DESIGNS = {
    "40+360 rows": _independent,
    "4 confounded batches": _batches,
    "100 pairs": _pairs,
    "12+12 donors of about 30 cells": _donors,
    "12 donors of about 60 cells, 12 of 10": partial(_donors, sizes=(60, 10)),
    "24 donors of about 60 cells, 8 of 10": partial(_donors, n_donors=(24, 8), sizes=(60, 10)),
    "24 donors of about 10 cells, 8 of 60": partial(_donors, n_donors=(24, 8), sizes=(10, 60)),
    "20+20 donors, confounded with age": partial(_donors, n_donors=(20, 20), aged=True),
    "20 of about 60 cells, 20 of 10, with age": partial(
        _donors, n_donors=(20, 20), sizes=(60, 10), aged=True
    ),
    "16 donors in both groups, with about 60 and 10 cells": partial(
        _donors, n_donors=(16, 16), sizes=(60, 10), in_both=True
    ),
    "60 rows, confounded with age": partial(_age, n_rows=60),
    "400 rows, confounded with age": _age,
    "400 rows, a tenth in one group, with age": partial(_age, odds=-2.5),
    "1,000 donors of about 5 cells, 4,000 of 2": partial(
        _donors, n_donors=(4000, 1000), sizes=(2, 5)
    ),
    "500+500 rows in time order": _series,
}


def screen_designs(arguments, n_genes=1000, n_changed=50):
    """Counts of genes from rare to common, of which a few are three times as high in one group."""
    for name, design in DESIGNS.items():
        rows = []
        for seed in range(arguments.runs):
            rng = np.random.default_rng(seed)
            y, effects, keywords = design(rng, n_genes)
            means = rng.lognormal(-1, 2, n_genes) * np.exp(effects)
            means[y == 1, :n_changed] *= 3
            table = compare_features(_counts(rng, means), y, random_state=seed, **keywords)
            found, null = table["pvalue_adjusted"] <= ALPHA, table["pvalue"][n_changed:]
            false = found[n_changed:].sum() / max(1, found.sum())
            rows.append([found[:n_changed].mean(), false, np.mean(null <= 0.001)])
        (power, false, tail), errors = np.mean(rows, axis=0), np.std(rows, axis=0, ddof=1)
        yield {
            "Design": name,
            "Runs": len(rows),
            "Found": f"{power:.0%}",
            "False discovery rate": f"{false:.1%} ± {errors[1] / len(rows) ** 0.5:.1%}",
            "Null genes with p ≤ 0.1%": f"{tail:.2%}",
        }


def discoveries(arguments):
    """compare_features with its defaults, when a few columns move by two standard deviations."""
    for n_columns, n_changed, runs in ((20_000, 1, 0.5), (2000, 3, 2), (50, 10, 10)):
        rows, y = [], np.repeat([0, 1], 30)
        for seed in range(int(runs * arguments.runs)):
            X = np.random.default_rng(seed).normal(size=(60, n_columns))
            X[y == 1, :n_changed] += 2
            found = _found(X, y, seed)
            rows.append([found[:n_changed].mean(), found[n_changed:].sum() / max(1, found.sum())])
        (power, false), errors = np.mean(rows, axis=0), np.std(rows, axis=0, ddof=1)
        yield {
            "Changed columns": f"{n_changed} of {n_columns:,}",
            "Runs": len(rows),
            "Found": f"{power:.0%}",
            "False discovery rate": f"{false:.1%} ± {errors[1] / len(rows) ** 0.5:.1%}",
        }


if __name__ == "__main__":
    run(__doc__, [screen_speed, screen_power, screen_memory, screen_designs, discoveries], runs=20)
